"""The one read path: a selection is divided into chunks, which come from the cache or are loaded in batches."""

import copy
import itertools
import math
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from hdmf_zarr.chunks.cache import CACHE
from hdmf_zarr.chunks.selection import Piece, RowRuns, Selection, joined_runs, rows_of
from hdmf_zarr.model import grid
from hdmf_zarr.model.dtypes import Kind, holds
from hdmf_zarr.model.grid import MIB, SMALL_CHUNK_BYTES, Region, Shape
from hdmf_zarr.model.nodes import ArrayNode, ArraySource
from hdmf_zarr.places.file import LOCAL_GAP_BYTES, REMOTE_CONCURRENCY
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.runtime.threads import MAX_DEFAULT_JOBS, parallel_map, run_parallel

#: Small enough to share out among threads, and large enough to be worth a request.
BATCH_BYTES = 2 * MIB
BATCH_CHUNKS = 4096
_THREADED_READ_BYTES = MIB
#: Dividing a read of this size into batches would take longer than copying it.
_FEW_BYTES = MIB // 4
# A region of more chunks than this gains nothing from the cache, if they are small or it is large.
_FEW_CHUNKS = 16
# Not a power of two, whose columns would all fall on the same lines of the cache.
_TILE_ROWS, _MIN_TILE_COLUMNS = 1000, 16
_SWEEP_BYTES = 32 * MIB
_MAX_RAW_CHUNK_BYTES = 64 * MIB
_REMOTE_ROW_GAP_BYTES = MIB // 4
_STRIP_BYTES, _MAX_AHEAD_BYTES = MIB // 16, 4 * MIB
#: Up to this size, a part of a chunk or of a row takes as long to fetch as all of it.
WHOLE_CHUNK_BYTES = MIB // 4


class ChunkedSource(ArraySource):
    """An array of any format that gives selections. A format supplies ``load``, and all else is done here.

    Threads share it. What it hands out is the caller's own, and never a view of the cache.
    """

    path: str
    shape: Shape
    dtype: np.dtype
    chunks: Shape
    #: What a chunk that was never written holds, as an array without axes.
    fill: np.ndarray
    #: How many batches are worth loading at once. ``None`` goes by the cores.
    concurrency: int | None = None
    #: How many chunks of one object are loaded together.
    batch_size = 1
    #: ``read`` has a quicker way of its own through a large region.
    sweeps = False
    #: ``read`` fetches only the rows that it is asked for, and not the large chunks that they lie in.
    reads_parts = False
    #: Known to hold no ragged rows, which a loop over rows should not ask again and again.
    _flat_dtype: np.dtype | None = None

    def __init__(self) -> None:
        self.forget_chunks()

    @abstractmethod
    def load(self, chunks: list[Shape]) -> Sequence[np.ndarray | None]:
        """Decode chunks of one object. ``None`` was never written. One at the array's edge may be cut or padded."""

    def load_only(self, chunks: list[Shape]) -> Sequence[np.ndarray | None]:
        """The same without reading ahead, for a caller who is fetching the next ones too."""
        return self.load(chunks)

    def open_object(self, owner: Any) -> None:
        """Fetch what all loads from one object need, so that those made side by side do not each fetch it."""

    def object_of(self, chunk: Shape) -> Hashable:
        """The same for chunks that can be fetched together."""
        return None

    def item(self, row: int) -> Any:
        """One element of a 1-d array. Loops over tables come here, so it is kept short."""
        number, offset = divmod(row, self.chunks[0])
        chunk = self.cached((number,))
        if chunk is None:
            chunk = self._load([(number,)], keep=True)[0]
        if chunk is None:
            return self.fill.copy()[()]
        if chunk.dtype.names or type(value := chunk[offset]) is np.ndarray:
            return self._unshared(chunk[offset : offset + 1].copy())[0]
        return value

    def _unshared(self, values: np.ndarray) -> np.ndarray:
        """A copy of a chunk's ragged rows would still be the same arrays."""
        if not values.dtype.hasobject or (dtype := self.dtype) is self._flat_dtype:
            return values
        if holds(dtype, Kind.RAGGED):
            return copy.deepcopy(values)
        self._flat_dtype = dtype
        return values

    def select(self, selection: Selection) -> np.ndarray:
        """For a user, who is likely to come back for the neighbouring values."""
        size = grid.nbytes(selection.shape, self.dtype)
        if size <= _FEW_BYTES and (found := selection.within_chunk(self.chunks)):
            if (chunk := self.cached(found[0])) is None:
                chunk = self._load([found[0]], keep=True)[0]
            values = np.empty(selection.buffer_shape, self.dtype)
            values[...] = self.fill if chunk is None else chunk[found[1]]
            return self._unshared(values).reshape(selection.shape)
        may_sweep = self.sweeps and (self.chunk_bytes < SMALL_CHUNK_BYTES or size >= _SWEEP_BYTES)
        region = selection.as_region() if may_sweep else None
        if region and math.prod(grid.region_shape(grid.covering(region, self.chunks))) > _FEW_CHUNKS:
            return self._sweep(region).reshape(selection.shape)
        return self.gather(selection, keep=True, is_threaded=max(size, self.chunk_bytes) >= _THREADED_READ_BYTES)

    def read(self, region: Region) -> np.ndarray:
        """For a job, which has threads of its own and reads each chunk once."""
        return self.gather(Selection.of_region(region), keep=False)

    def rows(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Ascending runs of whole rows, end to end, for a query, which does not come back for them."""
        starts, stops = joined_runs(starts, stops)
        if self.reads_parts:
            return self._read_runs(starts, stops)
        selection = RowRuns(starts, stops, self.shape)
        is_large = grid.nbytes(selection.shape, self.dtype) >= _THREADED_READ_BYTES
        return self.gather(selection, keep=False, is_threaded=is_large)

    def _read_runs(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Each run is one read, with its near neighbours."""
        others, ends = grid.whole(self.shape[1:]), np.r_[0, np.cumsum(stops - starts)]
        values = self.allocate((int(ends[-1]), *self.shape[1:]), self.dtype)
        if not values.size:
            return values
        gap, jobs = (_REMOTE_ROW_GAP_BYTES, REMOTE_CONCURRENCY) if is_url(self.location or "") else (LOCAL_GAP_BYTES, 1)

        def read(span: tuple[int, int]) -> None:
            found = self.read((slice(*span), *others))
            low, high = np.searchsorted(starts, span).tolist()
            inner = rows_of(starts[low:high] - span[0], stops[low:high] - span[0]) if high - low > 1 else ...
            values[ends[low] : ends[high]] = found[inner]

        spans = np.c_[joined_runs(starts, stops, gap // grid.nbytes(self.shape[1:], self.dtype))]
        run_parallel(read, spans.tolist(), jobs)
        return values

    def gather(self, selection: Selection, *, keep: bool, is_threaded: bool = False) -> np.ndarray:
        values = self.allocate(selection.buffer_shape, self.dtype)
        # A large read would only push out chunks that are more likely to be read again.
        keep = keep and grid.nbytes(selection.shape, self.dtype) <= CACHE.limit // 4

        def place(batch: list[Piece]) -> None:
            self.place(batch, self._load([piece[0] for piece in batch], keep=keep), values)

        def absent_from_memory() -> Iterator[Piece]:
            for piece in selection.pieces(self.chunks):
                if (chunk := self.cached(piece[0])) is None:
                    yield piece
                else:
                    _put(values, piece[2], chunk[piece[1]])

        batches = self.batches(absent_from_memory(), self.batch_size)
        if first := list(itertools.islice(batches, 2)):
            run_parallel(place, itertools.chain(first, batches), self._jobs(is_threaded) if first[1:] else 1)
        return self._unshared(values).reshape(selection.shape)

    # The steps of a read, which the sample readers put on threads of their own

    @property
    def chunk_bytes(self) -> int:
        return grid.nbytes(self.chunks, self.dtype)

    def allocate(self, shape: Shape, dtype: np.dtype) -> np.ndarray:
        try:
            return np.empty(shape, dtype)
        except (MemoryError, ValueError):
            raise MemoryError(f"{shape} values of {self.path} in {self.location} do not fit in memory") from None

    def batches(self, pieces: Iterable[Piece], size: int) -> Iterator[list[Piece]]:
        """Pieces in groups of at most ``size`` that are worth one trip to one object."""
        waiting: dict[Hashable, list[Piece]] = {}
        for piece in pieces:
            owner = self.object_of(piece[0]) if size > 1 else None
            waiting.setdefault(owner, []).append(piece)
            if len(waiting[owner]) >= size:
                yield waiting.pop(owner)
            elif len(waiting) > BATCH_CHUNKS:
                yield waiting.pop(next(iter(waiting)))
        yield from waiting.values()

    def place(self, pieces: list[Piece], chunks: Iterable[np.ndarray | None], values: np.ndarray) -> None:
        for (_, inner, outer), chunk in zip(pieces, chunks, strict=True):
            _put(values, outer, self.fill if chunk is None else chunk[inner])

    def _jobs(self, is_threaded: bool) -> int | None:
        is_heavy = is_threaded and self.chunk_bytes >= SMALL_CHUNK_BYTES and not self.dtype.hasobject
        return self.concurrency or (None if is_heavy else 1)

    def _sweep(self, region: Region) -> np.ndarray:
        values = self.allocate(grid.region_shape(region), self.dtype)
        # Blocks start at the region's first chunk, so a region that fits in one is not cut in two.
        first = tuple(
            slice(axis.start - axis.start % n, axis.stop) for axis, n in zip(region, self.chunks, strict=True)
        )
        extent = grid.region_shape(first)

        def read(block: Region) -> None:
            part = grid.overlap(grid.placed(block, first), region)
            values[grid.relative(part, region)] = self.read(part)

        jobs = MAX_DEFAULT_JOBS if is_url(self.location or "") else self._jobs(True)
        run_parallel(read, list(grid.blocks(extent, grid.scan_shape(extent, self.dtype, self.chunks))), jobs)
        return values

    # The cache

    def cached(self, chunk: Shape) -> np.ndarray | None:
        return CACHE.get((self._token, chunk))

    def remember(self, chunk: Shape, values: np.ndarray) -> None:
        CACHE.keep((self._token, chunk), values)

    def forget_chunks(self, chunks: Iterable[Shape] | None = None) -> None:
        if chunks is None:
            # Tells this array's chunks from all others, also from those of its own pickled copy.
            self._token = object()
        for chunk in chunks or ():
            CACHE.drop((self._token, chunk))

    def _load(self, chunks: list[Shape], *, keep: bool) -> Sequence[np.ndarray | None]:
        token = self._token  # another thread may move the array to a new revision meanwhile
        loaded = self.load(chunks)
        for chunk, values in zip(chunks, loaded, strict=True) if keep else ():
            if values is not None:
                CACHE.keep((token, chunk), values)
        return loaded


def _put(values: np.ndarray, where: Any, part: Any) -> None:
    """NumPy turns a large transposed chunk at a fraction of the speed that it has on tiles that fit in the cache."""
    is_turned = getattr(part, "ndim", 0) == 2 and part.strides[0] < part.strides[1] and len(part) > _TILE_ROWS
    is_turned = is_turned and part.shape[1] >= _MIN_TILE_COLUMNS
    if not is_turned or not isinstance(where, tuple) or list(map(type, where)) != [slice, slice]:
        values[where] = part
        return
    target = values[where]
    for row in range(0, len(part), _TILE_ROWS):
        rows = slice(row, row + _TILE_ROWS)
        target[rows] = np.ascontiguousarray(part[rows].copy("F"))


def batch_size(chunk_bytes: int, nbytes: int = BATCH_BYTES, most: int = BATCH_CHUNKS) -> int:
    return min(most, max(1, nbytes // chunk_bytes))


def as_chunked(node: ArrayNode, path: str) -> ChunkedSource:
    """A node's source if it has chunks of its own that suit the cache, or else a grid laid over it."""
    source, chunks = node.source, node.layout.chunks
    is_far = source is not None and is_url(source.location or "") and node.shape and 0 not in node.shape
    if is_far and isinstance(source, ChunkedSource) and source.reads_parts and source.chunks[0] > 1:
        rows = max(1, _STRIP_BYTES * source.chunks[0] // source.chunk_bytes)
        return _Strips(node, path, (rows, *source.chunks[1:]), 0)
    if chunks and grid.nbytes(chunks, node.dtype) > _MAX_RAW_CHUNK_BYTES and not node.layout.compressors:
        return Gridded(node, path, None)
    if isinstance(source, ChunkedSource):
        return source
    return _Strips.of_one_piece(node, path) if is_far and not chunks else Gridded(node, path, chunks)


class Gridded(ChunkedSource):
    """For sources that read any region equally well, such as a contiguous dataset, or one that only HDF5 reads."""

    sweeps = True

    def __init__(self, node: ArrayNode, path: str, chunks: Shape | None) -> None:
        assert node.source is not None
        super().__init__()
        self._source, self.location, self.path = node.source, node.source.location, path
        self.shape, self.dtype = node.shape, node.dtype
        self.chunks = chunks or grid.choose_chunks(node.shape, node.dtype)
        self.concurrency = MAX_DEFAULT_JOBS if is_url(self.location or "") else None
        # HDF5 would decode a chunk once for each part of it. Text lies outside its chunks, and costs by the row.
        self.reads_parts = not chunks or (node.dtype.hasobject and not node.layout.compressors)

    def read(self, region: Region) -> np.ndarray:
        return self._source.read(region)

    def load(self, chunks: list[Shape]) -> list[np.ndarray]:
        return [self.read(grid.block_region(chunk, self.chunks, self.shape)) for chunk in chunks]


class _Strips(Gridded):
    """For remote values that are stored as they are: small chunks, so that a small read is a small request."""

    def __init__(self, node: ArrayNode, path: str, chunks: Shape, axis: int) -> None:
        """Strips that follow each other along ``axis`` do so in the file."""
        super().__init__(node, path, chunks)
        self.reads_parts = True
        self.batch_size, self._grid, self._axis = (
            batch_size(self.chunk_bytes),
            grid.grid_shape(self.shape, chunks),
            axis,
        )
        #: The strip after the last that was loaded, and how many more than it asks for a read of that one gets.
        self._next: tuple[Shape | None, int] = None, 0

    @classmethod
    def of_one_piece(cls, node: ArrayNode, path: str) -> "_Strips":
        item, row = grid.nbytes((), node.dtype), grid.nbytes(node.shape[1:], node.dtype)
        size = row if _STRIP_BYTES < row <= WHOLE_CHUNK_BYTES else _STRIP_BYTES
        chunks = grid.group_chunks(node.shape, (1,) * len(node.shape), max(1, size // item))
        return cls(node, path, chunks, max((n for n, step in enumerate(chunks) if step < node.shape[n]), default=0))

    def load_only(self, chunks: list[Shape]) -> list[np.ndarray]:
        return self.load(chunks, reads_ahead=False)

    def load(self, chunks: list[Shape], *, reads_ahead: bool = True) -> list[np.ndarray]:
        runs: list[list[Shape]] = []
        for chunk in sorted(set(chunks)):
            if runs and chunk == self._after(runs[-1][-1]):
                runs[-1].append(chunk)
            else:
                runs.append([chunk])
        spare = self._read_ahead(runs[0]) if reads_ahead and len(runs) == 1 else []
        loaded = dict(itertools.chain.from_iterable(parallel_map(self._read_run, runs, REMOTE_CONCURRENCY)))
        for chunk in spare:
            self.remember(chunk, loaded[chunk])
        return [loaded[chunk] for chunk in chunks]

    def _after(self, chunk: Shape, steps: int = 1) -> Shape:
        return (*chunk[: self._axis], chunk[self._axis] + steps, *chunk[self._axis + 1 :])

    def _read_ahead(self, run: list[Shape]) -> list[Shape]:
        """Lengthen a run that goes on from the last, ever more, so that a loop over rows takes few requests."""
        expected, count = self._next
        count = count if run[0] == expected and len(run) < self.batch_size else 0
        count = min(count, self._grid[self._axis] - 1 - run[-1][self._axis], CACHE.limit // 4 // self.chunk_bytes)
        run += (spare := [self._after(run[-1], step + 1) for step in range(count)])
        self._next = self._after(run[-1]), min(2 * len(run), _MAX_AHEAD_BYTES // self.chunk_bytes)
        return spare

    def _read_run(self, run: list[Shape]) -> list[tuple[Shape, np.ndarray]]:
        first, last = (grid.block_region(chunk, self.chunks, self.shape) for chunk in (run[0], run[-1]))
        values = self.read(tuple(slice(a.start, b.stop) for a, b in zip(first, last, strict=True)))
        cuts = range(self.chunks[self._axis], values.shape[self._axis], self.chunks[self._axis])
        return list(zip(run, map(np.copy, np.split(values, cuts, self._axis)), strict=True))
