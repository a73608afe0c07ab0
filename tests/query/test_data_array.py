import pickle
import shutil

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pynwb import NWBHDF5IO, TimeSeries
from pynwb.ecephys import ElectricalSeries, SpikeEventSeries

from hdmf_zarr import convert
from hdmf_zarr.errors import HdmfZarrWarning, InvalidStoreError
from hdmf_zarr.example import example_nwbfile
from hdmf_zarr.tables import open_series
from tests.query.tables import path_of, plain
from tests.support.shared_data import data_files, readable


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    nwb, path = example_nwbfile(seconds=4), tmp_path_factory.mktemp("series") / "a.nwb"
    for name, rows, data, more in [
        ("some", [9, 2, 5], np.arange(60, dtype="i2").reshape(10, 3, 2), {"channel_conversion": [1.0, 2.0, 4.0]}),
        ("one", [7], np.arange(10.0), {}),
    ]:
        region = nwb.create_electrode_table_region(rows, name)
        nwb.add_acquisition(
            ElectricalSeries(
                name=name, data=data, electrodes=region, rate=3.0, starting_time=5.0, conversion=0.5, offset=1.0, **more
            )
        )
    nwb.add_acquisition(TimeSeries(name="notes", unit="n/a", data=["a", "b"], timestamps=[2.0, 1.0]))
    site = nwb.create_electrode_table_region([3], "one site")
    nwb.add_acquisition(SpikeEventSeries(name="spikes", data=np.ones((2, 30)), timestamps=[1.0, 2.0], electrodes=site))
    with NWBHDF5IO(path, "w") as io:
        io.write(nwb)
    with h5py.File(path, "r+") as file:
        file["general/extracellular_ephys/electrodes/id"][:] = np.arange(100, 116)
    convert(path, path.with_suffix(".zarr"))
    return path


@pytest.mark.parametrize("suffix", [".nwb", ".zarr"])
def test_values_times_and_units_are_pynwbs(path, suffix):
    with NWBHDF5IO(path, "r") as io:
        for name in "lfp", "speed", "one":
            expected, found = io.read().acquisition[name], open_series(path.with_suffix(suffix), name)
            assert_allclose(found, expected.get_data_in_units(), rtol=1e-12)
            assert_array_equal(found.time, expected.get_timestamps())
            assert (found.name, found.attrs["units"], found.time.attrs["units"]) == (name, expected.unit, "s")


def test_electrodes_label_the_second_axis(path):
    some = open_series(path, "some")
    assert (some.dims, some.electrode.values.tolist()) == (("time", "electrode", "dim_2"), [109, 102, 105])
    assert (some.location.values.tolist(), some.group_name.dims) == (["CA1"] * 3, ("electrode",))
    expected = np.arange(60).reshape(10, 3, 2) * np.array([[0.5], [1], [2]]) + 1
    assert_array_equal(some.sel(electrode=102, time=slice(6, 7)), expected[3:7, 1])
    assert_array_equal(some[[4, 1], [2, 0], 1], expected[np.ix_([4, 1], [2, 0], [1])][..., 0])
    assert_array_equal(some[::-2, ::-1], expected[::-2, ::-1])
    assert (some[2, 2, 1], some[:0].values.shape) == (expected[2, 2, 1], (0, 3, 2))
    assert open_series(path, "one").electrode.item() == 107
    spikes = open_series(path, "spikes")
    assert (spikes.dims, spikes.electrode.item()) == (("time", "dim_1"), 103)
    assert open_series(path, "notes").values.tolist() == ["a", "b"]


def test_stored_values_claim_no_units(path):
    raw = open_series(path, "/acquisition/some", apply_conversion=False)
    assert (raw.dtype, raw[1, 0, 0], raw.attrs["conversion"], "units" in raw.attrs) == ("i2", 6, 0.5, False)


def test_only_what_is_selected_is_fetched(path, tmp_path, web):
    shutil.copytree(path.with_suffix(".zarr"), tmp_path / "a.zarr")
    part = open_series(f"{web.url}/a.zarr", "lfp").sel(time=slice(1.2, 1.4))
    assert repr(part) and not [name for name in web.paths() if "lfp/data" in name]
    assert part.mean("time").shape == (16,)
    assert [name for name in web.paths() if "lfp/data" in name] == ["/a.zarr/acquisition/lfp/data/c.1.0"]


@pytest.mark.parametrize("suffix", [".nwb", ".zarr"])
def test_it_pickles_and_goes_to_dask(path, suffix):
    with open_series(path.with_suffix(suffix), "lfp") as lfp:
        assert_array_equal(pickle.loads(pickle.dumps(lfp))[5], lfp[5])
        assert_allclose(lfp.chunk(time=2500).mean("time").compute(), lfp.copy(deep=True).mean("time"))


def test_lengths_that_disagree(path, tmp_path):
    with h5py.File(changed := shutil.copy(path, tmp_path), "r+") as file:
        for name in "speed", "some":
            del file[f"acquisition/{name}/data"]
            file[f"acquisition/{name}/data"] = np.zeros((10, 2))
    with pytest.raises(InvalidStoreError, match=r"10 rows, but \(200,\) timestamps"):
        open_series(changed, "speed")
    with pytest.warns(HdmfZarrWarning, match="its 3 electrodes do not label"):
        assert open_series(changed, "some", apply_conversion=False).dims == ("time", "dim_1")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("real", data_files("real/*.nwb", third=2))
def test_real_series(real):
    with readable(real) as io:
        children = io.read().all_children()
        for series in (child for child in children if isinstance(child, TimeSeries) and len(child.data)):
            if len(times := series.get_timestamps()) == len(series.data):
                found = open_series(real, path_of(series, io), apply_conversion=False)
                assert plain(found[:20].values) == plain(series.data[:20])
                assert_allclose(found.time, times, rtol=1e-6)
                assert open_series(real, path_of(series, io))[:2].values.shape == series.data[:2].shape
