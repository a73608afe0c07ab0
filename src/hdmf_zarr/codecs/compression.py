"""Codecs from bytes to bytes. Every decoder is told the most that it may produce."""

import bz2
import itertools
import lzma
import struct
import sys
import zlib
from collections.abc import Callable, Container
from contextlib import suppress
from typing import Any, NamedTuple

import deflate as libdeflate  # about 2.5 times as fast as zlib
import google_crc32c
import numcodecs
import numpy as np
from numcodecs import blosc, zstd

from hdmf_zarr.model.nodes import Buffer

if sys.version_info >= (3, 14):
    from compression import zstd as libzstd
else:
    from backports import zstd as libzstd

Config = dict[str, Any]

MAX_CHUNK_BYTES = 1 << 32
BLOSC_SHUFFLES = ("noshuffle", "shuffle", "bitshuffle")
BLOSC_MAX_BLOCK = 1 << 29

_BLOSC_HEADER = struct.Struct("<BBBBiii")
_BLOSC_ONE_BLOCK = struct.Struct("<BBBBiiiii")
_BLOSC_SHUFFLED, _BLOSC_STORED, _BLOSC_UNSPLIT, _BLOSC_ZLIB = 0x1, 0x2, 0x10, 3 << 5
# Below this, Blosc's own framing outweighs what it saves.
_BLOSC_MIN_GAIN = 256


class ByteCodec(NamedTuple):
    encode: Callable[[Buffer, Config], Buffer]
    decode: Callable[[Buffer, Config, int], Buffer]


def _add_crc32c(data: Buffer, config: Config) -> bytes:
    return b"".join((data, google_crc32c.value(data).to_bytes(4, "little")))


def _check_crc32c(data: Buffer, config: Config, limit: int) -> Buffer:
    view = memoryview(data)
    if len(view) < 4 or google_crc32c.value(view[:-4]) != int.from_bytes(view[-4:], "little"):
        raise ValueError("its crc32c checksum does not match")
    return view[:-4]


def deflate_as_blosc(
    stream: Buffer, nbytes: int, itemsize: int, shuffled: bool, *, adds_crc32c: bool = False
) -> bytes | None:
    """A zlib stream as a Blosc chunk, unopened. ``None`` where Blosc would take it for raw bytes.

    zarr-python, TensorStore and zarrs all read such a chunk. Adding the checksum here saves a second copy, and copies
    are most of what such a conversion costs.
    """
    if len(stream) >= nbytes or nbytes > BLOSC_MAX_BLOCK:
        return None
    header = _one_block_header(len(stream), nbytes, itemsize, _BLOSC_ZLIB | shuffled)
    checksum = google_crc32c.extend(google_crc32c.value(header), stream).to_bytes(4, "little") if adds_crc32c else b""
    return b"".join((header, stream, checksum))


def blosc_as_deflate(data: Buffer) -> tuple[Buffer, int] | None:
    """The zlib stream inside a Blosc chunk of one block, with its shuffle width (1 for none)."""
    if len(data) < _BLOSC_ONE_BLOCK.size:
        return None
    _, _, flags, itemsize, nbytes, block, total, start, size = _BLOSC_ONE_BLOCK.unpack_from(data)
    is_one_block = (block, total, start, size) == (nbytes, len(data), 20, len(data) - 24) and size != nbytes
    if not is_one_block or flags & ~_BLOSC_SHUFFLED != _BLOSC_UNSPLIT | _BLOSC_ZLIB:
        return None
    return memoryview(data)[24:], itemsize if flags & _BLOSC_SHUFFLED else 1


def _one_block_header(size: int, nbytes: int, itemsize: int, flags: int) -> bytes:
    return _BLOSC_ONE_BLOCK.pack(2, 1, _BLOSC_UNSPLIT | flags, itemsize, nbytes, nbytes, 24 + size, 20, size)


def _encode_blosc(data: Buffer, config: Config) -> Buffer:
    size, itemsize = len(data), config.get("typesize") or 1
    if size <= _BLOSC_MIN_GAIN:
        header = _BLOSC_HEADER.pack(2, 1, _BLOSC_STORED | _BLOSC_UNSPLIT, 1, size, max(1, size), size + 16)
        return b"".join((header, data))
    shuffle = config.get("shuffle", "shuffle")
    shuffle = BLOSC_SHUFFLES.index(shuffle) if isinstance(shuffle, str) else shuffle
    name = config.get("cname", "lz4").encode()
    # numcodecs 0.15, which neuroconv pins, takes the element size from the buffer alone.
    elements = np.frombuffer(data, f"S{1 if size % itemsize else itemsize}")
    return _in_order(blosc.compress(elements, name, config.get("clevel", 5), shuffle, config.get("blocksize", 0)))


def _in_order(data: bytes) -> bytes:
    """On the main thread Blosc uses threads of its own, which store each block as it is done."""
    _, _, flags, _, nbytes, block, total = _BLOSC_HEADER.unpack_from(data)
    if flags & _BLOSC_STORED or nbytes < 2 * block:
        return data
    starts = struct.unpack_from(f"<{-(-nbytes // block)}i", data, _BLOSC_HEADER.size)
    if list(starts) == (ascending := sorted(starts)):
        return data
    ends, view = dict(itertools.pairwise([*ascending, total])), memoryview(data)
    blocks = [view[start : ends[start]] for start in starts]
    moved = itertools.accumulate(map(len, blocks[:-1]), initial=ascending[0])
    return b"".join((view[: _BLOSC_HEADER.size], struct.pack(f"<{len(starts)}i", *moved), *blocks))


def blosc_sizes(data: Buffer) -> tuple[int, int] | None:
    """What a Blosc chunk says that it decodes to, and that it takes itself."""
    return _BLOSC_HEADER.unpack_from(data)[4::2] if len(data) >= _BLOSC_HEADER.size else None


def _decode_blosc(data: Buffer, config: Config, limit: int) -> Buffer:
    if len(data) < _BLOSC_HEADER.size:
        raise ValueError("it is truncated")
    _, _, flags, _, nbytes, _, total = _BLOSC_HEADER.unpack_from(data)
    # Blosc itself trusts these, and would read past the end of a truncated chunk.
    if total > len(data) or not 0 <= nbytes <= limit:
        raise ValueError("it is truncated, or its Blosc header is wrong")
    if flags & _BLOSC_STORED and total == nbytes + _BLOSC_HEADER.size:
        return memoryview(data)[_BLOSC_HEADER.size : total]
    if inside := blosc_as_deflate(data):
        return _unshuffle(_inflate(inside[0], config, nbytes), {"elementsize": inside[1]}, nbytes)
    return blosc.decompress(data)


def _shuffle(data: Buffer, config: Config) -> Buffer:
    return numcodecs.Shuffle(config.get("elementsize", 4)).encode(data)


def _unshuffle(data: Buffer, config: Config, limit: int) -> Buffer:
    itemsize = config.get("elementsize", 4)
    if itemsize <= 1 or len(data) < itemsize:
        return data
    if itemsize > 255 or len(data) > BLOSC_MAX_BLOCK:
        # HDF5 leaves bytes after the last whole element, such as a checksum, in place. numcodecs refuses them.
        view, whole = memoryview(data), len(data) - len(data) % itemsize
        elements = numcodecs.Shuffle(itemsize).decode(view[:whole])
        return elements if whole == len(data) else b"".join((elements, view[whole:]))
    # Blosc's SIMD unshuffle, run on a block that is not compressed.
    header = _one_block_header(len(data), len(data), itemsize, _BLOSC_ZLIB | _BLOSC_SHUFFLED)
    return blosc.decompress(b"".join((header, data)))


def _bounded(decompressor: Any, data: Buffer, limit: int) -> bytes:
    try:
        decoded: bytes = decompressor.decompress(data, limit + 1)
    except (zlib.error, lzma.LZMAError, libzstd.ZstdError, OSError) as error:
        raise ValueError(str(error)) from error
    if len(decoded) > limit or not decompressor.eof:
        raise ValueError("it is truncated, or larger than its shape allows")
    return decoded


def _members(start: Callable[[], Any], data: Buffer, limit: int) -> bytes:
    """gzip, bzip2, xz and Zstandard allow several streams end to end, and some of them zeros after each."""
    parts: list[bytes] = []
    while not parts or data:
        parts.append(_bounded(decompressor := start(), data, limit))
        data, limit = decompressor.unused_data.lstrip(b"\0"), limit - len(parts[-1])
    return b"".join(parts)


def _inflate(data: Buffer, config: Config, limit: int) -> Buffer:
    # libdeflate allocates all of the limit, which for text is only a ceiling.
    if not 0 < limit <= BLOSC_MAX_BLOCK:
        return _bounded(zlib.decompressobj(), data, limit)
    try:
        return libdeflate.zlib_decompress(data, limit)
    except libdeflate.DeflateError:
        raise ValueError("its zlib stream is truncated or corrupt, or larger than its shape allows") from None


def _gzip(data: Buffer, config: Config) -> bytes:
    return zlib.compress(data, config.get("level", 5), wbits=31)


def _through_numcodecs(codec_id: str) -> ByteCodec:
    def codec(config: Config) -> Any:
        return numcodecs.get_codec({**config, "id": codec_id})

    def as_bytes(data: Buffer) -> Buffer:
        return memoryview(data).cast("B")

    return ByteCodec(
        lambda data, config: as_bytes(codec(config).encode(data)),
        lambda data, config, limit: as_bytes(codec(config).decode(data)),
    )


def _decode_lz4(data: Buffer, config: Config, limit: int) -> Buffer:
    if int.from_bytes(data[:4], "little") > limit:
        raise ValueError("it is larger than its shape allows")
    return numcodecs.LZ4().decode(data)


def _decode_lzma(data: Buffer, config: Config, limit: int) -> Buffer:
    container = config.get("format", lzma.FORMAT_XZ)
    filters = config.get("filters") if container == lzma.FORMAT_RAW else None
    return _members(lambda: lzma.LZMADecompressor(container, filters=filters), data, limit)


def is_one_zstd_frame(data: Buffer, sizes: Container[int | None]) -> bool:
    """Whether this is one whole frame that declares one of these sizes. A streaming writer declares ``None``."""
    try:
        return libzstd.get_frame_size(data) == len(data) and libzstd.get_frame_info(data).decompressed_size in sizes
    except libzstd.ZstdError:
        return False


def _decode_zstd(data: Buffer, config: Config, limit: int) -> Buffer:
    # A frame of just the size that is due is decoded in one buffer, where a stream's has to grow and be copied.
    if 0 < limit <= BLOSC_MAX_BLOCK and is_one_zstd_frame(data, [limit]):
        with suppress(RuntimeError):  # the stream says what is wrong with it
            return zstd.decompress(data)  # type: ignore[no-any-return]
    widest: dict[int, int] = {libzstd.DecompressionParameter.window_log_max: 31}
    return _members(lambda: libzstd.ZstdDecompressor(options=widest), data, limit)


# numcodecs encodes, since another build of the library would store other bytes.
_ZSTD = ByteCodec(
    lambda data, config: zstd.compress(data, config.get("level", 0), config.get("checksum", False)), _decode_zstd
)
_GZIP = ByteCodec(_gzip, lambda data, config, limit: _members(lambda: zlib.decompressobj(31), data, limit))
_BLOSC = ByteCodec(_encode_blosc, _decode_blosc)
_NUMCODECS_CHECKSUMS = ("fletcher32", "adler32", "crc32", "crc32c", "jenkins_lookup3")

CHECKSUMS = frozenset({"crc32c", *(f"numcodecs.{name}" for name in _NUMCODECS_CHECKSUMS)})
BYTE_CODECS: dict[str, ByteCodec] = {
    "crc32c": ByteCodec(_add_crc32c, _check_crc32c),
    "blosc": _BLOSC,
    "gzip": _GZIP,
    "zstd": _ZSTD,
    "numcodecs.blosc": _BLOSC,
    "numcodecs.gzip": _GZIP,
    "numcodecs.zstd": _ZSTD,
    "numcodecs.shuffle": ByteCodec(_shuffle, _unshuffle),
    "numcodecs.zlib": ByteCodec(lambda data, config: zlib.compress(data, config.get("level", 1)), _inflate),
    "numcodecs.lz4": ByteCodec(_through_numcodecs("lz4").encode, _decode_lz4),
    "numcodecs.lzma": ByteCodec(_through_numcodecs("lzma").encode, _decode_lzma),
    "numcodecs.bz2": ByteCodec(
        _through_numcodecs("bz2").encode, lambda data, config, limit: _members(bz2.BZ2Decompressor, data, limit)
    ),
    **{f"numcodecs.{name}": _through_numcodecs(name) for name in _NUMCODECS_CHECKSUMS},
}
