"""Whatever each format allows is decoded, within its limit, and damage is a ValueError."""

import bz2
import gzip
import lzma
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numcodecs import blosc, zstd

from hdmf_zarr.codecs.compression import BYTE_CODECS, is_one_zstd_frame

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


SKIPPABLE = b"\x53\x2a\x4d\x18\x02\0\0\0hi"


def unsized(data):
    """One raw block in a Zstandard frame that does not declare its size, as a streaming writer makes it."""
    return b"\x28\xb5\x2f\xfd\x00\x58" + (len(data) << 3 | 1).to_bytes(3, "little") + data


@pytest.mark.parametrize("checksum", [False, True])
@pytest.mark.parametrize("size", [1, 255, 256, 70_000, 400_000])
@pytest.mark.parametrize("values", [1, 4, 256], ids=["repeated", "compressed", "raw"])
def test_a_zstd_frame_is_whole_only_at_its_end(values, size, checksum):
    raw = np.random.default_rng(0).integers(values, size=size, dtype="u1").tobytes()
    frame = zstd.compress(raw, 1, checksum)
    assert is_one_zstd_frame(frame, [size])
    assert not is_one_zstd_frame(frame + frame, [size, 2 * size])
    assert decoded("zstd", frame + SKIPPABLE + frame, 2 * size) == 2 * raw
    for end in {*range(1, 20), *range(len(frame) - 20, len(frame)), len(frame) // 2} & {*range(1, len(frame))}:
        assert not is_one_zstd_frame(frame[:end], [size])
        with pytest.raises(ValueError):
            decoded("zstd", frame[:end], size)


def test_zstd_frames_without_data_are_passed_over():
    assert decoded("zstd", SKIPPABLE + zstd.compress(b"") + zstd.compress(b"abc"), 3) == b"abc"


@pytest.mark.parametrize("limit", [3, 1000, 1 << 32])
def test_a_zstd_frame_without_a_size_need_not_fill_the_limit(limit):
    assert decoded("zstd", unsized(b"abc"), limit) == b"abc"
    with pytest.raises(ValueError, match="larger than its shape allows"):
        decoded("zstd", unsized(b"abc"), 2)


def test_blosc_stores_the_same_bytes_on_any_thread():
    data = np.random.default_rng(0).normal(0, 20, 1_000_001).astype("i2").tobytes()
    stage, config = BYTE_CODECS["blosc"], {"cname": "zstd", "clevel": 1, "typesize": 2}
    with ThreadPoolExecutor(1) as pool:
        expected = pool.submit(stage.encode, data, config).result()
    assert {stage.encode(data, config) for _ in range(5)} == {expected}
    assert stage.decode(expected, config, len(data)) == data


def test_a_zstd_frame_of_the_right_size_is_still_held_to_its_checksum_and_its_length():
    raw = bytes(range(200))
    frame = zstd.compress(raw, 1, True)
    assert decoded("zstd", frame, 200) == raw
    with pytest.raises(Exception, match="checksum"):
        decoded("zstd", frame[:-9] + b"\0" + frame[-8:], 200)
    plain = zstd.compress(raw)
    overstated = plain.replace(bytes([200]), bytes([201]), 1)
    assert is_one_zstd_frame(overstated, [201])
    with pytest.raises(Exception, match="orrupt"):
        decoded("zstd", overstated, 201)
