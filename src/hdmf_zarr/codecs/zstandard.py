"""The framing of Zstandard (RFC 8878), which tells a stream's size, and whether it is whole, without decoding it."""

from typing import Any, NamedTuple

import numpy as np
from numcodecs import zstd

_MAGIC, _SKIPPABLE_MAGIC = b"\x28\xb5\x2f\xfd", 0x184D2A50
_REPEATED_BYTE = 1


class Frame(NamedTuple):
    data: memoryview
    #: What it decodes to, which a streaming writer leaves out.
    size: int | None


def frames_of(data: Any) -> list[Frame]:
    """The frames that hold data. It is a ``ValueError`` unless they end where ``data`` does."""
    view, frames = memoryview(data), []
    while view:
        if view[:4] == _MAGIC and len(view) > 4:
            end, size = _measure(view)
            frames.append(Frame(view[:end], size))
        elif int.from_bytes(view[:4], "little") & ~0xF == _SKIPPABLE_MAGIC:
            end = 8 + int.from_bytes(view[4:8], "little")
        else:
            raise ValueError("it is not a Zstandard frame")
        if end > len(view):
            raise ValueError("it is truncated")
        view = view[end:]
    return frames


def _measure(view: memoryview) -> tuple[int, int | None]:
    """Where the first frame ends, and the size that it declares."""
    flags = view[4]
    is_single_segment = flags >> 5 & 1
    width = (is_single_segment, 2, 4, 8)[flags >> 6]
    end = 6 - is_single_segment + (0, 1, 2, 4)[flags & 3] + width
    size = int.from_bytes(view[end - width : end], "little") + 256 * (width == 2) if width else None
    header = 0
    while not header & 1 and end <= len(view):  # the lowest bit marks the last block
        header = int.from_bytes(view[end : end + 3], "little")
        end += 3 + (1 if header >> 1 & 3 == _REPEATED_BYTE else header >> 3)
    return end + (flags & 4), size  # that flag adds a checksum of four bytes


def decompress(data: Any, limit: int, *, may_reserve: bool) -> Any:
    """At most ``limit`` bytes. ``may_reserve`` says that a buffer of that size is affordable."""
    view = memoryview(data)
    if view[:4] == _MAGIC and len(view) > 4:
        end, size = _measure(view)
        if end == len(data) and size and size <= limit:  # as nearly every chunk is
            return zstd.decompress(data)
    parts = []
    # numcodecs 0.15 decodes only one frame, and later releases any number of any size.
    for frame, size in frames_of(data):
        if size is not None and size > limit:
            raise ValueError("it is larger than its shape allows")
        if size != 0:  # which numcodecs takes for an error
            parts.append(_unsized(frame, limit) if size is None and may_reserve else zstd.decompress(frame))
            limit -= len(parts[-1])
    return parts[0] if len(parts) == 1 else b"".join(parts)


def _unsized(frame: memoryview, limit: int) -> Any:
    try:
        return zstd.decompress(frame, np.empty(limit, np.uint8)).data
    except RuntimeError as error:
        # numcodecs wants its buffer filled exactly. This complaint shows that the frame is within the limit.
        if "expected to decompress" not in str(error):
            raise
    return zstd.decompress(frame)
