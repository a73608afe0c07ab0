"""Whatever each format allows is decoded, within its limit, and damage is a ValueError."""

import bz2
import gzip
import lzma
import zlib

import numpy as np
import pytest
from numcodecs import blosc, zstd

from hdmf_zarr.codecs.compression import BYTE_CODECS

RAW = (np.arange(5000) // 3).tobytes()
STREAMS = {"gzip": gzip.compress, "numcodecs.bz2": bz2.compress, "numcodecs.lzma": lzma.compress, "zstd": zstd.compress}


def decoded(name, data, limit=None, **config):
    return bytes(BYTE_CODECS[name].decode(data, config, limit or len(RAW)))


@pytest.mark.parametrize("name", STREAMS)
def test_streams_end_to_end_share_the_limit(name):
    data = STREAMS[name](RAW[:999]) + STREAMS[name](RAW[999:])
    assert decoded(name, data) == RAW
    with pytest.raises(ValueError, match="larger than its shape allows"):
        decoded(name, data, len(RAW) - 1)


@pytest.mark.parametrize("damage", [lambda data: data[:-2], lambda data: data[::-1]], ids=["cut", "scrambled"])
@pytest.mark.parametrize("name", [*STREAMS, "numcodecs.zlib"])
def test_damage_is_a_value_error(name, damage):
    with pytest.raises(ValueError):
        decoded(name, damage(STREAMS.get(name, zlib.compress)(RAW)))


@pytest.mark.parametrize("width", [2, 8, 300])
def test_a_shuffle_leaves_the_bytes_after_its_last_element(width):
    elements, rest = RAW[: 20 * width], b"!"
    shuffled = np.frombuffer(elements, np.uint8).reshape(-1, width).T.tobytes()
    assert decoded("numcodecs.shuffle", shuffled + rest, elementsize=width) == elements + rest


def test_blosc_takes_a_few_shuffled_bytes():
    shuffled = BYTE_CODECS["numcodecs.shuffle"].encode(RAW[:80], {"elementsize": 8})
    assert blosc.decompress(BYTE_CODECS["blosc"].encode(shuffled, {})) == bytes(shuffled)
