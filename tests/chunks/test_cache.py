import numpy as np
import pytest

from hdmf_zarr import set_cache_size
from hdmf_zarr.chunks.cache import CACHE, ChunkCache
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata
from tests.support.files import load


def test_the_least_recently_used_goes_first():
    cache = ChunkCache(25_000)
    for key in "ab":
        cache.keep(key, np.zeros(10_000, "u1"))
    cache.get("a")
    cache.keep("c", np.zeros(10_000, "u1"))
    cache.keep("too large", np.zeros(30_000, "u1"))
    assert [cache.get(key) is not None for key in ("a", "b", "c", "too large")] == [True, False, True, False]
    assert cache.size <= cache.limit


def test_text_counts_by_its_length():
    cache = ChunkCache(25_000)
    cache.keep("text", np.array(["x" * 30_000], object))
    assert cache.get("text") is None


@pytest.mark.parametrize(("limit", "decodes"), [(1 << 20, 1), (0, 50)])
def test_a_row_loop_decodes_its_chunk_once(example_store, monkeypatch, limit, decodes):
    data, calls, decode = load(example_store).acquisition["speed"].data, [], ArrayMetadata.decode_chunk
    monkeypatch.setattr(ArrayMetadata, "decode_chunk", lambda self, chunk: calls.append(1) or decode(self, chunk))
    before = set_cache_size(limit)
    try:
        assert all(0.1 <= data[row] <= 0.3 for row in range(50))
        assert CACHE.size <= limit
    finally:
        set_cache_size(before)
    assert len(calls) == decodes


def test_changing_what_was_read_does_not_change_the_cache(example_store):
    data = load(example_store).acquisition["speed"].data
    data[:5][0] = -1
    assert data[0] == 0.2
