import gc
import threading

import h5py
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr.places import block_cache
from hdmf_zarr.places.block_cache import BLOCK_BYTES, PAGE_BYTES, BlockCache, BlockReader
from hdmf_zarr.places.file import File

DATA = bytes(range(251)) * (40 * PAGE_BYTES // 251)


class Counted(File):
    location, size, reads = "somewhere", len(DATA), 0

    def read(self, offset, size):
        assert offset + size <= self.size
        self.reads += 1
        return DATA[offset : offset + size]


@given(st.lists(st.tuples(st.integers(0, len(DATA) + 9), st.integers(0, 20 * PAGE_BYTES)), max_size=6))
def test_it_reads_as_a_file_does(spans):
    cache = BlockCache(Counted())
    reader = BlockReader(cache)
    for offset, size in spans:
        reader.seek(offset)
        expected = DATA[offset : offset + size]
        assert reader.read(size) == expected
        assert not expected or cache.read(offset, len(expected)) == expected


def test_reading_on_takes_ever_fewer_requests_and_bounded_memory(monkeypatch):
    monkeypatch.setattr(block_cache, "CACHE_BYTES", 20 * PAGE_BYTES)
    cache = BlockCache(file := Counted())
    reader = BlockReader(cache)
    assert b"".join(iter(lambda: reader.read(4000), b"")) == DATA
    assert file.reads <= 10
    assert len(cache._blocks._entries) <= 20 * PAGE_BYTES // BLOCK_BYTES


@given(st.lists(st.tuples(st.integers(0, len(DATA) - 9000), st.integers(1, 9000)), max_size=50), st.integers(0, 10**5))
def test_what_was_prefetched_is_read_without_a_request(spans, ahead):
    cache = BlockCache(file := Counted())
    assert cache.prefetch(spans, ahead, len(DATA))
    assert (before := file.reads) <= len(spans)
    assert [cache.read(*span) for span in spans] == [DATA[offset : offset + size] for offset, size in spans]
    assert file.reads == before


def test_neighbours_are_prefetched_as_one_and_too_much_not_at_all():
    cache = BlockCache(file := Counted())
    assert not cache.prefetch([(0, 100_000)], 0, 50_000)
    assert cache.prefetch([(0, 10), (20_000, 10), (len(DATA) - 10, 10)], 1 << 16, len(DATA))
    assert file.reads == 2


def test_a_thread_that_serves_h5py_does_not_wait_for_its_lock(tmp_path):
    """h5py holds the lock while it reads a Python file, and takes it to free any of its objects."""
    h5py.File(tmp_path / "a.h5", "w").close()
    content, served = (tmp_path / "a.h5").read_bytes(), []

    class Served(File):
        location, size = "somewhere", len(content)

        def read(self, offset, size):
            garbage = [h5py.h5s.create_simple((1,))]
            garbage.append(garbage)
            del garbage
            thread = threading.Thread(target=lambda: [[] for _ in range(5 * gc.get_threshold()[0])], daemon=True)
            thread.start()
            thread.join(20)
            served.append(not thread.is_alive())
            return content[offset : offset + size]

    gc.collect()
    h5py.File(BlockReader(BlockCache(Served())), "r").close()
    assert served == [True]
    assert gc.isenabled()
