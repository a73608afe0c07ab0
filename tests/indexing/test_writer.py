import h5py
import numpy as np
import pytest

from hdmf_zarr import index_hdf5
from hdmf_zarr.formats.index.container import Container
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import LocalFile
from tests.support.hdf5 import hdf5_file


def fill(file):
    file["contiguous"], file["scalar"] = np.arange(1000), 2.5
    file["a_column"] = np.array(["a", "b"] * 500, h5py.string_dtype())
    file.create_dataset("chunked", data=np.arange(40), chunks=(10,), maxshape=(None,), compression=6, fillvalue=7)
    file.create_dataset("many", data=np.arange(40), chunks=(2,))


@pytest.fixture
def index(tmp_path):
    index_hdf5(hdf5_file(tmp_path / "a.h5", fill), tmp_path / "a.index", num_dataset_chunks_threshold=10)
    return tmp_path / "a.index"


@pytest.fixture
def entries(index):
    return Container(LocalFile(str(index)), index.read_bytes()).header()["arrays"]


def test_each_array_says_where_its_values_are(entries, tmp_path):
    kinds = {"a_column": "inline", "scalar": "inline", "contiguous": "contiguous", "chunked": "chunks", "many": "hdf5"}
    assert {path[1:]: entry["kind"] for path, entry in entries.items()} == kinds
    with h5py.File(tmp_path / "a.h5") as file:
        assert entries["/contiguous"]["offset"] == file["contiguous"].id.get_offset()


def test_what_opening_reads_comes_first(entries):
    assert 0 == entries["/scalar"]["blobs"][0][0] < entries["/a_column"]["blobs"][0][0]


def test_the_layout_of_a_dataset_is_kept(index, tmp_path):
    with open_snapshot(index, Access()) as ours, open_snapshot(tmp_path / "a.h5", Access()) as source:
        assert ours.node("/chunked").layout == source.node("/chunked").layout
        assert (ours.node("/chunked").maxshape, ours.node("/many").layout.chunks) == ((None,), (2,))
