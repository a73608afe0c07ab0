"""Reading just the wanted rows out of local chunks that hold nothing but their values."""

import itertools
import os
from collections.abc import Callable

import numpy as np

from hdmf_zarr.chunks.cache import CACHE
from hdmf_zarr.formats.zarr3.shards import ShardFormat
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.places.place import Place

_KEPT_PATHS = 64


def can_read_rows(place: Place, shape: Shape) -> bool:
    return place.plain_folder() is not None and bool(shape) and 0 not in shape and hasattr(os, "preadv")


class PlainRows:
    """An array whose chunks are in row-major order, with no codec and so with no checksum.

    It checks all that a read of the whole chunk could: that the file which it reads has the chunk in its full size.
    It judges nothing: what is absent, damaged or changing is left to the array's source.
    """

    def __init__(
        self,
        place: Place,
        shape: Shape,
        chunks: Shape,
        stored: np.dtype,
        locate: Callable[[Shape], tuple[str, int]],
        sharding: ShardFormat | None = None,
    ) -> None:
        """``locate`` gives a chunk's key, and its slot there."""
        self._folder, self._shape, self._chunks, self._stored = place.plain_folder(), shape, chunks, stored
        self._locate, self._sharding, self._token = locate, sharding, object()
        self._row_bytes = grid.nbytes(chunks[1:], stored)
        self._chunk_bytes = chunks[0] * self._row_bytes
        self._row_shape, self._origin = shape[1:], (0,) * len(shape[1:])
        self._has_whole_rows = self._row_shape == chunks[1:]
        self._paths: dict[Shape, tuple[str, int]] = {}

    def nbytes(self, rows: slice | None) -> int:
        return (self._shape[0] if rows is None else rows.stop - rows.start) * self._row_bytes  # type: ignore[no-any-return]

    def read(self, rows: slice | None, dtype: np.dtype) -> np.ndarray | None:
        """These rows, or all. ``None`` if they cannot be read in this way."""
        start, total = (0, self._shape[0]) if rows is None else (rows.start, rows.stop - rows.start)
        is_as_stored, step, done = self._has_whole_rows and dtype == self._stored, self._chunks[0], 0
        try:
            values = np.empty((total, *self._row_shape), dtype)
            while done < total:
                number, skipped = divmod(start + done, step)
                part = values[done : done + step - skipped]
                if is_as_stored:
                    self._read((number, *self._origin), skipped, part)
                else:
                    self._read_and_arrange(number, skipped, part)
                done += step - skipped
        except (OSError, ValueError, MemoryError):
            return None
        return values

    def _read_and_arrange(self, number: int, skipped: int, rows: np.ndarray) -> None:
        shape, chunks = self._row_shape, self._chunks[1:]
        found = np.empty((len(rows), *chunks), self._stored)
        if self._has_whole_rows:
            rows[...] = self._read((number, *self._origin), skipped, found)
            return
        for column in itertools.product(*map(range, grid.grid_shape(shape, chunks))):
            part = grid.block_region(column, chunks, shape)
            rows[:, *part] = self._read((number, *column), skipped, found)[:, *grid.relative(part, part)]

    def _read(self, chunk: Shape, skipped: int, rows: np.ndarray) -> np.ndarray:
        path, slot = self._paths.get(chunk) or self._path_of(chunk)
        # One descriptor is one file, whatever takes its name meanwhile. A named pipe must not hang the open.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            first, size = 0, status.st_size
            if self._sharding:
                first, size = self._index(self._sharding, path, descriptor, status)[slot].tolist()
            is_whole = size == self._chunk_bytes and first + size <= status.st_size
            if not is_whole or os.preadv(descriptor, (rows,), first + skipped * self._row_bytes) != rows.nbytes:
                raise ValueError("the chunk is absent, or not of its size")
            if self._sharding and _version(os.fstat(descriptor)) != _version(status):
                raise ValueError("the shard was rewritten in place, so its index may be another")
            return rows
        finally:
            os.close(descriptor)

    def _path_of(self, chunk: Shape) -> tuple[str, int]:
        if len(self._paths) >= _KEPT_PATHS:
            self._paths.clear()
        key, slot = self._locate(chunk)
        found = self._paths[chunk] = f"{self._folder}/{key}", slot
        return found

    def _index(self, sharding: ShardFormat, path: str, descriptor: int, status: os.stat_result) -> np.ndarray:
        if (index := CACHE.get(entry := (self._token, path, _version(status)))) is None:
            size = sharding.index_size
            index = sharding.read_index(
                os.pread(descriptor, size, 0 if sharding.index_first else status.st_size - size)
            )
            CACHE.keep(entry, index)
        return index


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_mtime_ns, status.st_size
