"""A few chunks of many are found without a list of them all, whatever their index, and a wrong guess alters nothing."""

from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import zarr

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.errors import SourceError
from hdmf_zarr.formats.hdf5 import datasets
from hdmf_zarr.formats.hdf5.scout.errands import Scout
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.places.access import Access
from tests.formats.hdf5.far import far_snapshot

SHAPE, CHUNKS = (1501, 11), (1, 3)
VALUES = np.arange(np.prod(SHAPE), dtype=">i4").reshape(SHAPE)
VALUES[700:900] = -1
NEW = {"libver": "latest"}
INDEXES = {
    "B-tree 1": ({}, None),
    "B-tree 1, user block": ({"userblock_size": 1024}, None),
    "fixed array": (NEW, (1600, 14)),
    "extensible array": (NEW, (None, 14)),
    "extensible array, second axis": (NEW, (1501, None)),
    "extensible array with pages": (NEW, (None, 900)),
    "B-tree 2": (NEW, (None, None)),
}
KEYS = np.s_[0, 1], np.s_[3], np.s_[-1], np.s_[695:705, 2:], np.s_[[9, 800, 1200], 10], np.s_[::97, 4]


def write(path, index, **filters):
    options, limits = INDEXES[index]
    with h5py.File(path, "w", **options) as file:
        data = file.create_dataset("data", SHAPE, ">i4", chunks=CHUNKS, maxshape=limits, fillvalue=-1, **filters)
        data[:700], data[900:] = VALUES[:700], VALUES[900:]
    return path


@pytest.fixture
def listings(monkeypatch):
    found, real = [], datasets.list_chunks
    monkeypatch.setattr(datasets, "list_chunks", lambda *arguments: found.append(arguments[1]) or real(*arguments))
    return found


@pytest.mark.parametrize("filters", [{}, {"compression": "gzip", "shuffle": True}], ids=["raw", "gzip"])
@pytest.mark.parametrize("index", INDEXES)
def test_every_kind_of_index(tmp_path, index, filters, listings):
    snapshot, cache = far_snapshot(write(tmp_path / "a.h5", index, **filters))
    array = HDMFZarrArray.at(snapshot, "/data")
    cache.file.reads.clear()
    assert array[1000, 5] == VALUES[1000, 5]
    assert len(cache.file.reads) <= 6
    assert sum(size for _, size in cache.file.reads) < 50_000
    for key in KEYS:
        assert np.array_equal(array[key], VALUES[key])
    assert np.array_equal(zarr.open_array(array.store, path="data", mode="r")[699:701], VALUES[699:701])
    assert listings == []
    assert np.array_equal(array[:], VALUES)
    assert listings == ["/data"]
    assert len(cache.unforeseen) <= ("second axis" in index)  # whose listing is checked by reading a chunk


@pytest.mark.parametrize(
    "lie",
    [
        lambda spans: {position: (at + 12, size) for position, (at, size) in spans.items()},
        lambda spans: {position: (at, size - 4) for position, (at, size) in spans.items()},
        lambda spans: dict(zip(spans, reversed(spans.values()), strict=True)),
        lambda spans: spans | {(700, 0): spans[699, 0]},
        lambda spans: {},
        lambda spans: None,
    ],
    ids=["moved", "shortened", "swapped", "invented", "missed", "astray"],
)
def test_a_wrong_guess_costs_only_time(tmp_path, monkeypatch, listings, lie):
    real = Scout.chunks
    monkeypatch.setattr(Scout, "chunks", lambda *arguments: lie(real(*arguments)))
    array = HDMFZarrArray.at(far_snapshot(write(tmp_path / "a.h5", "B-tree 1"))[0], "/data")
    assert np.array_equal(array[698:701], VALUES[698:701])
    assert listings == ["/data"]


def test_on_a_disk_the_chunks_are_listed_once_that_pays(tmp_path, listings):
    with open_snapshot(write(tmp_path / "a.h5", "B-tree 1"), Access()) as snapshot:
        array = HDMFZarrArray.at(snapshot, "/data")
        assert np.array_equal(array[800], VALUES[800])
        assert listings == []
        assert all(np.array_equal(array[row], VALUES[row]) for row in range(600, 750))
        assert listings == ["/data"]


@pytest.mark.parametrize("chunks", [(100_003, 2), (70_000, 1)])
def test_a_small_part_of_a_large_raw_chunk_is_a_small_read(tmp_path, chunks):
    values = np.arange(600_000, dtype=">f8").reshape(-1, 2)
    values[2 * chunks[0] :] = 7
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("data", values.shape, ">f8", chunks=chunks, fillvalue=7)
        data[: 2 * chunks[0]] = values[: 2 * chunks[0]]
    snapshot, cache = far_snapshot(tmp_path / "a.h5")
    array = HDMFZarrArray.at(snapshot, "/data")
    for start in 50_000, chunks[0] - 500, 2 * chunks[0] - 500:
        cache.file.reads.clear()
        assert np.array_equal(array[start : start + 1000], values[start : start + 1000])
        assert sum(size for _, size in cache.file.reads) < 300_000
    for key in ..., np.s_[::7, 1], np.s_[[5, 100_002, 100_003, -1]]:
        assert np.array_equal(array[key], values[key])


@pytest.mark.parametrize("is_remote", [False, True])
def test_without_hdf5s_filter_a_twin_decodes_and_else_reading_fails(tmp_path, monkeypatch, listings, is_remote):
    monkeypatch.setattr(datasets, "is_available", lambda item: False)
    with h5py.File(write(path := tmp_path / "a.h5", "B-tree 1", compression="gzip"), "r+") as file:
        file.create_dataset("lzf", data=np.zeros((500, 100)), chunks=(1, 100), compression="lzf")
    with far_snapshot(path)[0] if is_remote else open_snapshot(path, Access()) as snapshot:
        twin, other = (HDMFZarrArray.at(snapshot, name) for name in ("/data", "/lzf"))
        assert listings == []
        assert np.array_equal(twin[5], VALUES[5])
        with pytest.raises(SourceError, match="filter 32000"):
            other[5]


def test_threads_read_several_remote_files_at_once(tmp_path):
    path = write(tmp_path / "a.h5", "B-tree 1", compression="gzip")
    snapshots = [far_snapshot(path)[0] for _ in range(2)]
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda row: HDMFZarrArray.at(snapshots[row % 2], "/data")[row], range(len(VALUES))))
    assert np.array_equal(rows, VALUES)
