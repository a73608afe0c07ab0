"""Fetching in one round trip the small arrays that hdmf looks into as it reads a file."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from hdmf_zarr.errors import StorageError
from hdmf_zarr.legacy.sources import LegacyChunks
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.first_reads import is_read_on_opening
from hdmf_zarr.storage.base import Storage

_MAX_CHUNK_BYTES = grid.MIB


def prefetch(storage: Storage, arrays: Iterable[LegacyChunks], attributes: dict[str, dict[str, Any]]) -> None:
    """What fails here fails again, by name, when it is read."""
    wanted = [stored for stored in arrays if _is_wanted(stored, attributes)]
    with suppress(StorageError):
        for stored, data in zip(wanted, storage.read_many([stored.key((0,)) for stored in wanted]), strict=True):
            stored.fetched[0,] = data


def _is_wanted(stored: LegacyChunks, attributes: dict[str, dict[str, Any]]) -> bool:
    metadata, (parent, name) = stored.metadata, paths.split(stored.path)
    if len(metadata.shape) != 1 or 0 in metadata.shape:
        return False
    if grid.nbytes(metadata.chunks, metadata.stored) > _MAX_CHUNK_BYTES:
        return False
    return is_read_on_opening(name, metadata.shape, attributes[stored.path], attributes[parent])
