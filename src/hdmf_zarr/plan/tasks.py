"""Tasks: independent, picklable and safe to repeat. Each writes whole objects of one or more arrays."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from hdmf_zarr.codecs.compression import Buffer
from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata
from hdmf_zarr.formats.zarr3.copying import chunk_copier, copy_chunks
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.grid import MIB, Region, Shape
from hdmf_zarr.model.nodes import ArraySource
from hdmf_zarr.places.place import Place

# A shard is produced a slab at a time, so memory does not depend on its size.
_SLAB_BYTES = 4 * MIB


@dataclass
class ArrayPlan:
    """One array's values on their way to its objects."""

    path: str
    metadata: ArrayMetadata
    source: ArraySource
    #: Sorted row-major numbers of the chunks that hold data, where not all do.
    occupied: np.ndarray | None = None

    def key(self, coords: Shape) -> str:
        return paths.key_prefix(self.path) + self.metadata.object_name(coords)

    def region(self, coords: Shape) -> Region:
        return grid.block_region(coords, self.metadata.object_shape, self.metadata.shape)

    def narrowed(self, coords: Shape) -> "ArrayPlan":
        """This job for one object only, small enough to send to a worker."""
        region, occupied = self.region(coords), self.occupied
        if occupied is not None:
            numbers = self._numbers(grid.position_array(grid.covering(region, self.metadata.chunks)))
            occupied = numbers[self._is_occupied(numbers)]
        return ArrayPlan(self.path, replace(self.metadata, record=None), self.source.narrowed(region), occupied)

    def encode_object(self, coords: Shape) -> Iterator[Buffer]:
        metadata, region = self.metadata, self.region(coords)
        if metadata.sharding is None:
            return iter(self._encode_slab(region)[1])
        return metadata.sharding.pack(self._shard_contents(region, metadata.sharding.grid))

    def _shard_contents(self, region: Region, shard_grid: Shape) -> Iterator[tuple[int, Buffer]]:
        shape = grid.region_shape(region)
        for slab in grid.blocks(shape, grid.scan_shape(shape, self.metadata.stored, self.metadata.chunks, _SLAB_BYTES)):
            coords, chunks = self._encode_slab(grid.placed(slab, region))
            yield from zip(grid.flatten(coords % shard_grid, shard_grid).tolist(), chunks, strict=True)

    def _encode_slab(self, region: Region) -> tuple[np.ndarray, list[Buffer]]:
        """The positions and encoded bytes of the chunks with data in a region of whole chunks."""
        metadata = self.metadata
        coords = grid.position_array(grid.covering(region, metadata.chunks))
        if self.occupied is not None:
            coords = coords[self._is_occupied(self._numbers(coords))]
        copier = chunk_copier(self.source, metadata)
        chunks = copy_chunks(self.source, self.path, metadata.shape, coords, copier)
        values = self.source.read(region) if copier is None and len(coords) else None
        for row in [row for row, chunk in enumerate(chunks) if chunk is None]:
            extent = grid.block_region(coords[row].tolist(), metadata.chunks, metadata.shape)
            part = self.source.read(extent) if values is None else grid.view_of(values, grid.relative(extent, region))
            try:
                chunks[row] = metadata.encode_chunk(part)
            except (TypeError, ValueError) as error:
                raise UnsupportedDataError(f"cannot store {self.path}: {error}") from error
        return coords, chunks

    def _numbers(self, coords: np.ndarray) -> np.ndarray:
        return grid.flatten(coords, grid.grid_shape(self.metadata.shape, self.metadata.chunks))

    def _is_occupied(self, numbers: np.ndarray) -> np.ndarray:
        assert self.occupied is not None
        return np.searchsorted(self.occupied, numbers, "right") > np.searchsorted(self.occupied, numbers)


#: Chunks or shards, each by its array and its position.
Objects = list[tuple[ArrayPlan, Shape]]


@dataclass
class Task:
    objects: Objects = field(default_factory=list)
    #: The size of its values before compression.
    nbytes: int = 0

    def run(self, place: Place) -> None:
        for job, coords in self.objects:
            place.write(job.key(coords), job.encode_object(coords))

    def narrowed(self) -> "Task":
        return Task([(job.narrowed(coords), coords) for job, coords in self.objects], self.nbytes)


def object_bytes(job: ArrayPlan, coords: Shape) -> int:
    return math.prod(grid.region_shape(job.region(coords))) * grid.element_bytes(job.metadata.dtype)


def total_bytes(objects: Objects) -> int:
    return sum(object_bytes(*item) for item in objects)


def batch(objects: Iterable[tuple[ArrayPlan, Shape]], max_bytes: int, max_objects: int) -> Iterator[Task]:
    task = Task()
    for job, coords in objects:
        task.objects.append((job, coords))
        task.nbytes += object_bytes(job, coords)
        if task.nbytes >= max_bytes or len(task.objects) >= max_objects:
            yield task
            task = Task()
    if task.objects:
        yield task
