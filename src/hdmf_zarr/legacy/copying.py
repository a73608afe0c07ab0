"""Which part of a Zarr v2 array's compression can be kept as it is."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numcodecs.blosc import list_compressors

from hdmf_zarr.legacy.codecs import as_byte_codec
from hdmf_zarr.model.codecs import Codec
from hdmf_zarr.model.compression import BLOSC_MAX_BLOCK, BLOSC_SHUFFLES, Buffer
from hdmf_zarr.model.twins import core_compressors

# Decoding ignores settings, so a store that reads well can have ones that no encoder takes.
_SOUND_SETTINGS: dict[str, dict[str, Sequence[Any]]] = {
    "gzip": {"level": range(10)},
    "zstd": {"level": range(-(1 << 17), 23), "checksum": (False, True)},
    "blosc": {
        "cname": tuple(list_compressors()),
        "shuffle": BLOSC_SHUFFLES,
        "clevel": range(10),
        "typesize": range(1, 256),
        "blocksize": range(BLOSC_MAX_BLOCK),
    },
}
_BLOSC_SIZES = struct.Struct("<4xi4xi")


class Kept(NamedTuple):
    #: The first stages, as Zarr v3 spells them.
    stages: list[Codec]
    #: The core codecs that stand for them.
    core: list[Codec]


def kept_compression(stages: list[dict[str, Any]], stored: np.dtype) -> Kept | None:
    """The longest run of first stages that has core codecs.

    hdmf-zarr puts Blosc on top of the filters of a dataset from HDF5. That Blosc is then undone, and the filters kept.
    """
    for depth in range(len(stages), 0, -1):
        codecs = [spec for spec in map(as_byte_codec, stages[:depth]) if spec]
        try:
            core = core_compressors(codecs, stored) if len(codecs) == depth else None
        except (TypeError, ValueError, LookupError):
            continue
        if core and all(map(_is_sound, core)):
            return Kept(codecs, core)
    return None


def _is_sound(spec: Codec) -> bool:
    allowed = _SOUND_SETTINGS[spec["name"]]
    return all(
        type(value) is type(allowed[name][0]) and value in allowed[name]
        for name, value in spec["configuration"].items()
    )


def looks_whole(data: Buffer, stages: list[Codec], nbytes: int) -> bool:
    """What can be told without decompressing. A copy gets a checksum, which would vouch for a truncated chunk."""
    if [spec["name"] for spec in stages] != ["numcodecs.blosc"]:
        return len(data) > 0
    return len(data) >= _BLOSC_SIZES.size and _BLOSC_SIZES.unpack_from(data) == (nbytes, len(data))
