"""A file of another format, indexed like an array of a store."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import LocalFile
from tests.support.hdf5 import hdf5_file

VALUES = np.arange(300 * 200, dtype="f8").reshape(300, 200)
VALUES[100:200] = -1
LAYOUTS = {
    "contiguous": {},
    "tiny": {"chunks": (7, 9)},
    "raw": {"chunks": (250, 150)},
    "large": {"chunks": (100, 60), "compression": "gzip"},
    "lzf": {"chunks": (20, 30), "compression": "lzf"},
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    def fill(file):
        for name, options in LAYOUTS.items():
            dataset = file.create_dataset(name, VALUES.shape, "f8", fillvalue=-1, **options)
            dataset[:100], dataset[200:] = VALUES[:100], VALUES[200:]

    # Without a cache, HDF5 stores the chunks in the order in which they are written.
    return hdf5_file(tmp_path_factory.mktemp("tree") / "a.h5", fill, rdcc_nbytes=0)


def array_in(source, name):
    return HDMFZarrArray.at(open_snapshot(source, Access()), f"/{name}")


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_selection_is_right_and_the_callers_own(source, name, monkeypatch):
    monkeypatch.setattr("hdmf_zarr.chunks.source.BATCH_BYTES", 100_000)
    array, rows = array_in(source, name), st.lists(st.integers(0, 299), max_size=9)
    regions = st.tuples(st.builds(slice, st.integers(0, 150), st.integers(150, 300)), st.just(slice(3, 190)))

    @given(st.one_of(basic_indices(VALUES.shape), rows.map(np.intp), regions, st.just(VALUES % 977 == 0)))
    def check(key):
        np.testing.assert_array_equal(found := array[key], VALUES[key], strict=True)
        if found.ndim:
            found[...] = 0
            np.testing.assert_array_equal(array[key], VALUES[key])

    check()


@pytest.mark.parametrize("key", [np.s_[:100], np.s_[:100:3], np.s_[[1, 10, 20], 5:]])
def test_neighbouring_chunks_are_one_read(source, key, monkeypatch):
    array, reads, read = array_in(source, "tiny"), [], LocalFile.read
    monkeypatch.setattr(LocalFile, "read", lambda *arguments: reads.append(arguments) or read(*arguments))
    np.testing.assert_array_equal(array[key], VALUES[key])
    assert len(reads) == 1


def test_small_reads_come_from_the_cache(source, monkeypatch):
    array = array_in(source, "large")
    assert array[0, 0] == 0
    monkeypatch.delattr(LocalFile, "read")
    np.testing.assert_array_equal(array[5:50, 3], VALUES[5:50, 3])


@pytest.mark.parametrize("name", LAYOUTS)
@given(edges=st.lists(st.integers(0, len(VALUES)), max_size=12))
def test_runs_of_rows_come_end_to_end(source, name, edges):
    starts, stops = np.array(sorted(edges)[: len(edges) // 2 * 2], np.int64).reshape(-1, 2).T
    expected = np.concatenate([VALUES[:0], *(VALUES[start:stop] for start, stop in zip(starts, stops, strict=True))])
    with open_snapshot(source, Access()) as snapshot:
        np.testing.assert_array_equal(snapshot.array(f"/{name}").rows(starts, stops), expected, strict=True)


@pytest.fixture
def far(tmp_path, web):
    """Gives a remote array that lies in one piece."""

    def array(values):
        hdf5_file(tmp_path / "far.h5", lambda file: file.update(data=values))
        found = HDMFZarrArray.at(open_snapshot(f"{web.url}/far.h5", Access()), "/data")
        web.reset()
        return found

    return array


@pytest.mark.parametrize("shape", [(1_000_000,), (40, 25_000), (10, 200, 500), (2, 500_000), (3, 2, 170_000)])
def test_a_small_part_of_a_remote_contiguous_array_costs_a_small_request(far, web, shape):
    array = far(values := np.arange(math.prod(shape), dtype="f8").reshape(shape))
    key = (-1,) * (len(shape) - 1) + (slice(-12_500, None),) if shape[-1] > 500 else (-1, slice(100, 125))
    assert np.array_equal(array[key], values[key])
    assert len(web.requests) == 1
    assert web.requests[0].sent_bytes <= 240_000
    for key in ..., np.s_[::3], np.s_[..., 7], np.s_[..., [1, 2, 499]], np.s_[..., 5:-3]:
        array.source.forget_chunks()
        assert np.array_equal(array[key], values[key])


def test_a_loop_over_a_remote_contiguous_array_reads_ahead(far, web):
    array = far(values := np.arange(2_000_000, dtype="f4").reshape(-1, 500))
    assert all(np.array_equal(array[row], values[row]) for row in range(len(values)))
    assert len(web.requests) <= 8
