"""Core codecs that stand in for others, and chunks carried from one chain to another unopened."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hdmf_zarr.codecs.chain import SERIALIZERS, codec, configuration, settings, short_name, without_checksums
from hdmf_zarr.codecs.compression import BLOSC_SHUFFLES, BYTE_CODECS, CHECKSUMS, MAX_CHUNK_BYTES, deflate_as_blosc
from hdmf_zarr.model.nodes import Buffer, Codec

Transcoder = Callable[[Buffer], Buffer | None]
_MIN_BLOCK_BYTES, _MAX_BLOCK_BYTES = 1 << 20, 1 << 24


def blosc(cname: str, level: int, shuffle: str, itemsize: int, blocksize: int = 0) -> Codec:
    typesize = itemsize if itemsize <= 255 else 1
    return codec("blosc", typesize=typesize, cname=cname, clevel=level, shuffle=shuffle, blocksize=blocksize)


def one_block_blosc(cname: str, level: int, shuffle: str, chunks: Sequence[int], stored: np.dtype) -> Codec:
    """Blosc's own blocks are so small that they cost a signal up to a third more space, and they save no time."""
    size, eight = min(_MAX_BLOCK_BYTES, math.prod(chunks) * stored.itemsize), 8 * stored.itemsize
    # Blosc shuffles a block's bits only if its elements come in eights, so the odd ones get a block of their own.
    block = size - size % eight if shuffle == "bitshuffle" and size % eight else max(size, _MIN_BLOCK_BYTES)
    return blosc(cname, level, shuffle, stored.itemsize, block)


def refitted(codecs: Sequence[Codec], old: Sequence[int], new: Sequence[int], stored: np.dtype) -> list[Codec]:
    """For chunks of another shape: a Blosc that took the old ones in one block does so with the new."""

    def fitted(spec: Codec, chunks: Sequence[int]) -> Codec:
        name, level, shuffle = (configuration(spec).get(key) for key in ("cname", "clevel", "shuffle"))
        return one_block_blosc(name, level, shuffle, chunks, stored)  # type: ignore[arg-type]

    return [fitted(spec, new) if spec == fitted(spec, old) else spec for spec in codecs]


def zstd(level: int, checksum: bool = False) -> Codec:
    return codec("zstd", level=level, checksum=checksum)


def core_compressors(compressors: Sequence[Codec], stored: np.dtype) -> list[Codec] | None:
    """The core codecs that compress as these do, or ``None`` where there are none."""
    itemsize = 1 if stored.kind == "O" else stored.itemsize
    stages = [(short_name(spec), configuration(spec)) for spec in without_checksums(compressors)]
    shuffle = "noshuffle"
    if len(stages) == 2 and stages[0][0] == "shuffle":
        shuffle, itemsize = "shuffle", stages.pop(0)[1].get("elementsize", 4)
    match stages:
        case []:
            return []
        case [("zlib" | "gzip", config)] if stored.kind == "O":
            return [codec("gzip", level=config.get("level", 1))]
        case [("gzip", config)] if shuffle == "noshuffle":
            return [codec("gzip", level=config.get("level", 1))]
        case [("zlib" | "gzip", config)]:
            return [blosc("zlib", max(0, config.get("level", 1)), shuffle, itemsize)]
        case [("zstd", config)] if shuffle == "noshuffle":
            return [zstd(config.get("level", 0), config.get("checksum", False))]
        case [("zstd", config)]:
            return [blosc("zstd", min(9, max(1, (config.get("level", 0) + 1) // 2)), shuffle, itemsize)]
        case [("blosc", config)]:
            own = config.get("shuffle", 1)
            own = own if isinstance(own, str) else BLOSC_SHUFFLES[own if own >= 0 else 2 if itemsize == 1 else 1]
            name, level = config.get("cname", "lz4"), config.get("clevel", 5)
            itemsize = config.get("typesize") or itemsize
            return [blosc(name, level, shuffle if own == "noshuffle" else own, itemsize, config.get("blocksize", 0))]
    return None


def transcoder(source: Sequence[Codec], target: Sequence[Codec], stored: np.dtype, nbytes: int) -> Transcoder | None:
    """A function from a chunk of one chain to a chunk of the other that decompresses nothing.

    It checks the source's checksums, and gives ``None`` for a chunk that has to be recoded after all.
    """
    source, target = list(source), list(target)
    checks = []
    while source[-1]["name"] in CHECKSUMS:
        checks.append((BYTE_CODECS[source[-1]["name"]].decode, configuration(source.pop())))
    if not _same_format(source[0], target[0], stored):
        return None
    names = [spec["name"] for spec in source[1:]]
    is_deflate = names in (["numcodecs.zlib"], ["numcodecs.shuffle", "numcodecs.zlib"])
    wraps = is_deflate and source[0]["name"] == "bytes" and target[1:2] == core_compressors(source[1:], stored)
    shuffled = len(names) == 2
    itemsize = configuration(source[1]).get("elementsize", 4) if wraps and shuffled else 1
    if wraps and itemsize <= 255:
        remaining = target[2:]
    elif len(source) <= len(target) and all(_same_format(a, b, stored) for a, b in zip(source, target, strict=False)):
        wraps, remaining = False, target[len(source) :]
    else:
        return None
    if any(spec["name"] not in BYTE_CODECS for spec in remaining):
        return None
    is_fused = wraps and [spec["name"] for spec in remaining] == ["crc32c"]
    stages = [] if is_fused else [(BYTE_CODECS[spec["name"]].encode, configuration(spec)) for spec in remaining]
    raw_size = nbytes if not names and source[0]["name"] == "bytes" else None

    def transcode(data: Buffer) -> Buffer | None:
        for check, config in checks:
            data = check(data, config, MAX_CHUNK_BYTES)
        if raw_size and len(data) != raw_size:
            return None
        if wraps and (data := deflate_as_blosc(data, nbytes, itemsize, shuffled, adds_crc32c=is_fused)) is None:
            return None
        for encode, config in stages:
            data = encode(data, config)
        return data

    return transcode


def _same_format(source: Codec, target: Codec, stored: np.dtype) -> bool:
    name = short_name(source)
    if name in ("blosc", "zstd", "gzip"):
        # These describe themselves, but a new level or method is a request to compress again.
        return core_compressors([source], stored) == core_compressors([target], stored)
    if name in SERIALIZERS and source["name"] == target["name"]:
        orders = {configuration(spec).get("endian") or "little" for spec in (source, target)}
        return len(orders) == 1 or stored.itemsize == 1
    return source["name"] == target["name"] and settings(source) == settings(target)
