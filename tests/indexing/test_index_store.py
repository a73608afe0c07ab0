"""An index as zarr, xarray and dask see it."""

import pickle

import numpy as np
import pytest
import zarr

from hdmf_zarr import IndexStore, index_hdf5
from hdmf_zarr.errors import InvalidStoreError, SourceError
from hdmf_zarr.places.file import LocalFile
from tests.indexing import layouts
from tests.indexing.layouts import VALUES, as_h5py_reads
from tests.support.files import load
from tests.support.hdf5 import hdf5_file

pytestmark = pytest.mark.filterwarnings("ignore:.*fsspec does not", "ignore:.*Zarr V3 specification")


@pytest.fixture
def index(example_file, tmp_path):
    index_hdf5(example_file, tmp_path / "a.index")
    return tmp_path / "a.index"


@pytest.mark.parametrize("name", ["a.index", "a.lindi.json"])
@pytest.mark.parametrize("fill", [layouts.numbers, layouts.only_hdf5_reads, layouts.plugins])
def test_zarr_reads_what_h5py_does(tmp_path, name, fill):
    index_hdf5(source := hdf5_file(tmp_path / "a.h5", fill), tmp_path / name)
    group, expected = zarr.open_group(IndexStore(tmp_path / name), mode="r"), as_h5py_reads(source)
    assert set(group.array_keys()) == set(expected)
    for key, (dtype, shape, data) in expected.items():
        np.testing.assert_array_equal(group[key][...], np.frombuffer(data, dtype).reshape(shape), key)


def test_zarr_reads_text_references_rows_and_attributes(index):
    group = zarr.open_group(IndexStore(index), mode="r", use_consolidated=True)
    assert group["identifier"][()] == "example-0"
    assert group["general/extracellular_ephys/electrodes/group"][0] == "/general/extracellular_ephys/shank"
    assert group["intervals/trials/timeseries"][2].tolist() == (2500, 1250, "/acquisition/lfp")
    assert group["acquisition/lfp/data"].attrs["conversion"] == 1e-6
    assert "missing" not in group


def test_xarray_and_dask(index):
    xarray, array = pytest.importorskip("xarray"), pytest.importorskip("dask.array")
    store, expected = pickle.loads(pickle.dumps(IndexStore(index))), load(index).acquisition["lfp"].data[:]
    assert isinstance(store, IndexStore)
    dataset = xarray.open_zarr(store, group="acquisition/lfp", consolidated=False)
    assert dataset["data"].dims == ("num_times", "num_channels")
    np.testing.assert_array_equal(dataset["data"].values, expected)
    assert array.from_zarr(store, component="acquisition/lfp/data").sum().compute() == expected.sum()
    assert "/units" in xarray.open_datatree(store, engine="zarr", consolidated=False).groups


def test_chunks_that_zarr_asks_for_at_once_are_one_read(tmp_path, monkeypatch):
    source = hdf5_file(tmp_path / "a.h5", lambda file: file.create_dataset("x", data=VALUES, chunks=(2, 121)))
    index_hdf5(source, tmp_path / "a.index")
    array, reads, read = zarr.open_array(IndexStore(tmp_path / "a.index"), path="x", mode="r"), [], LocalFile.read
    monkeypatch.setattr(LocalFile, "read", lambda *arguments: reads.append(arguments) or read(*arguments))
    np.testing.assert_array_equal(array[20:36], VALUES[20:36])
    assert len(reads) == 1


def test_a_chunk_that_fails_its_checksum_is_named(tmp_path):
    def fill(file):
        dataset = file.create_dataset("x", data=VALUES, chunks=(100, 121), fletcher32=True, compression="gzip")
        dataset.id.write_direct_chunk((100, 0), dataset.id.read_direct_chunk((100, 0))[1][:-4] + b"\1\2\3\4")

    index_hdf5(hdf5_file(tmp_path / "a.h5", fill), tmp_path / "a.index")
    with pytest.raises(SourceError, match=r"chunk \(1, 0\) of /x"):
        zarr.open_array(IndexStore(tmp_path / "a.index"), path="x", mode="r")[:]


def test_it_is_only_read_and_only_for_indexes(index, example_store, example_file):
    with pytest.raises(ValueError, match=r"read"):
        zarr.open_group(IndexStore(index), mode="r").attrs["x"] = 1
    with pytest.raises(ValueError, match="read"):
        zarr.open_group(IndexStore(index), mode="w")
    for other in example_store, example_file:
        with pytest.raises(InvalidStoreError, match=other.name):
            IndexStore(other)
