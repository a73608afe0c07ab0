"""Reading a sample's arrays with this package's own codecs, on threads."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from functools import partial
from typing import Any

import numpy as np

from hdmf_zarr.chunks.cache import ChunkCache
from hdmf_zarr.chunks.selection import Piece, Selection
from hdmf_zarr.chunks.source import batch_size
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import Pending, Workers, usable_cores
from hdmf_zarr.samples.group import Field

_JOB_BYTES = MIB
# Handing a smaller job to a thread takes longer than doing it.
_THREADED_JOB_BYTES = 1 << 15


@dataclass(frozen=True)
class Limits:
    cache_bytes: int
    copy_concurrency: int
    io_concurrency: int
    samples: int

    @property
    def decoding_threads(self) -> int:
        """More threads than cores only take turns, and that costs a fifth of the speed."""
        return min(self.copy_concurrency, usable_cores())

    def is_worth_caching(self, field: Field) -> bool:
        """A large array's chunks are pushed out before their sample comes again, and push out the small ones."""
        return field.nbytes * self.samples <= 2 * self.cache_bytes


@dataclass
class OpenField:
    field: Field
    #: The type in which it is handed out.
    dtype: np.dtype
    #: Tells its chunks in the cache from those of other fields, and from its own before it was replaced.
    token: int = dataclass_field(default_factory=itertools.count().__next__)
    #: TensorStore's handle, once it has been asked for one.
    handle: Any = None


#: A field, and the rows to read of it. ``None`` is all of them.
Read = tuple[OpenField, slice | None]


class DirectEngine:
    def __init__(self, place: Place, limits: Limits) -> None:
        self._limits, self._is_remote = limits, place.traits.is_remote
        self._cache = ChunkCache(limits.cache_bytes)
        requests = min(limits.io_concurrency, place.traits.concurrency or limits.io_concurrency)
        # The caller works too.
        self.workers = Workers((requests if place.traits.is_remote else limits.decoding_threads) - 1)

    def start(self, reads: list[Read]) -> Pending[list[np.ndarray]]:
        """Begin all reads of a sample, which come with the largest chunks first."""
        # The threads take jobs from the front and the caller from the back. It is awake, so it gets the longest.
        started = [self._start_jobs(opened, rows) for opened, rows in reversed(reads)][::-1]

        def finish() -> list[np.ndarray]:
            for _, jobs in started:
                for job in reversed(jobs):
                    job()
            return [values for values, _ in started]

        return finish

    def _start_jobs(self, opened: OpenField, rows: slice | None) -> tuple[np.ndarray, list[Pending[None]]]:
        field, source = opened.field, opened.field.source
        region = grid.whole(field.shape)
        selection = Selection.of_region(region if rows is None else (rows, *region[1:]))
        values, jobs = source.allocate(selection.shape, opened.dtype), []
        size = batch_size(field.chunk_bytes, _JOB_BYTES) if field.is_sharded else 1
        for batch in source.batches(selection.pieces(source.chunks), size):
            job = partial(self._put, opened, batch, values)
            is_heavy = self._is_remote or len(batch) * field.chunk_bytes >= _THREADED_JOB_BYTES
            jobs.append(self.workers.start(job) if is_heavy else job)
        return values, jobs

    def _put(self, opened: OpenField, pieces: list[Piece], values: np.ndarray) -> None:
        source, chunks = opened.field.source, [piece[0] for piece in pieces]
        is_cached = self._limits.is_worth_caching(opened.field)
        source.place(pieces, self._through_cache(opened, chunks) if is_cached else source.load(chunks), values)

    def _through_cache(self, opened: OpenField, chunks: list[Shape]) -> Iterable[np.ndarray | None]:
        """A reader has its own cache, which follows the disk, because it may run for days."""
        field = opened.field
        version = field.place.version(field.key_of(chunks[0]))
        found = {chunk: self._cache.get((opened.token, version, chunk)) for chunk in chunks}
        if absent := [chunk for chunk, values in found.items() if values is None]:
            for chunk, values in zip(absent, field.source.load(absent), strict=True):
                found[chunk] = values
                if values is not None:
                    self._cache.keep((opened.token, version, chunk), values)
        return found.values()
