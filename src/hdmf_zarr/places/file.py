"""A single file, read by ranges, with neighbouring ranges fetched together."""

import itertools
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from hdmf_zarr.errors import SourceError, StoreChangedError
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.cached import CachedVersion
from hdmf_zarr.runtime.threads import parallel_map

LOCAL_GAP_BYTES = 1 << 14
REMOTE_GAP_BYTES = 1 << 19
REMOTE_CONCURRENCY = 32
MAX_MERGED_BYTES = 1 << 23


def read_ranges(
    read: Callable[[int, int], Buffer], offsets: np.ndarray, sizes: np.ndarray, *, gap: int, jobs: int = 1
) -> list[Buffer]:
    """One buffer per range, through as few calls of ``read(offset, size)`` as small gaps allow."""
    if len(offsets) <= 1:
        return [read(int(offset), int(size)) for offset, size in zip(offsets, sizes, strict=True)]
    order = np.argsort(offsets, kind="stable")
    starts = offsets[order].astype(np.int64)
    stops = starts + sizes[order].astype(np.int64)
    reach = np.maximum.accumulate(stops)
    is_apart = (starts[1:] - reach[:-1] > gap) | (np.diff((starts - starts[0]) // MAX_MERGED_BYTES) > 0)
    edges = [0, *(np.flatnonzero(is_apart) + 1).tolist(), len(order)]

    def read_run(run: tuple[int, int]) -> list[Buffer]:
        first, base = run[0], int(starts[run[0]])
        view = memoryview(read(base, int(reach[run[1] - 1]) - base))
        spans = zip((starts[first : run[1]] - base).tolist(), (stops[first : run[1]] - base).tolist(), strict=True)
        return [view[start:stop] for start, stop in spans]

    in_order = [data for run in parallel_map(read_run, list(itertools.pairwise(edges)), jobs) for data in run]
    return [in_order[position] for position in np.argsort(order).tolist()]


class File(ABC):
    """A file that is read by ranges. Safe from threads, and picklable."""

    location: str
    #: The file's length. Not every source of chunks has one.
    size = 0
    #: What a service says of this version of the file.
    etag: str | None = None
    #: When a service says that it last changed, in seconds.
    modified: float | None = None
    #: Differs between two versions of the file.
    stamp: Hashable = None
    #: What the system said of a local file when it was opened.
    status: os.stat_result | None = None
    gap = LOCAL_GAP_BYTES
    concurrency = 1
    #: What a disk cache holds of this version of the file. A file that wraps another passes it on.
    cached: CachedVersion | None = None

    @abstractmethod
    def read(self, offset: int, size: int) -> Buffer:
        """Exactly ``size`` bytes, or an error."""

    def _truncated(self, end: int) -> SourceError:
        return SourceError(f"{self.location} is truncated: it ends before byte {end}")

    def read_ranges(self, offsets: np.ndarray, sizes: np.ndarray) -> list[Buffer]:
        return read_ranges(self.read, offsets, sizes, gap=self.gap, jobs=self.concurrency)

    def recall(self, name: str) -> bytes | None:
        """What any process has learnt of this version of the file, and has left in its cache under that name."""
        return self.cached.recall(name) if self.cached else None

    def remember(self, name: str, data: Buffer) -> None:
        """Without a cache this does nothing. The bytes are data to be parsed, never a pickle."""
        if self.cached:
            self.cached.remember(name, data)

    def close(self) -> None:  # noqa: B027
        """Let go of the file, so that it can be moved or deleted. Reading still works while it is there."""


class LocalFile(File):
    status: os.stat_result

    def __init__(self, location: str, expected: tuple[int, int] | None = None) -> None:
        self.location = location
        self._held: _Descriptor | None = _Descriptor(location, expected)
        self.status, self.size, self.stamp = self._held.status, self._held.status.st_size, self._held.stamp

    def __reduce__(self) -> Any:
        return LocalFile, (self.location, self.stamp)

    def close(self) -> None:
        self._held = None

    def read(self, offset: int, size: int) -> Buffer:
        opened = self._held or _Descriptor(self.location, self.stamp)
        data = opened.read(offset, size)
        while len(data) < size:
            if not (more := opened.read(offset + len(data), size - len(data))):
                raise self._truncated(offset + size)
            data += more
        return data


class _Descriptor:
    """It closes when the last thread lets go of it, so its number is never that of another file during a read."""

    def __init__(self, location: str, expected: Hashable) -> None:
        try:
            self._number = os.open(location, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        except FileNotFoundError:
            if expected is None:
                raise
            raise StoreChangedError(f"{location} has gone since it was opened") from None
        weakref.finalize(self, os.close, self._number).atexit = False
        self._seek_lock = threading.Lock()
        self.status = os.fstat(self._number)
        self.stamp = self.status.st_size, self.status.st_mtime_ns
        if expected not in (None, self.stamp):
            raise StoreChangedError(f"{location} has changed since it was opened")

    def read(self, offset: int, size: int) -> bytes:
        if hasattr(os, "pread"):
            return os.pread(self._number, size, offset)
        with self._seek_lock:
            os.lseek(self._number, offset, os.SEEK_SET)
            return os.read(self._number, size)
