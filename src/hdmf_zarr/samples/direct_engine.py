"""Reading a sample's arrays with this package's own codecs, on threads."""

import itertools
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from functools import partial
from typing import Any

import numpy as np

from hdmf_zarr.chunks.cache import ChunkCache
from hdmf_zarr.chunks.selection import Piece, Selection
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import usable_cores
from hdmf_zarr.samples.fields import Field
from hdmf_zarr.samples.workers import Pending, Workers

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


def allocate(field: Field, shape: Shape, dtype: np.dtype) -> np.ndarray:
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError):
        raise MemoryError(f"{shape} values of /{field.name} in {field.place.location} do not fit in memory") from None


class DirectEngine:
    def __init__(self, place: Place, limits: Limits) -> None:
        self._limits, self._is_remote = limits, place.is_remote
        self._cache = ChunkCache(limits.cache_bytes)
        requests = min(limits.io_concurrency, place.concurrency or limits.io_concurrency)
        # The caller works too.
        self.workers = Workers((requests if place.is_remote else limits.decoding_threads) - 1)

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
        field, metadata = opened.field, opened.field.metadata
        region = grid.whole(metadata.shape)
        selection = Selection.of_region(region if rows is None else (rows, *region[1:]))
        values = allocate(field, selection.shape, opened.dtype)
        by_object: dict[Shape, list[Piece]] = {}
        for piece in selection.pieces(metadata.chunks):
            by_object.setdefault(metadata.locate(piece[0])[0], []).append(piece)
        step, jobs = max(1, _JOB_BYTES // field.chunk_bytes), []
        for coords, pieces in by_object.items():
            for first in range(0, len(pieces), step):
                batch = pieces[first : first + step]
                job = partial(self._put, opened, coords, batch, values)
                is_heavy = self._is_remote or len(batch) * field.chunk_bytes >= _THREADED_JOB_BYTES
                jobs.append(self.workers.start(job) if is_heavy else job)
        return values, jobs

    def _put(self, opened: OpenField, coords: Shape, pieces: list[Piece], values: np.ndarray) -> None:
        chunks = [piece[0] for piece in pieces]
        is_cached = self._limits.is_worth_caching(opened.field)
        loaded = self._through_cache(opened, coords, chunks) if is_cached else opened.field.load(chunks)
        for (_, inner, outer), chunk in zip(pieces, loaded, strict=True):
            values[outer] = opened.field.metadata.fill if chunk is None else chunk[inner]

    def _through_cache(self, opened: OpenField, coords: Shape, chunks: list[Shape]) -> list[np.ndarray | None]:
        field = opened.field
        version = field.place.version(field.key(coords))
        found = {chunk: self._cache.get((opened.token, version, chunk)) for chunk in chunks}
        if absent := [chunk for chunk, values in found.items() if values is None]:
            for chunk, values in zip(absent, field.load(absent), strict=True):
                found[chunk] = values
                if values is not None:
                    self._cache.put((opened.token, version, chunk), values)
        return list(found.values())
