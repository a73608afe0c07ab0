"""Arrays whose values lie at known byte ranges of a file, and so are read without the file's library."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hdmf_zarr.chunks.source import WHOLE_CHUNK_BYTES, ChunkedSource, batch_size
from hdmf_zarr.codecs.chain import Chain
from hdmf_zarr.errors import SourceError
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB, SMALL_CHUNK_BYTES, Region, Shape, place_block
from hdmf_zarr.model.nodes import ArraySource, Buffer, Codec, EncodedChunks, Storage
from hdmf_zarr.places.file import File
from hdmf_zarr.runtime.threads import run_parallel


class Manifest(ABC):
    """Where an array's stored chunks lie. A chunk's number is its row-major position in the chunk grid."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def entries(self, numbers: np.ndarray) -> tuple[np.ndarray, "ChunkManifest"]:
        """Which of these chunks are stored, and the entries of those, in the order asked for."""

    @abstractmethod
    def whole(self) -> "ChunkManifest": ...


@dataclass(frozen=True)
class ChunkManifest(Manifest):
    """One entry per stored chunk, in order of ``numbers``.

    Bit ``i`` of a mask says that the chunk did not go through byte codec ``i``.
    """

    numbers: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray
    masks: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["ChunkManifest"]) -> "ChunkManifest":
        if not parts:
            return cls(*np.zeros((3, 0), np.int64), np.zeros(0, np.uint32))  # type: ignore[call-arg]
        return cls(*map(np.concatenate, zip(*(part.columns() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.numbers)

    def columns(self) -> tuple[np.ndarray, ...]:
        return self.numbers, self.offsets, self.sizes, self.masks

    def take(self, rows: Any) -> "ChunkManifest":
        return ChunkManifest(*(column[rows] for column in self.columns()))

    def in_order(self) -> "ChunkManifest":
        is_sorted = (self.numbers[1:] > self.numbers[:-1]).all()
        return self if is_sorted else self.take(np.argsort(self.numbers))

    def entries(self, numbers: np.ndarray) -> tuple[np.ndarray, "ChunkManifest"]:
        if not len(self):
            return np.zeros(len(numbers), bool), self
        rows = np.minimum(np.searchsorted(self.numbers, numbers), len(self) - 1)
        is_stored = self.numbers[rows] == numbers
        return is_stored, self.take(rows[is_stored])

    def whole(self) -> "ChunkManifest":
        return self


#: How much is fetched before any of it is decoded.
_FETCH_BYTES = 32 * MIB
_FETCH_CHUNKS = 1 << 15


def pace(source: ChunkedSource, file: File) -> None:
    """Say how a source whose chunks lie in this file is best read."""
    size = source.chunk_bytes
    source.sweeps, source.batch_size = size < SMALL_CHUNK_BYTES, batch_size(size)
    if file.concurrency > 1:  # it merges the ranges of one large batch, and asks for them side by side
        source.concurrency, source.batch_size = 1, batch_size(size, _FETCH_BYTES, _FETCH_CHUNKS)


@dataclass(eq=False)
class ManifestSource(ChunkedSource, EncodedChunks):
    """A chunked array of numbers, or of rows of numbers."""

    file: File
    path: str
    shape: Shape
    dtype: np.dtype
    chunks: Shape
    codecs: list[Codec]
    fill: Any
    manifest: Manifest

    def __post_init__(self) -> None:
        super().__init__()
        self.location, self.fill = self.file.location, np.array(self.fill, self.dtype)
        self._grid = grid.grid_shape(self.shape, self.chunks)
        pace(self, self.file)
        #: The rows that the last chunks along the first axis hold, if they are not full.
        self._last_rows = self.shape[0] % self.chunks[0] if self.shape else 0
        self._pads_last_chunks = False
        self.reads_parts = len(self.codecs) == 1 and self.file.size > 0 and self.chunk_bytes > WHOLE_CHUNK_BYTES

    def encoded(self) -> EncodedChunks:
        return self

    def storage(self) -> Storage:
        return Storage(int(self.manifest.whole().sizes.sum()), self.chunks, None, self.codecs)

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        if len(self.manifest) == math.prod(self._grid):
            return None
        return self.chunks, grid.unflatten(self.manifest.whole().numbers, self._grid)

    def narrowed(self, region: Region) -> "ManifestSource":
        return replace(self, manifest=self._entries(grid.position_array(grid.covering(region, self.chunks)))[1])

    def fetch(self, coords: np.ndarray) -> Sequence[Buffer | None]:
        is_whole, entries = self._entries(coords)
        is_whole[is_whole] = entries.masks == 0
        found = self._read_chunks(entries.take(entries.masks == 0))
        if len(found) < len(coords):
            remaining = iter(found)
            found = [next(remaining) if whole else None for whole in is_whole.tolist()]
        for row in np.flatnonzero(is_whole & (coords[:, 0] == self._grid[0] - 1)).tolist() if self._last_rows else ():
            if not self._is_padded(found[row]):
                found[row] = None
        return found

    def _is_padded(self, last: Buffer) -> bool:
        """HDF5 also reads last chunks that their writer has cut at the array's end. One tells for all."""
        if not self._pads_last_chunks:
            try:
                Chain(self.codecs, self.dtype, self.chunks).decode(last)
            except Exception:
                return False
            self._pads_last_chunks = True
        return True

    def _decode(self, chain: Chain, data: Buffer, mask: int, position: np.ndarray) -> np.ndarray:
        try:
            return chain.decode(data, mask)
        except ValueError:
            if self._last_rows and position[0] == self._grid[0] - 1:
                with suppress(ValueError):
                    rows = Chain(self.codecs, self.dtype, (self._last_rows, *self.chunks[1:])).decode(data, mask)
                    return np.resize(rows, self.chunks)
            raise

    def visit(self, coords: np.ndarray, take: Callable[[int, np.ndarray], None]) -> None:
        """Fetch these chunks together, and hand each stored one to ``take`` with its row in ``coords``."""
        is_stored, entries = self._entries(coords)
        chain = Chain(self.codecs, self.dtype, self.chunks)

        def decode(item: tuple[int, Buffer, int]) -> None:
            row, data, mask = item
            try:
                chunk = self._decode(chain, data, mask, coords[row])
            except Exception as error:
                raise SourceError(
                    f"chunk {tuple(coords[row].tolist())} of {self.path} in {self.location} is damaged: {error}"
                ) from error
            take(row, chunk)

        items = zip(np.flatnonzero(is_stored).tolist(), self._read_chunks(entries), entries.masks.tolist(), strict=True)
        run_parallel(decode, list(items), None if self.concurrency and not self.sweeps else 1)

    def load(self, chunks: list[Shape]) -> list[np.ndarray | None]:
        loaded: list[np.ndarray | None] = [None] * len(chunks)
        self.visit(np.array(chunks, np.int64), loaded.__setitem__)
        return loaded

    def read(self, region: Region) -> np.ndarray:
        if self.reads_parts and (values := self._read_rows(region)) is not None:
            return values
        if not self.sweeps or 0 in grid.region_shape(region):
            return super().read(region)
        values, touched = np.empty(grid.region_shape(region), self.dtype), grid.covering(region, self.chunks)
        counts, most = grid.region_shape(touched), batch_size(self.chunk_bytes, _FETCH_BYTES, _FETCH_CHUNKS)
        for block in grid.blocks(counts, grid.group_chunks(counts, (1,) * len(counts), most)):
            positions = grid.placed(block, touched)
            extent = tuple(slice(a.start * n, a.stop * n) for a, n in zip(positions, self.chunks, strict=True))
            place_block(values, region, self._tiles(positions), extent)
        return values

    def _read_rows(self, region: Region) -> np.ndarray | None:
        """From chunks that are stored as they are, only the rows of a region. ``None`` if one is of another size."""
        values = np.empty(grid.region_shape(region), self.dtype)
        if not values.size:
            return values
        coords = grid.position_array(grid.covering(region, self.chunks))
        is_stored, entries = self._entries(coords)
        if (entries.sizes != self.chunk_bytes).any():
            return None
        if not is_stored.all():
            values[...] = self.fill
        corners, row_bytes = coords[is_stored] * self.chunks, self.chunk_bytes // self.chunks[0]
        starts = np.maximum(corners[:, 0], region[0].start)
        counts = np.minimum(corners[:, 0] + self.chunks[0], region[0].stop) - starts
        found = self.file.read_ranges(entries.offsets + (starts - corners[:, 0]) * row_bytes, counts * row_bytes)
        for data, corner, start in zip(found, corners.tolist(), starts.tolist(), strict=True):
            rows = Chain(self.codecs, self.dtype, (len(data) // row_bytes, *self.chunks[1:])).decode(data)
            extent = tuple(slice(at, at + n) for at, n in zip([start, *corner[1:]], rows.shape, strict=True))
            place_block(values, region, rows, extent)
        return values

    def _tiles(self, positions: Region) -> np.ndarray:
        """A block of whole chunks as one array."""
        coords, counts = grid.position_array(positions), grid.region_shape(positions)
        is_stored, entries = self._entries(coords)
        stack = np.empty((len(coords), *self.chunks), self.dtype)
        stack[~is_stored] = self.fill
        if len(self.codecs) == 1 and len(entries) and (entries.sizes == self.chunk_bytes).all():
            stack[is_stored] = np.frombuffer(self._read_joined(entries), self.dtype).reshape(-1, *self.chunks)
        else:
            self.visit(coords, stack.__setitem__)
        rank = len(counts)
        interleaved = [axis + shift for axis in range(rank) for shift in (0, rank)]
        tiled = stack.reshape(counts + self.chunks).transpose(interleaved)
        return tiled.reshape([count * step for count, step in zip(counts, self.chunks, strict=True)])

    def _read_joined(self, entries: ChunkManifest) -> Buffer:
        """Chunks end to end. Those that already lie so in the file are one range."""
        if not self.file.size:  # not a file, so its offsets are only names
            return b"".join(self._read_chunks(entries))
        firsts = np.flatnonzero(np.r_[True, entries.offsets[1:] != (entries.offsets + entries.sizes)[:-1]])
        return b"".join(self.file.read_ranges(entries.offsets[firsts], np.add.reduceat(entries.sizes, firsts)))

    def _entries(self, coords: np.ndarray) -> tuple[np.ndarray, ChunkManifest]:
        return self.manifest.entries(grid.flatten(coords, self._grid))

    def _read_chunks(self, entries: ChunkManifest) -> list[Buffer]:
        return self.file.read_ranges(entries.offsets, entries.sizes)


class ContiguousSource(ArraySource):
    """An array of numbers that lies in one piece, in row-major order."""

    def __init__(self, file: File, offset: int, shape: Shape, dtype: np.dtype, path: str = "") -> None:
        self.file, self.offset, self.shape, self.dtype, self.path = file, offset, shape, dtype, path
        self.location = file.location

    def storage(self) -> Storage:
        return Storage(grid.nbytes(self.shape, self.dtype), codecs=[])

    def read(self, region: Region) -> np.ndarray:
        shape = grid.region_shape(region)
        # Everything from the last axis that is cut onwards is one run of bytes.
        cut = max((axis for axis in range(len(shape)) if shape[axis] != self.shape[axis]), default=0)
        size = math.prod(shape[cut:]) * self.dtype.itemsize
        if shape == self.shape:
            data = self.file.read(self.offset, size)
        else:
            corners = grid.position_array(
                (*region[:cut], *(slice(axis.start, axis.start + 1) for axis in region[cut:]))
            )
            offsets = self.offset + grid.flatten(corners, self.shape) * self.dtype.itemsize
            runs = self.file.read_ranges(offsets, np.full(len(offsets), size))
            data = runs[0] if len(runs) == 1 else b"".join(runs)
        return np.frombuffer(data, self.dtype).reshape(shape)
