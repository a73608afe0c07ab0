"""Reading all the selections of a batch at once, so that each chunk is loaded once."""

import math
import threading
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from hdmf_zarr.chunks.selection import Piece, Selection
from hdmf_zarr.chunks.source import ChunkedSource, batch_size
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.places.cached import name_for
from hdmf_zarr.places.disk_cache import DiskCache
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.runtime.threads import Workers

#: Remote chunks that are smaller go together with their neighbours.
_REQUEST_BYTES = 1 << 16

#: By chunk, the arrays that want a piece of it.
_Wants = dict[Shape, list[tuple[Piece, np.ndarray]]]


class Fetcher:
    """Of one process. Its threads, and processes that share a disk cache, wait for a chunk that another is fetching."""

    def __init__(self, jobs: int, disk: DiskCache | None) -> None:
        self.workers, self._disk = Workers(jobs - 1), disk
        self._turns: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def turn(self, name: Hashable) -> Any:
        """A lock that all threads get for this name."""
        return self._turns.setdefault(name, threading.Lock())

    def run(self, jobs: Sequence[Any]) -> list[Any]:
        """All at once. This thread joins in from the end."""
        pending = [*map(self.workers.start, jobs[:-1]), *jobs[-1:]]
        return [result() for result in pending[::-1]][::-1]

    def read(self, requests: Sequence[tuple[ChunkedSource, Selection]]) -> list[np.ndarray]:
        found = []
        wanted: dict[int, tuple[ChunkedSource, _Wants]] = {}
        for source, selection in requests:
            found.append(values := source.allocate(selection.buffer_shape, source.dtype))
            for piece in selection.pieces(source.chunks):
                if (chunk := source.cached(piece[0])) is None:
                    wanted.setdefault(id(source), (source, {}))[1].setdefault(piece[0], []).append((piece, values))
                else:
                    values[piece[2]] = chunk[piece[1]]
        objects = [
            partial(source.open_object, owner)
            for source, wants in wanted.values()
            if is_url(source.location or "")
            for owner, count in Counter(map(source.object_of, wants)).items()
            if owner is not None and count > 1
        ]
        self.run(objects)
        self.run([job for source, wants in wanted.values() for job in self._jobs(source, wants)])
        return found

    def _jobs(self, source: ChunkedSource, wants: _Wants) -> Iterator[Any]:
        if is_url(source.location or ""):
            for chunks in _fixed_runs(source, wants) if self._disk else _wanted_runs(source, wants):
                yield partial(self._load_in_turn, source, chunks, wants, (str(source.location), source.path, chunks[0]))
        else:
            for batch in source.batches((wants[chunk][0][0] for chunk in sorted(wants)), source.batch_size):
                yield partial(self._load, source, [piece[0] for piece in batch], wants)

    def _load_in_turn(self, source: ChunkedSource, chunks: list[Shape], wants: _Wants, run: Hashable) -> None:
        with ExitStack() as turns:
            turns.enter_context(self.turn(run))
            if self._disk:
                turns.enter_context(self._disk.turn(name_for(run)))
            self._load(source, chunks, wants)

    def _load(self, source: ChunkedSource, chunks: list[Shape], wants: _Wants) -> None:
        loaded = {chunk: source.cached(chunk) for chunk in chunks}
        if any(loaded[chunk] is None for chunk in chunks if chunk in wants):
            absent = [chunk for chunk in chunks if loaded[chunk] is None]
            for chunk, values in zip(absent, source.load_only(absent), strict=True):
                loaded[chunk] = values
                if values is not None:
                    source.remember(chunk, values)
        for chunk, values in loaded.items():
            for piece, target in wants.get(chunk, ()):
                source.place([piece], [values], target)


def _wanted_runs(source: ChunkedSource, wants: _Wants) -> list[list[Shape]]:
    """Chunks that follow each other in one object, so that a request brings nothing else."""
    counts, last = grid.grid_shape(source.shape, source.chunks), None
    runs: list[list[Shape]] = []
    for chunk in sorted(wants):
        number, owner = int(np.ravel_multi_index(chunk, counts)), source.object_of(chunk)
        if last != (number - 1, owner) or len(runs[-1]) >= source.batch_size:
            runs.append([])
        runs[-1].append(chunk)
        last = number, owner
    return runs


def _fixed_runs(source: ChunkedSource, wants: _Wants) -> Iterator[list[Shape]]:
    """They are the same in every batch and process, so that the ranges in a disk cache never overlap."""
    counts = grid.grid_shape(source.shape, source.chunks)
    length = batch_size(source.chunk_bytes, _REQUEST_BYTES, source.batch_size)
    firsts = ((int(np.ravel_multi_index(at, counts)) // length * length, source.object_of(at)) for at in sorted(wants))
    for first, owner in dict.fromkeys(firsts):
        run = grid.unflatten(np.arange(first, min(first + length, math.prod(counts))), counts)
        yield [chunk for chunk in map(tuple, run.tolist()) if source.object_of(chunk) == owner]
