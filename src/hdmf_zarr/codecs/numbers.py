"""Codecs that see a chunk as numbers and not as bytes: the order of its axes, and pcodec."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numcodecs
import numpy as np

from hdmf_zarr.model.nodes import Buffer, Codec
from hdmf_zarr.runtime.extras import is_installed

PCODEC = "numcodecs.pcodec"


def transpose(order: Sequence[int]) -> list[Codec]:
    """The filters that store a chunk's axes in this order."""
    return [] if list(order) == sorted(order) else [{"name": "transpose", "configuration": {"order": list(order)}}]


def axis_order(spec: Codec, rank: int) -> tuple[int, ...] | None:
    """The order of a sound ``transpose``."""
    match spec:
        case {"name": "transpose", "configuration": {"order": [*order]}} if all(type(axis) is int for axis in order):
            return tuple(order) if sorted(order) == list(range(rank)) else None
    return None


def is_scrambled_by_zarr(codecs: Sequence[Codec]) -> bool:
    """zarr-python reads such a chain, but in writing hands pcodec the values as they lie in memory, untransposed."""
    return [spec["name"] for spec in codecs[:2]] == ["transpose", PCODEC]


@cache
def has_pcodec() -> bool:
    return is_installed("pcodec")


def suits_pcodec(dtype: np.dtype) -> bool:
    return dtype.kind in "iuf" and dtype.itemsize in (2, 4, 8)


def encode_pcodec(values: np.ndarray, config: dict[str, Any]) -> Buffer:
    """``values`` have one axis, and this machine's byte order."""
    return numcodecs.get_codec({**config, "id": "pcodec"}).encode(values)


def decode_pcodec(data: Buffer, dtype: np.dtype, count: int) -> np.ndarray:
    from pcodec import standalone

    values = np.empty(count, dtype)
    try:
        progress = standalone.simple_decompress_into(bytes(data), values)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"this release of pcodec cannot decode it: {error}") from error
    if progress.n_processed != count or not progress.finished:
        raise ValueError(f"it does not hold {count} numbers")
    return values
