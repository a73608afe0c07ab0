"""xarray, dask.array and TensorStore, and DANDI's rules, which rest on TensorStore."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from hdmf_zarr import NWBZarrIO
from tests.support.files import load
from tests.support.tools import tool

FILTERED = "processing/ecephys/LFP/filtered"


def numeric_arrays(file):
    found = {}
    file.visititems(lambda path, node: found.update({path: node}))
    return {
        path: node[()] for path, node in found.items() if isinstance(node, h5py.Dataset) and node.dtype.kind in "biuf"
    }


def test_tensorstore_reads_every_numeric_array(v3_store, twin):
    tensorstore = tool("tensorstore")
    with h5py.File(twin) as file:
        expected = numeric_arrays(file)
    assert len(expected) > 20
    for path, values in expected.items():
        array = tensorstore.open(
            {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(v3_store / path)}}
        ).result()
        assert_array_equal(array.read().result(), values, err_msg=path)


def test_no_file_lies_deeper_than_dandi_allows(v3_store):
    depths = {path: len(path.relative_to(v3_store).parts) for path in v3_store.rglob("*") if path.is_file()}
    assert any(path.parent == v3_store / FILTERED / "data" and path.name != "zarr.json" for path in depths)
    assert max(depths.values()) <= 7


def test_xarray_opens_every_group(v3_store):
    xarray = tool("xarray")
    groups = [path for path, node in zarr.open_group(v3_store, mode="r").members(None) if isinstance(node, zarr.Group)]
    opened = {path: xarray.open_zarr(v3_store, group=path) for path in ["/", *groups]}
    assert opened[FILTERED]["data"].dims == ("num_times", "num_channels")
    assert opened[FILTERED]["data"].isel(num_times=2).values.tolist() == [8, 9, 10, 11]
    assert opened["units"]["quality"].values[1] == "bruité"


def test_xarray_opens_a_table_after_ragged_rows_are_added(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        nwbfile = io.read()
        nwbfile.add_unit(spike_times=[1.0, 2.0, 3.0], electrode_group=nwbfile.electrode_groups["shank"])
    units = tool("xarray").open_zarr(example_store, group="units")
    assert units["spike_times"].values[-3:].tolist() == [1, 2, 3]
    assert units["spike_times_index"].size == 6


@pytest.mark.parametrize("wrap", ["from_array", "from_zarr"])
def test_dask_computes_on_lazy_arrays(store, wrap):
    data = load(store).processing["ecephys"]["LFP"]["filtered"].data
    array = getattr(tool("dask.array"), wrap)(data)
    assert_array_equal(array[::3].sum(axis=0).compute(), np.arange(4000).reshape(1000, 4)[::3].sum(axis=0))


def test_dask_computes_in_other_processes(example_store):
    data = load(example_store).acquisition["lfp"].data
    array = tool("dask.array").from_array(data, chunks=data.chunks)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(array.max(axis=0).compute(scheduler="processes", pool=pool), data[:].max(axis=0))


def test_dask_does_not_take_a_changed_array_for_the_old_one(example_store):
    from_array = tool("dask.array").from_array
    before = from_array(load(example_store).acquisition["speed"].data).persist()
    with NWBZarrIO(example_store, "r+") as io:
        io.read().acquisition["speed"].data[0] += 1
    after = from_array(load(example_store).acquisition["speed"].data)
    assert (after - before).sum().compute() == pytest.approx(1)


def test_dask_stores_into_an_array(example_store):
    dask_array = tool("dask.array")
    with NWBZarrIO(example_store, "r+") as io:
        data = io.read().acquisition["lfp"].data
        values = np.arange(data.size, dtype="i2").reshape(data.shape)
        dask_array.store(dask_array.from_array(values, chunks=(777, 5)), data, lock=False)
    assert_array_equal(load(example_store).acquisition["lfp"].data[:], values, strict=True)
