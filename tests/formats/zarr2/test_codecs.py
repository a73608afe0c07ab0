"""A chunk is copied, and so gets a checksum, only if it is whole."""

import gzip
import zlib

import numcodecs
import numpy as np
import pytest
import zarr

from hdmf_zarr import convert
from hdmf_zarr.errors import DamagedChunkError
from hdmf_zarr.formats.zarr2.codecs import kept_compression, looks_whole
from tests.formats.zarr2.stores import BLOSC, array

RAMP = np.arange(900, dtype="i2") // 7
SHUFFLE, ZLIB = {"id": "shuffle", "elementsize": 2}, {"id": "zlib", "level": 4}
COMPRESSORS = [ZLIB, {"id": "gzip"}, {"id": "zstd"}, {"id": "zstd", "checksum": True}, BLOSC]


@pytest.mark.parametrize("compressor", COMPRESSORS, ids=str)
def test_only_all_of_a_chunk_of_the_right_size_is_whole(compressor):
    data, stages = numcodecs.get_codec(compressor).encode(RAMP), kept_compression([compressor], RAMP.dtype).stages
    assert [end for end in range(len(data) + 1) if looks_whole(data[:end], stages, RAMP.nbytes)] == [len(data)]
    assert not any(looks_whole(data, stages, RAMP.nbytes + more) for more in (-2, 2))


@pytest.mark.parametrize("destination", ["new.zarr", "new.h5"])
@pytest.mark.parametrize(
    ("filters", "compressor"),
    [([], ZLIB), ([], {"id": "gzip"}), ([], {"id": "zstd"}), ([SHUFFLE], ZLIB), ([ZLIB], {"id": "fletcher32"})],
    ids=str,
)
def test_a_truncated_chunk_stops_a_conversion(store, filters, compressor, destination):
    chunk = array(store / "a", RAMP, chunks=(300,), filters=filters, compressor=compressor) / "1"
    chunk.write_bytes(chunk.read_bytes()[:-3])
    with pytest.raises(DamagedChunkError, match="chunk 1 of /a"):
        convert(store, store.parent / destination)


def test_a_chunk_of_two_gzip_members_converts(store):
    chunk = array(store / "a", RAMP, chunks=(900,), compressor={"id": "gzip"}) / "0"
    chunk.write_bytes(gzip.compress(RAMP[:100].tobytes()) + gzip.compress(RAMP[100:].tobytes()))
    convert(store, store.parent / "new.zarr")
    assert zarr.open_array(store.parent / "new.zarr/a")[:].tolist() == RAMP.tolist()


def test_a_stream_that_blosc_held_is_not_inflated():
    wrapped, bare = (kept_compression([SHUFFLE, ZLIB, *rest], RAMP.dtype) for rest in ([BLOSC], []))
    unreadable = zlib.compress(RAMP)[::-1]
    verdicts = [looks_whole(unreadable, each.stages, 1800, is_wrapped=each.is_wrapped) for each in (wrapped, bare)]
    assert verdicts == [True, False]
