"""Finding an index's source, and noticing that it has changed."""

import os
import pickle
import shutil

import h5py
import numpy as np
import pytest

from hdmf_zarr import ZarrIO, index_hdf5
from hdmf_zarr.errors import NotFoundError, SourceError, StoreChangedError
from hdmf_zarr.formats.index import stamps
from tests.support.hdf5 import hdf5_file

VALUES = np.arange(200_000).reshape(2000, 100)


@pytest.fixture(params=["a.index", "a.lindi.json"])
def index(request, tmp_path):
    def fill(file):
        file.create_dataset("x", data=VALUES, chunks=(10, 100))
        file["contiguous"] = VALUES

    (tmp_path / "old").mkdir()
    os.utime(source := hdf5_file(tmp_path / "old/a.h5", fill), (1000, 1000))
    index_hdf5(source, tmp_path / "old/indexes" / request.param)
    return tmp_path / "old/indexes" / request.param


@pytest.fixture
def source(index):
    return index.parents[1] / "a.h5"


@pytest.fixture
def too_large_to_sum(monkeypatch):
    monkeypatch.setattr(stamps, "MAX_SUMMED_LOCAL_BYTES", 0)


def read(index, **options):
    with ZarrIO(index, "r", **options) as io:
        return io._file["x"][:]


def edit(source):
    with h5py.File(source, "r+") as file:
        file["x"][777, 7] = -1


def test_copied_together(index, tmp_path):
    shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copy)
    shutil.rmtree(tmp_path / "old")
    np.testing.assert_array_equal(read(tmp_path / "new/indexes" / index.name), VALUES)


def test_moved_alone_and_named_when_opening(index, source, tmp_path):
    moved = source.rename(tmp_path / "moved.h5")
    with pytest.raises(NotFoundError, match=r"a\.h5.*index_source"):
        read(index)
    np.testing.assert_array_equal(read(index, index_source=moved), VALUES)
    edit(moved)
    with pytest.raises(SourceError, match=r"moved\.h5 has changed"):
        read(index, index_source=moved)


@pytest.mark.parametrize("is_relative", [False, True])
def test_named_when_indexing(index, source, tmp_path, is_relative):
    index_hdf5(source, index, overwrite=True, source_location="../../b.h5" if is_relative else tmp_path / "b.h5")
    source.rename(tmp_path / "b.h5")
    np.testing.assert_array_equal(read(index), VALUES)


@pytest.mark.parametrize("restores_time", [False, True])
def test_one_value_changed_in_place(index, source, restores_time):
    edit(source)
    if restores_time:
        os.utime(source, (1000, 1000))
    with pytest.raises(SourceError, match="content differs"):
        read(index)


@pytest.mark.parametrize("change", [-1, 1])
def test_another_size(index, source, change):
    os.truncate(source, source.stat().st_size + change)
    with pytest.raises(SourceError, match="bytes, and had"):
        read(index)


@pytest.mark.usefixtures("too_large_to_sum")
def test_a_large_file_goes_by_its_time_unless_the_caller_vouches_for_it(index, source):
    source.chmod(0o600)
    np.testing.assert_array_equal(read(index), VALUES)
    source.touch()
    with pytest.raises(SourceError, match="modification time"):
        read(index)
    np.testing.assert_array_equal(read(index, index_source=source), VALUES)
    with h5py.File(source, "r+") as file:
        file["x"][:] = 1
    with pytest.raises(SourceError, match="content differs"):
        read(index, index_source=source)


@pytest.mark.parametrize("name", ["x", "contiguous"])
@pytest.mark.parametrize("change", [edit, os.unlink, lambda source: os.truncate(source, 100)])
def test_a_change_after_opening(index, source, name, change):
    with ZarrIO(index, "r") as io:
        array = io._file[name]
        change(source)
        with pytest.raises(StoreChangedError, match=r"a\.h5 has (changed|gone)"):
            array[1500]


def test_an_array_pickles(index):
    with ZarrIO(index, "r") as io:
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(io._file["x"]))[5:9], VALUES[5:9])
