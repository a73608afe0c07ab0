import zlib

import numcodecs
import numpy as np
import pytest

from hdmf_zarr.codecs.chain import CRC32C, Chain, codec
from hdmf_zarr.codecs.equivalents import blosc, core_compressors, transcoder, zstd

VALUES = np.arange(1000, dtype="<i2") // 7
LITTLE = codec("bytes", endian="little")
SHUFFLE, DEFLATE = codec("numcodecs.shuffle", elementsize=2), codec("numcodecs.zlib", level=4)


def carrier(source, target):
    return transcoder(source, target, VALUES.dtype, VALUES.nbytes)


@pytest.mark.parametrize(
    ("given", "core"),
    [
        ([CRC32C], []),
        ([codec("numcodecs.gzip", level=3)], [codec("gzip", level=3)]),
        ([SHUFFLE, DEFLATE], [blosc("zlib", 4, "shuffle", 2)]),
        ([SHUFFLE, codec("numcodecs.zstd", level=22)], [blosc("zstd", 9, "shuffle", 2)]),
        ([codec("numcodecs.blosc", shuffle=2)], [blosc("lz4", 5, "bitshuffle", 2)]),
        ([codec("numcodecs.lzma")], None),
    ],
)
def test_core_codecs_stand_in_for_others(given, core):
    assert core_compressors(given, VALUES.dtype) == core


@pytest.mark.parametrize("source", [[DEFLATE], [SHUFFLE, DEFLATE]])
def test_a_deflate_stream_becomes_a_blosc_chunk_unopened(source):
    stream = zlib.compress(numcodecs.Shuffle(len(source)).encode(VALUES), 4)
    carried = bytes(carrier([LITTLE, *source], [LITTLE, *core_compressors(source, VALUES.dtype)])(stream))
    assert stream in carried
    assert numcodecs.Blosc().decode(carried) == VALUES.tobytes()


@pytest.mark.parametrize("target", [[LITTLE], [LITTLE, zstd(9)], [codec("bytes", endian="big"), zstd(1)]])
def test_another_level_or_byte_order_needs_recoding(target):
    assert carrier([LITTLE, zstd(1)], target) is None


def test_a_damaged_or_short_chunk_is_not_carried():
    data = bytes(Chain([LITTLE, CRC32C], VALUES.dtype, VALUES.shape).encode(VALUES))
    carry = carrier([LITTLE, CRC32C], [LITTLE])
    assert bytes(carry(data)) == VALUES.tobytes()
    with pytest.raises(ValueError, match="checksum"):
        carry(b"\1" + data[1:])
    assert carrier([LITTLE], [LITTLE, CRC32C])(VALUES[1:].tobytes()) is None
