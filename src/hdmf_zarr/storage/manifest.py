"""Arrays whose values lie at known byte ranges of a file, and so are read without the file's library."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hdmf_zarr.errors import SourceError
from hdmf_zarr.model import grid
from hdmf_zarr.model.codecs import Chain, Codec
from hdmf_zarr.model.compression import Buffer
from hdmf_zarr.model.grid import Region, Shape
from hdmf_zarr.model.nodes import ArraySource, EncodedChunks
from hdmf_zarr.storage.byte_ranges import ByteSource


@dataclass(frozen=True)
class ChunkManifest:
    """One entry per stored chunk, in order of ``numbers``: its row-major position in the chunk grid.

    Bit ``i`` of a mask says that the chunk did not go through byte codec ``i``.
    """

    numbers: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray
    masks: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Any) -> "ChunkManifest":
        return ChunkManifest(self.numbers[rows], self.offsets[rows], self.sizes[rows], self.masks[rows])

    def find(self, numbers: np.ndarray) -> np.ndarray:
        """The row of each chunk, or -1."""
        if not len(self):
            return np.full(len(numbers), -1)
        rows = np.minimum(np.searchsorted(self.numbers, numbers), len(self) - 1)
        return np.where(self.numbers[rows] == numbers, rows, -1)


@dataclass(eq=False)
class ManifestSource(ArraySource, EncodedChunks):
    """A chunked array of numbers."""

    file: ByteSource
    path: str
    shape: Shape
    dtype: np.dtype
    chunks: Shape
    codecs: list[Codec]
    fill: Any
    manifest: ChunkManifest

    def __post_init__(self) -> None:
        self.location = self.file.location
        self._grid = grid.grid_shape(self.shape, self.chunks)

    def encoded(self) -> EncodedChunks:
        return self

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        if len(self.manifest) == math.prod(self._grid):
            return None
        return self.chunks, grid.unflatten(self.manifest.numbers, self._grid)

    def narrowed(self, region: Region) -> "ManifestSource":
        rows = self._rows(grid.position_array(grid.covering(region, self.chunks)))
        return replace(self, manifest=self.manifest.take(rows[rows >= 0]))

    def fetch(self, coords: np.ndarray) -> Sequence[Buffer | None]:
        rows = self._rows(coords)
        is_whole = rows >= 0
        is_whole[is_whole] = self.manifest.masks[rows[is_whole]] == 0
        found = self._read_chunks(self.manifest.take(rows[is_whole]))
        if len(found) == len(rows):
            return found
        remaining = iter(found)
        return [next(remaining) if whole else None for whole in is_whole.tolist()]

    def read(self, region: Region) -> np.ndarray:
        coords = grid.position_array(grid.covering(region, self.chunks))
        rows = self._rows(coords)
        values = np.empty(grid.region_shape(region), self.dtype)
        if (rows < 0).any():
            values[...] = self.fill
        entries, chain = self.manifest.take(rows[rows >= 0]), Chain(self.codecs, self.dtype, self.chunks)
        for position, data, mask in zip(
            coords[rows >= 0].tolist(), self._read_chunks(entries), entries.masks.tolist(), strict=True
        ):
            try:
                chunk = chain.decode(data, mask)
            except Exception as error:
                raise SourceError(
                    f"chunk {tuple(position)} of {self.path} in {self.location} is damaged: {error}"
                ) from error
            extent = grid.block_region(position, self.chunks, self.shape)
            shared = grid.overlap(extent, region)
            values[grid.relative(shared, region)] = chunk[grid.relative(shared, extent)]
        return values

    def _rows(self, coords: np.ndarray) -> np.ndarray:
        return self.manifest.find(grid.flatten(coords, self._grid))

    def _read_chunks(self, entries: ChunkManifest) -> list[Buffer]:
        return self.file.read_ranges(entries.offsets, entries.sizes)


class ContiguousSource(ArraySource):
    """An array of numbers that lies in one piece, in row-major order."""

    def __init__(self, file: ByteSource, offset: int, shape: Shape, dtype: np.dtype) -> None:
        self.file, self.offset, self.shape, self.dtype = file, offset, shape, dtype
        self.location = file.location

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
