"""Reading a sample's arrays with this package's own codecs, on threads."""

import itertools
import time
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from functools import partial
from typing import Any

import numpy as np

from hdmf_zarr.chunks.selection import Piece, Selection
from hdmf_zarr.chunks.source import batch_size
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import Pending, Workers, usable_cores
from hdmf_zarr.samples.default_cache import cache_of
from hdmf_zarr.samples.group import Field

_JOB_BYTES = MIB
# Handing a smaller job to a thread takes longer than doing it.
_THREADED_JOB_BYTES = 1 << 15
# A small read from memory takes a tenth of this. After some in a row that take longer, the next ones go to threads.
_SLOW_READ_SECONDS, _SLOW_SAMPLES, _SAMPLES_HANDED_OVER = 3e-4, 3, 64


@dataclass(frozen=True)
class Limits:
    #: ``None`` is the default cache, whose size each process finds for itself.
    cache_bytes: int | None
    copy_concurrency: int
    io_concurrency: int
    samples: int
    open_samples: int = 256

    @property
    def decoding_threads(self) -> int:
        """More threads than cores only take turns, and that costs a fifth of the speed."""
        return min(self.copy_concurrency, usable_cores())


@dataclass
class OpenField:
    field: Field
    #: The type in which it is handed out.
    dtype: np.dtype
    #: Stands for it in the cache, for as long as it is open, where its chunks have no versions.
    token: int = dataclass_field(default_factory=itertools.count().__next__)
    #: TensorStore's handle, once it has been asked for one.
    handle: Any = None


#: A field, and the rows to read of it. ``None`` is all of them.
Read = tuple[OpenField, slice | None]


class _Disk:
    """Whether small reads have lately come from memory, or have had to wait and so are better made at once."""

    def __init__(self) -> None:
        self._slow = self._to_hand_over = 0

    def is_quick(self) -> bool:
        self._to_hand_over = (left := self._to_hand_over) and left - 1
        return not left

    def note(self, seconds_a_read: float) -> None:
        self._slow = self._slow + 1 if seconds_a_read > _SLOW_READ_SECONDS else 0
        if self._slow >= _SLOW_SAMPLES:
            self._slow, self._to_hand_over = 0, _SAMPLES_HANDED_OVER


class DirectEngine:
    def __init__(self, place: Place, limits: Limits) -> None:
        self._limits, self._is_remote = limits, place.traits.is_remote
        self._cache = cache_of(limits.cache_bytes)
        # Only a disk can tell whether a chunk that was cached before its sample was last opened still holds.
        self._chunks_come_again = place.traits.is_local or limits.samples <= 2 * limits.open_samples
        requests = min(limits.io_concurrency, place.traits.concurrency or limits.io_concurrency)
        # The caller works too.
        self.workers = Workers((requests if place.traits.is_remote else limits.decoding_threads) - 1)
        self._disk, self._waiting_workers = _Disk(), Workers(requests - 1)

    def start(self, reads: list[Read]) -> Pending[list[np.ndarray]]:
        """Begin all reads of a sample, which come with the largest chunks first."""
        plain = [read for read in reads if (rows := read[0].field.plain) and rows.nbytes(read[1]) < _JOB_BYTES]
        if not plain or not self._disk.is_quick():
            started = self._start_each(reads)
            return lambda: [finish() for finish in started]
        if len(plain) == len(reads):
            return partial(self._read_in_turn, plain)
        tokens = [opened.token for opened, _ in plain]
        others = [read for read in reads if read[0].token not in tokens]
        pending = self._start_each(others)

        def finish() -> list[np.ndarray]:
            found = dict(zip(tokens, self._read_in_turn(plain), strict=True))
            found |= {opened.token: result() for (opened, _), result in zip(others, pending, strict=True)}
            return [found[opened.token] for opened, _ in reads]

        return finish

    def _start_each(self, reads: list[Read]) -> list[Pending[np.ndarray]]:
        # The threads take jobs from the front and the caller from the back. It is awake, so it gets the longest.
        return [self._start_one(opened, rows) for opened, rows in reversed(reads)][::-1]

    def _start_one(self, opened: OpenField, rows: slice | None) -> Pending[np.ndarray]:
        if (plain := opened.field.plain) is None:
            return self._start_chunks(opened, rows)
        workers = self._waiting_workers if plain.nbytes(rows) < _JOB_BYTES else self.workers
        return workers.start(partial(self._read_plain, opened, rows))

    def _read_in_turn(self, reads: list[Read]) -> list[np.ndarray]:
        began = time.perf_counter()
        found = [self._read_plain(opened, rows) for opened, rows in reads]
        self._disk.note((time.perf_counter() - began) / len(reads))
        return found

    def _read_plain(self, opened: OpenField, rows: slice | None) -> np.ndarray:
        plain = opened.field.plain
        values = plain.read(rows, opened.dtype) if plain else None
        return self._start_chunks(opened, rows)() if values is None else values

    def _is_worth_caching(self, field: Field) -> bool:
        """A large array's chunks are pushed out before their sample comes again, and push out the small ones."""
        return self._chunks_come_again and field.nbytes * self._limits.samples <= 2 * self._cache.chunks.limit

    def _start_chunks(self, opened: OpenField, rows: slice | None) -> Pending[np.ndarray]:
        return self._start_decoding(opened, rows, is_cached=self._is_worth_caching(opened.field))

    def _start_decoding(self, opened: OpenField, rows: slice | None, *, is_cached: bool) -> Pending[np.ndarray]:
        field, source = opened.field, opened.field.source
        region = grid.whole(field.shape)
        selection = Selection.of_region(region if rows is None else (rows, *region[1:]))
        values, pieces = source.allocate(selection.shape, opened.dtype), selection.pieces(source.chunks)
        entries: dict[Shape, Hashable] = {}
        if is_cached:
            pieces = self._absent_from_cache(opened, pieces, values, entries)

        def put(batch: list[Piece]) -> None:
            chunks = source.load([piece[0] for piece in batch])
            source.place(batch, chunks, values)
            for piece, chunk in zip(batch, chunks, strict=True) if is_cached else ():
                if chunk is not None:
                    self._cache.chunks.keep(entries[piece[0]], chunk)

        jobs: list[Pending[None]] = []
        for batch in source.batches(pieces, batch_size(field.chunk_bytes, _JOB_BYTES) if field.is_sharded else 1):
            is_heavy = self._is_remote or len(batch) * field.chunk_bytes >= _THREADED_JOB_BYTES
            jobs.append(self.workers.start(partial(put, batch)) if is_heavy else partial(put, batch))

        def finish() -> np.ndarray:
            for job in reversed(jobs):
                job()
            return values

        return finish

    def _absent_from_cache(
        self, opened: OpenField, pieces: Iterable[Piece], values: np.ndarray, entries: dict[Shape, Hashable]
    ) -> Iterator[Piece]:
        """Place what is cached, and note in ``entries`` where the rest belongs. It follows the disk, even for days."""
        field, versions = opened.field, {}
        for piece in pieces:
            if (key := field.key_of(piece[0])) not in versions:
                versions[key] = field.place.version(key)
            entry = opened.token if versions[key] is None else field.identity, versions[key], piece[0]
            if (chunk := self._cache.chunks.get(entry)) is None:
                entries[piece[0]] = entry
                yield piece
            else:
                values[piece[2]] = chunk[piece[1]]
