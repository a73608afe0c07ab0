"""Chunks as HDF5's gzip filter stores them: taken from another format's chunks, or compressed afresh."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import deflate as libdeflate
import numpy as np

from hdmf_zarr.codecs.chain import configuration, short_name
from hdmf_zarr.codecs.compression import BYTE_CODECS, MAX_CHUNK_BYTES, blosc_as_deflate
from hdmf_zarr.codecs.equivalents import Transcoder
from hdmf_zarr.model.nodes import Buffer, Codec

DEFAULT_LEVEL = 4
_PLAIN_GZIP_HEADER, _GZIP_HEADER_BYTES, _GZIP_TRAILER_BYTES = b"\x1f\x8b\x08\x00", 10, 8
_ZLIB_HEADER = b"\x78\x9c"
# Up to this size, libdeflate takes longer to start than zlib takes to finish.
_TINY_BYTES = 128


class Deflate(NamedTuple):
    level: int = DEFAULT_LEVEL
    shuffle: bool = False

    def compress(self, values: np.ndarray) -> Buffer:
        data = values.reshape(-1).view(np.uint8)
        if self.shuffle:
            data = data.reshape(-1, values.itemsize).T.ravel()
        # Some releases of libdeflate's binding lack level 0.
        is_quicker = self.level and len(data) > _TINY_BYTES
        return (libdeflate.zlib_compress if is_quicker else zlib.compress)(data.data, self.level)


def deflate_like(codecs: Sequence[Codec]) -> Deflate:
    """What stands in for these compressors: the same shuffle, and the same level where they deflate too."""
    level, shuffle = None, False
    for spec in codecs:
        name, config = short_name(spec), configuration(spec)
        shuffle |= name == "shuffle" or (name == "blosc" and config.get("shuffle", 1) not in (0, "noshuffle"))
        if deflates(spec):
            level = config.get("clevel", 5) if name == "blosc" else config.get("level", 1)
            break
    return Deflate(level if isinstance(level, int) and 0 <= level <= 9 else DEFAULT_LEVEL, shuffle)


def unwrapper(codecs: Sequence[Codec], dtype: np.dtype, nbytes: int, target: Deflate) -> Transcoder | None:
    """A function from a chunk of this chain to a chunk for ``target`` that compresses nothing, if there is one.

    It checks the chain's checksums, and gives ``None`` for a chunk that has to be compressed after all.
    """
    serializer, *stages = codecs
    if deflate_like(stages).level != target.level:
        return None  # a new level is a request to compress again
    is_big = configuration(serializer).get("endian") == "big"
    if serializer["name"] != "bytes" or (dtype.itemsize > 1 and is_big != (dtype.str[0] == ">")):
        return None
    width = configuration(stages.pop(0)).get("elementsize", 4) if stages and short_name(stages[0]) == "shuffle" else 1
    if not stages or not deflates(stages[0]) or any(spec["name"] not in BYTE_CODECS for spec in stages):
        return None
    container, wanted_width = short_name(stages[0]), dtype.itemsize if target.shuffle else 1
    # Blosc may do the shuffling itself, which only each chunk's header tells.
    if width != wanted_width and (width != 1 or container != "blosc"):
        return None
    outer = [(BYTE_CODECS[spec["name"]].decode, configuration(spec)) for spec in reversed(stages[1:])]

    def unwrap(data: Buffer) -> Buffer | None:
        for decode, config in outer:
            data = decode(data, config, min(MAX_CHUNK_BYTES, 2 * nbytes + 1024))
        if container == "blosc":
            inside = blosc_as_deflate(data)
            is_whole = int.from_bytes(data[4:8], "little") == nbytes
            return inside[0] if inside and is_whole and inside[1] == wanted_width // width else None
        return _gzip_as_zlib(data, nbytes) if container == "gzip" else data

    return unwrap


def deflates(spec: Codec) -> bool:
    name = short_name(spec)
    return name in ("zlib", "gzip") or (name == "blosc" and configuration(spec).get("cname") == "zlib")


def _gzip_as_zlib(data: Buffer, nbytes: int) -> bytes | None:
    """Both frame the same stream, but with different checksums of what it holds, so it has to be inflated once."""
    view = memoryview(data)
    if view[:4] != _PLAIN_GZIP_HEADER:
        return None
    inflater = zlib.decompressobj(31)
    try:
        inflated = inflater.decompress(view, nbytes + 1)
    except zlib.error:
        return None
    if len(inflated) != nbytes or not inflater.eof or inflater.unused_data:
        return None
    stream = view[_GZIP_HEADER_BYTES:-_GZIP_TRAILER_BYTES]
    return b"".join((_ZLIB_HEADER, stream, zlib.adler32(inflated).to_bytes(4, "big")))
