"""A slow file behind a cache of blocks, for libraries that read in many small steps."""

import io
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.file import MAX_MERGED_BYTES, File
from hdmf_zarr.runtime.gc_pause import gc_paused
from hdmf_zarr.runtime.lru import Lru

#: An offset and a size.
Span = tuple[int, int]

#: What is held is a block, and what a read that nobody foresaw fetches is a page.
BLOCK_BYTES, PAGE_BYTES = 1 << 12, 1 << 18
CACHE_BYTES = 1 << 27
_MAX_PAGES_AHEAD = 16
#: The most that one prefetch takes in on the chance that it will be needed.
_SPARE_BYTES = 1 << 21
_WORTH_A_REQUEST_BYTES = 1 << 16


class BlockCache(File):
    """``read_through`` and ``prefetch`` fill it. ``read`` only draws on it, so bulk data does not push metadata out."""

    def __init__(self, file: File) -> None:
        self._file, self.location, self.size, self.etag = file, file.location, file.size, file.etag
        self.gap, self.concurrency, self.stamp, self.cached = file.gap, file.concurrency, file.stamp, file.cached
        self._blocks: Lru[bytes] = Lru(CACHE_BYTES // BLOCK_BYTES)

    def __reduce__(self) -> Any:
        return BlockCache, (self._file,)

    def read(self, offset: int, size: int) -> Buffer:
        data = self.held(offset, size)
        return self._file.read(offset, size) if data is None else data

    def close(self) -> None:
        self._file.close()

    def holds(self, offset: int, size: int) -> bool:
        return all(map(self._blocks.__contains__, _blocks_of(offset, size)))

    def held(self, offset: int, size: int) -> bytes | None:
        parts = []
        for number in _blocks_of(offset, size):
            if (block := self._blocks.get(number)) is None:
                return None
            parts.append(block)
        start = offset % BLOCK_BYTES
        data = b"".join(parts)[start : start + size]
        return data if len(data) == size else None

    def read_through(self, offset: int, size: int) -> Buffer:
        if (data := self.held(offset, size)) is not None:
            return data
        with gc_paused():
            return self._file.read(offset, size) if size > _MAX_PAGES_AHEAD * PAGE_BYTES else self._fill(offset, size)

    def _fill(self, offset: int, size: int) -> Buffer:
        first, stop = offset // PAGE_BYTES, -(-(offset + size) // PAGE_BYTES)
        # The longer the run of pages that were needed just before this one, the further it is likely to go on.
        run = next((n for n in range(_MAX_PAGES_AHEAD) if not self._holds_page(first - n - 1)), _MAX_PAGES_AHEAD)
        while stop < first + run and not self._holds_page(stop):
            stop += 1
        start = first * PAGE_BYTES
        found = self._file.read(start, min(stop * PAGE_BYTES, self.size) - start)
        self.keep(start, found)
        return memoryview(found)[offset - start :][:size]

    def _holds_page(self, page: int) -> bool:
        return self.holds(page * PAGE_BYTES, PAGE_BYTES)

    def keep(self, offset: int, data: Buffer) -> None:
        """``data`` starts with a block, and ends with one or with the file."""
        view = memoryview(data)
        for at in range(0, len(view), BLOCK_BYTES):
            self._blocks.put((offset + at) // BLOCK_BYTES, bytes(view[at : at + BLOCK_BYTES]))

    def prefetch(self, spans: Iterable[Span], ahead: int, limit: int) -> bool:
        """Fetch these side by side, with up to ``ahead`` bytes after each and fewer before, unless past ``limit``."""
        if sum(map(len, wanted := _runs_of(spans))) * BLOCK_BYTES > limit:
            return False
        runs = _joined([range(n, n + 1) for run in wanted for n in run if n not in self._blocks], 0)
        if len(runs) > self.concurrency:
            runs = _joined(runs, _WORTH_A_REQUEST_BYTES // BLOCK_BYTES)
        spare = min(ahead, _SPARE_BYTES // max(1, len(runs))) // BLOCK_BYTES
        runs = _joined([self._extended(run, spare) for run in runs], spare // 2)
        if sum(map(len, runs)) * BLOCK_BYTES > limit:
            return False

        def fetch(run: range) -> None:
            start = run.start * BLOCK_BYTES
            self.keep(start, self._file.read(start, min(run.stop * BLOCK_BYTES, self.size) - start))

        # Threads of its own, because the caller may be one of several that each read a file.
        with gc_paused(), ThreadPoolExecutor(self.concurrency, "hdmf-zarr") as pool:
            list(pool.map(fetch, runs) if runs[1:] else map(fetch, runs))
        return True

    def _extended(self, run: range, most: int) -> range:
        """In each direction, no further than a block that is held already."""
        before = range(run.start - 1, max(0, run.start - most // 2) - 1, -1)
        after = range(run.stop, min(run.stop + most, -(-self.size // BLOCK_BYTES)))
        start, stop = (next(filter(self._blocks.__contains__, side), side.stop) for side in (before, after))
        return range(start + 1, stop)


def _blocks_of(offset: int, size: int) -> range:
    return range(offset // BLOCK_BYTES, -(-(offset + size) // BLOCK_BYTES))


def _runs_of(spans: Iterable[Span]) -> list[range]:
    return _joined(sorted((_blocks_of(*span) for span in spans), key=lambda run: run.start), 0)


def covering(spans: Iterable[Span]) -> list[Span]:
    """As few spans of whole blocks as hold all these."""
    return [(run.start * BLOCK_BYTES, len(run) * BLOCK_BYTES) for run in _runs_of(spans)]


def _joined(runs: list[range], gap: int) -> list[range]:
    joined: list[range] = []
    for run in runs:
        if joined and run.start - joined[-1].stop <= gap and len(joined[-1]) * BLOCK_BYTES < MAX_MERGED_BYTES:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, run.stop))
        else:
            joined.append(run)
    return joined


class BlockReader(io.RawIOBase):
    """A ``BlockCache`` as a Python file."""

    def __init__(self, cache: BlockCache) -> None:
        self._cache, self._position = cache, 0
        #: A read of just this span gets no bytes, and sets it to ``None``. That shows where a library looks.
        self.decoy: Span | None = None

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
        if (self._position, size) == self.decoy:
            self.decoy = None
        elif size:
            memoryview(buffer).cast("B")[:size] = self._cache.read_through(self._position, size)
        self._position += size
        return size
