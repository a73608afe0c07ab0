import numpy as np
import pytest
import xarray

from hdmf_zarr.query import time_index

SELECTIONS = [
    lambda array: array.sel(time=slice(3, 4)),
    lambda array: array.sel(time=slice(None, 30.05, 2)),
    lambda array: array.sel(time=slice(90, 99)),
    lambda array: array.sel(time=2.3),
    lambda array: array.sel(time=[99, 3.14, -5], method="nearest"),
    lambda array: array.sel(time=3.19, method="ffill"),
    lambda array: array.sel(time=xarray.DataArray([[3.01, 7]], dims=["trial", "step"]), method="bfill"),
    lambda array: array.sel(time=array.time > 30),
    lambda array: array[7::3].sel(time=slice(3, 29)),
    lambda array: array[::-1].sel(time=slice(9, 3)),
    lambda array: array[[-1, 4]].sel(time=2.4),
    lambda array: array[-1],
    lambda array: array + array,
    lambda array: array.coarsen(time=10).mean(),
    lambda array: array.differentiate("time"),
    lambda array: array.to_series().to_xarray(),
]


@pytest.mark.parametrize("select", SELECTIONS)
def test_computed_times_select_as_listed_ones_do(monkeypatch, select):
    monkeypatch.setattr(time_index, "MAX_LISTED_TIMES", 20)
    index = time_index.regular_index(2.0, 10.0, range(300))
    found = select(xarray.DataArray(np.arange(300), xarray.Coordinates.from_xindex(index), "time"))
    expected = select(xarray.DataArray(np.arange(300), {"time": np.arange(300) / 10 + 2}, "time"))
    assert (found.values.tolist(), found.time.values.tolist()) == (
        expected.values.tolist(),
        expected.time.values.tolist(),
    )


def test_times_that_no_memory_would_hold():
    index = time_index.regular_index(0.0, 30_000.0, range(10**12))
    array = xarray.DataArray(np.broadcast_to(0, 10**12), xarray.Coordinates.from_xindex(index), "time")
    assert array.sel(time=slice(10**6, 10**6 + 1)).indexes["time"][[0, -1]].tolist() == [10**6, 10**6 + 1]
    with pytest.raises(KeyError):
        array.sel(time=1e-6)
