"""One bounded cache of decoded chunks for the whole process."""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable

import numpy as np

DEFAULT_BYTES = 256 << 20
_ENTRY_OVERHEAD = 400


class ChunkCache:
    """Least recently used out first. What it holds is shared, so callers copy before handing it on."""

    def __init__(self, limit: int) -> None:
        self.limit, self.nbytes = limit, 0
        self._entries: OrderedDict[Hashable, tuple[np.ndarray, int]] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Hashable) -> np.ndarray | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, values: np.ndarray) -> None:
        size = _footprint(values) + _ENTRY_OVERHEAD
        with self._lock:
            self.drop(key)
            if size <= self.limit:
                self._entries[key] = values, size
                self.nbytes += size
                self._trim()

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self.nbytes -= self._entries.pop(key, (None, 0))[1]

    def resize(self, limit: int) -> None:
        with self._lock:
            self.limit = limit
            self._trim()

    def _trim(self) -> None:
        while self.nbytes > self.limit:
            self.nbytes -= self._entries.popitem(last=False)[1][1]

    def _start_afresh(self) -> None:
        """After a fork: another thread may have held the lock, halfway through a change."""
        self._entries, self.nbytes, self._lock = OrderedDict(), 0, threading.RLock()


def _footprint(values: np.ndarray) -> int:
    if not values.dtype.hasobject:
        return values.nbytes
    if values.dtype.names:
        return sum(_footprint(values[name]) for name in values.dtype.names)
    return values.size * 64 + sum(map(len, values.ravel().tolist()))


CACHE = ChunkCache(DEFAULT_BYTES)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=CACHE._start_afresh)


def set_cache_size(nbytes: int) -> int:
    """Bound the cache of decoded chunks that all arrays share, and give the bound it had. 0 turns it off."""
    if nbytes < 0:
        raise ValueError(f"the cache size cannot be negative: {nbytes}")
    before = CACHE.limit
    CACHE.resize(nbytes)
    return before
