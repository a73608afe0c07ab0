"""Frames are measured as Zstandard itself writes them."""

import numcodecs
import numpy as np
import pytest
from numcodecs import zstd

from hdmf_zarr.codecs.zstandard import decompress, frames_of

SKIPPABLE = b"\x53\x2a\x4d\x18\x02\0\0\0hi"


def unsized(data):
    """One raw block in a frame that does not declare its size, as a streaming writer makes it."""
    return b"\x28\xb5\x2f\xfd\x00\x58" + (len(data) << 3 | 1).to_bytes(3, "little") + data


@pytest.mark.parametrize("checksum", [False, True])
@pytest.mark.parametrize("size", [1, 255, 256, 70_000, 400_000])
@pytest.mark.parametrize("values", [1, 4, 256], ids=["repeated", "compressed", "raw"])
def test_a_frame_is_whole_only_at_its_end(values, size, checksum):
    frame = zstd.compress(np.random.default_rng(0).integers(values, size=size, dtype="u1"), 1, checksum)
    assert [(bytes(data), found) for data, found in frames_of(frame + SKIPPABLE + frame)] == [(frame, size)] * 2
    for end in {*range(1, 20), *range(len(frame) - 20, len(frame)), len(frame) // 2} & {*range(1, len(frame))}:
        with pytest.raises(ValueError):
            frames_of(frame[:end])


def test_frames_without_data_are_passed_over():
    assert decompress(SKIPPABLE + zstd.compress(b"") + zstd.compress(b"abc"), 3, may_reserve=True) == b"abc"


@pytest.mark.skipif(numcodecs.__version__.startswith("0.15"), reason="it needs the size")
@pytest.mark.parametrize(("limit", "may_reserve"), [(3, True), (1000, True), (1 << 32, False)])
def test_a_frame_without_a_size_need_not_fill_the_limit(limit, may_reserve):
    assert decompress(unsized(b"abc"), limit, may_reserve=may_reserve) == b"abc"
    with pytest.raises(RuntimeError, match="too small"):
        decompress(unsized(b"abc"), 2, may_reserve=True)
