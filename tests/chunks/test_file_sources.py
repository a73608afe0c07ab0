"""Arrays read from byte ranges equal the arrays that were laid out there."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr.chunks import file_sources
from hdmf_zarr.chunks.file_sources import ChunkManifest, ContiguousSource, ManifestSource
from hdmf_zarr.codecs.chain import Chain, codec, serializer_for
from hdmf_zarr.errors import SourceError
from hdmf_zarr.model import grid
from hdmf_zarr.places.file import File

ZLIB = codec("numcodecs.zlib", level=1)


class Memory(File):
    location = "memory"

    def __init__(self, data):
        self.data, self.size, self.reads = bytes(data), len(data), 0

    def read(self, offset, size):
        self.reads += 1
        return self.data[offset : offset + size]


def laid_out(values, chunks, codecs, order):
    """A source that has the chunks with these numbers, in this order, and what it should read as."""
    codecs = [serializer_for(values.dtype), *codecs]
    chain, regions = Chain(codecs, values.dtype, chunks), list(grid.blocks(values.shape, chunks))
    expected, data, rows = np.full_like(values, -1), bytearray(b"head"), []
    for number in order:
        expected[regions[number]] = part = values[regions[number]]
        encoded = chain.encode(np.pad(part, [(0, n - m) for n, m in zip(chunks, part.shape, strict=True)]))
        rows.append((number, len(data), len(encoded), 0))
        data += encoded
    entries = ChunkManifest(*np.array(rows, np.int64).reshape(-1, 4).T).in_order()
    return ManifestSource(Memory(data), "/x", values.shape, values.dtype, chunks, codecs, -1, entries), expected


@st.composite
def arrays_and_regions(draw):
    shape = draw(st.lists(st.integers(1, 7), min_size=1, max_size=3))
    ends = [sorted(draw(st.tuples(st.integers(0, n), st.integers(0, n)))) for n in shape]
    values = np.arange(np.prod(shape)).astype(draw(st.sampled_from(["<i2", ">f8"]))).reshape(shape)
    return values, tuple(slice(start, stop + (start == stop < n)) for (start, stop), n in zip(ends, shape, strict=True))


@pytest.mark.parametrize("small_chunk_bytes", [0, 1 << 20])
@given(arrays_and_regions(), st.sampled_from([[], [ZLIB]]), st.data())
def test_any_region_of_any_chunks(small_chunk_bytes, case, codecs, data):
    values, region = case
    chunks = tuple(data.draw(st.integers(1, length + 1)) for length in values.shape)
    numbers = data.draw(st.permutations(range(np.prod(grid.grid_shape(values.shape, chunks)))))
    source, expected = laid_out(values, chunks, codecs, numbers[data.draw(st.integers(0, 3)) :])
    with pytest.MonkeyPatch.context() as patch:
        source.sweeps = source.chunk_bytes < small_chunk_bytes
        patch.setattr(file_sources, "_FETCH_CHUNKS", 5)
        np.testing.assert_array_equal(source.read(region), expected[region], strict=True)
        np.testing.assert_array_equal(source.narrowed(region).read(region), expected[region])


@given(arrays_and_regions())
def test_any_region_of_a_contiguous_array(case):
    values, region = case
    source = ContiguousSource(Memory(b"head" + values.tobytes()), 4, values.shape, values.dtype)
    np.testing.assert_array_equal(source.read(region), values[region], strict=True)


@pytest.mark.parametrize("codecs", [[], [ZLIB]])
def test_neighbours_are_one_read_in_whatever_order_they_lie(codecs):
    source, expected = laid_out(np.arange(3000), (3,), codecs, np.random.default_rng(0).permutation(1000))
    np.testing.assert_array_equal(source.read((slice(0, 3000),)), expected)
    assert source.file.reads == 1


@pytest.mark.parametrize("codecs", [[], [ZLIB]])
def test_a_short_chunk_is_named(codecs):
    source, _ = laid_out(np.arange(12), (3,), codecs, range(4))
    source.manifest.sizes[2] -= 1
    with pytest.raises(SourceError, match=r"chunk \(2,\) of /x in memory is damaged"):
        source.read((slice(0, 12),))
