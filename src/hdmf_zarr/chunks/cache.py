"""One bounded cache of decoded chunks for the whole process."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from hdmf_zarr.runtime.lru import Lru

DEFAULT_BYTES = 256 << 20
_ENTRY_OVERHEAD = 400


class ChunkCache(Lru[np.ndarray]):
    """Bounded in bytes. What it holds is shared, so callers copy before handing it on."""

    def keep(self, key: Hashable, values: np.ndarray) -> None:
        self.put(key, values.copy() if _is_borrowed(values) else values, _footprint(values) + _ENTRY_OVERHEAD)


def _is_borrowed(values: np.ndarray) -> bool:
    """An uncompressed chunk is a view of all that was fetched with it, and would keep that in memory too."""
    owner: Any = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, memoryview) and memoryview(owner.obj).nbytes > values.nbytes + _ENTRY_OVERHEAD


def _footprint(values: np.ndarray) -> int:
    if not values.dtype.hasobject:
        return values.nbytes
    if values.dtype.names:
        return sum(_footprint(values[name]) for name in values.dtype.names)
    return values.size * 64 + sum(map(len, values.ravel().tolist()))


CACHE = ChunkCache(DEFAULT_BYTES)


def set_cache_size(nbytes: int) -> int:
    """Bound the cache of decoded chunks that all arrays share, and give the bound it had. 0 turns it off."""
    if nbytes < 0:
        raise ValueError(f"the cache size cannot be negative: {nbytes}")
    before = CACHE.limit
    CACHE.resize(nbytes)
    return before
