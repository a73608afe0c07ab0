"""The cache of the readers that were given no limit: how large it is, and that a process has only one."""

import os
import sys
import weakref
from dataclasses import dataclass
from typing import Any

from hdmf_zarr.chunks.cache import ChunkCache
from hdmf_zarr.runtime.memory import usable_memory

# The main process and the workers of each loader take this much, and the rest is the model's.
_PART_OF_MEMORY = 8
# Each launcher's count of the processes that it has started on this machine.
_RANK_COUNTS = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE")


@dataclass
class SampleCache:
    """Room for decoded chunks. Each engine fills it in its own form."""

    chunks: ChunkCache
    #: A TensorStore context that has a pool of the same size, once one has been asked for.
    context: Any = None


_shared: "weakref.WeakValueDictionary[int, SampleCache]" = weakref.WeakValueDictionary()


def cache_of(limit: int | None) -> SampleCache:
    """A reader's own, or for ``None`` the one that lasts while any reader of this process uses it."""
    if limit is not None:
        return SampleCache(ChunkCache(limit))
    return _shared.setdefault(os.getpid(), SampleCache(ChunkCache(default_bytes())))


def default_bytes() -> int:
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    counts = (os.environ.get(name, "") for name in _RANK_COUNTS)
    ranks = max([1, *(int(count) for count in counts if count.isdecimal())])
    return usable_memory() // (_PART_OF_MEMORY * ranks * (worker.num_workers if worker else 1))
