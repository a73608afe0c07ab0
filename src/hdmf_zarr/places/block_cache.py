"""A slow file behind a cache of blocks, for libraries that read in many small steps."""

import io
import os
from typing import Any

from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.file import File
from hdmf_zarr.runtime.gc_pause import gc_paused
from hdmf_zarr.runtime.lru import Lru

BLOCK_BYTES = 1 << 18
CACHE_BYTES = 1 << 26
_MAX_BLOCKS_AHEAD = 16


class BlockCache(File):
    """``read_through`` fills the cache. ``read`` only draws on it, so that bulk data does not push metadata out."""

    def __init__(self, file: File) -> None:
        self._file, self.location, self.size, self.etag = file, file.location, file.size, file.etag
        self.gap, self.concurrency, self.stamp = file.gap, file.concurrency, file.stamp
        self._blocks: Lru[bytes] = Lru(CACHE_BYTES // BLOCK_BYTES)

    def __reduce__(self) -> Any:
        return BlockCache, (self._file,)

    def read(self, offset: int, size: int) -> Buffer:
        data = self._cached(offset, size)
        return self._file.read(offset, size) if data is None else data

    def close(self) -> None:
        self._file.close()

    def read_through(self, offset: int, size: int) -> Buffer:
        if (data := self._cached(offset, size)) is not None:
            return data
        with gc_paused():
            return self._file.read(offset, size) if size > _MAX_BLOCKS_AHEAD * BLOCK_BYTES else self._fill(offset, size)

    def _fill(self, offset: int, size: int) -> Buffer:
        first, stop = offset // BLOCK_BYTES, -(-(offset + size) // BLOCK_BYTES)
        # The longer the run of blocks that were needed just before this one, the further it is likely to go on.
        run = next((n for n in range(_MAX_BLOCKS_AHEAD) if first - n - 1 not in self._blocks), _MAX_BLOCKS_AHEAD)
        while stop < first + run and stop not in self._blocks:
            stop += 1
        start = first * BLOCK_BYTES
        found = self._file.read(start, min(stop * BLOCK_BYTES, self.size) - start)
        for at in range(0, len(found), BLOCK_BYTES):
            self._blocks.put(first + at // BLOCK_BYTES, bytes(found[at : at + BLOCK_BYTES]))
        return memoryview(found)[offset - start :][:size]

    def _cached(self, offset: int, size: int) -> Buffer | None:
        parts = []
        for number in range(offset // BLOCK_BYTES, -(-(offset + size) // BLOCK_BYTES)):
            if (block := self._blocks.get(number)) is None:
                return None
            base = number * BLOCK_BYTES
            parts.append(memoryview(block)[max(0, offset - base) : offset + size - base])
        data = b"".join(parts)
        return data if len(data) == size else None


class BlockReader(io.RawIOBase):
    """A ``BlockCache`` as a Python file."""

    def __init__(self, cache: BlockCache) -> None:
        self._cache, self._position = cache, 0

    def __repr__(self) -> str:
        return str(self._cache.location)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._cache.size)[whence]) < 0:
            raise OSError(f"cannot seek to before the start of {self._cache.location}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), self._cache.size - self._position))
        if size:
            memoryview(buffer).cast("B")[:size] = self._cache.read_through(self._position, size)
        self._position += size
        return size
