"""The one write path. A task writes whole objects of one or more arrays, and gives a receipt for each."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata
from hdmf_zarr.formats.zarr3.copying import chunk_copier, copy_chunks
from hdmf_zarr.formats.zarr3.record import UNKNOWN
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.grid import MIB, SHARD_BYTES, Region, Shape
from hdmf_zarr.model.nodes import ArraySource, Buffer
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import run_parallel

# A shard is produced a slab at a time, so memory does not depend on its size.
_SLAB_BYTES = 4 * MIB


class Receipt(NamedTuple):
    """That an object is on the stage."""

    key: str
    #: ``None`` says that nothing was written, and that the key is to go.
    size: int | None
    #: For the record of its array.
    checksum: int = UNKNOWN


def write_object(
    stage: Place, key: str, parts: Iterable[Buffer] | None, metadata: ArrayMetadata | None = None
) -> Receipt:
    if parts is None:
        return Receipt(key, None)
    size, last = 0, b""

    def counted() -> Iterator[Buffer]:
        nonlocal size, last
        for last in parts:
            size += len(last)
            yield last

    stage.write(key, counted())
    return Receipt(key, size, metadata.checksum(last) if metadata else UNKNOWN)


@dataclass(frozen=True)
class Carried:
    """What an array has stored already. Its chunks go on into the new objects, unless new values replace them."""

    array: StoredArray
    #: Gives a chunk's new values from its old, or ``None`` to drop it. Without this, chunks are copied unopened.
    recode: Callable[[Shape, np.ndarray], np.ndarray | None] | None = None


@dataclass
class ArrayPlan:
    """One array's values on their way to its objects."""

    path: str
    metadata: ArrayMetadata
    source: ArraySource
    #: Sorted row-major numbers of the chunks that hold data, where not all do.
    occupied: np.ndarray | None = None
    carried: Carried | None = None

    def key(self, coords: Shape) -> str:
        return paths.key_prefix(self.path) + self.metadata.object_name(coords)

    def region(self, coords: Shape) -> Region:
        return grid.block_region(coords, self.metadata.object_shape, self.metadata.shape)

    def narrowed(self, coords: Shape) -> "ArrayPlan":
        """This plan for one object only, small enough to send to a worker."""
        region, occupied = self.region(coords), self.occupied
        if occupied is not None:
            numbers = self._numbers(grid.position_array(grid.covering(region, self.metadata.chunks)))
            occupied = numbers[self._is_occupied(numbers)]
        return ArrayPlan(self.path, replace(self.metadata, record=None), self.source.narrowed(region), occupied)

    def encode_object(self, coords: Shape, jobs: int | None = 1) -> Iterable[Buffer] | None:
        """``None`` where no chunk is left. An old object has been read by the time that this returns."""
        sharding, chunks = self.metadata.sharding, self._new_chunks(self.region(coords), jobs)
        if self.carried:
            made = dict(chunks)
            if len(made) < (sharding.slots if sharding else 1):
                made = dict(self._old_chunks(self.carried, coords)) | made
            if not made:
                return None
            chunks = ((slot, made[slot]) for slot in sorted(made))
        return self.metadata.pack(chunks)

    def _old_chunks(self, carried: Carried, coords: Shape) -> Iterator[tuple[int, Buffer]]:
        for chunk, data in carried.array.object_chunks(coords).items():
            if carried.recode is None:
                yield self.metadata.locate(chunk)[1], data
            elif (values := carried.recode(chunk, carried.array.decode(chunk, data))) is not None:
                # The new chunks may be smaller than the old.
                corner = np.multiply(chunk, carried.array.chunks) // self.metadata.chunks if chunk else ()
                for position in grid.positions(grid.whole(grid.grid_shape(values.shape, self.metadata.chunks))):
                    new = tuple(int(first + step) for first, step in zip(corner, position, strict=True))
                    if grid.is_inside(new, grid.grid_shape(self.metadata.shape, self.metadata.chunks)):
                        part = grid.view_of(values, grid.block_region(position, self.metadata.chunks, values.shape))
                        yield self.metadata.locate(new)[1], self._encode(part)

    def _new_chunks(self, region: Region, jobs: int | None) -> Iterator[tuple[int, Buffer]]:
        """The slot and the bytes of each chunk of one object that the source has data for."""
        metadata, shape = self.metadata, grid.region_shape(region)
        if metadata.sharding is None and self.occupied is None and self.source.encoded() is None:
            yield 0, self._encode(self.source.read(region) if self.source.is_in_memory else self._read(region))
            return
        if metadata.sharding is None:
            yield from enumerate(self._encode_slab(region, 1)[1])
            return
        slots, waiting = metadata.sharding.grid, list[tuple[int, Buffer]]()
        for slab in grid.blocks(shape, self._slab_shape(shape)):
            coords, chunks = self._encode_slab(grid.placed(slab, region), jobs)
            waiting += zip(grid.flatten(coords % slots, slots).tolist(), chunks, strict=True)
            # Chunks lie in a shard in the order of their slots, however the source is best read.
            if all(axis.stop == length for axis, length in zip(slab[1:], shape[1:], strict=True)):
                yield from sorted(waiting, key=lambda item: item[0])
                waiting = []

    def _slab_shape(self, shape: Shape) -> Shape:
        stored, chunks = self.metadata.stored, self.metadata.chunks
        if self.source.is_in_memory:
            return grid.scan_shape(shape, stored, chunks, SHARD_BYTES)
        slab, encoded = grid.scan_shape(shape, stored, chunks, _SLAB_BYTES), self.source.encoded()
        grain = encoded.chunks if encoded else (1, *shape[1:])
        return grid.spanning_block(shape, chunks, grain, stored, slab, grid.MAX_SPAN_BYTES)

    def _encode_slab(self, region: Region, jobs: int | None) -> tuple[np.ndarray, list[Buffer]]:
        """The positions and encoded bytes of the chunks with data in a region of whole chunks."""
        metadata, source = self.metadata, self.source
        coords = grid.position_array(grid.covering(region, metadata.chunks))
        if self.occupied is not None:
            coords = coords[self._is_occupied(self._numbers(coords))]
        copier = chunk_copier(source, metadata)
        chunks = copy_chunks(source, self.path, metadata.shape, coords, copier)
        values = self._read(region) if copier is None and len(coords) and not source.is_in_memory else None

        def encode(row: int) -> None:
            extent = grid.block_region(coords[row].tolist(), metadata.chunks, metadata.shape)
            part = source.read(extent) if values is None else grid.view_of(values, grid.relative(extent, region))
            chunks[row] = self._encode(part)

        run_parallel(
            encode, [row for row, data in enumerate(chunks) if data is None], jobs if source.is_in_memory else 1
        )
        return coords, chunks

    def _read(self, region: Region) -> np.ndarray:
        """Where objects are thinner than the source's chunks, the next tasks need the same ones, so they are kept."""
        source, metadata = self.source, self.metadata
        if isinstance(source, ChunkedSource) and not metadata.dtype.hasobject:
            grain = map(min, source.chunks, metadata.shape)
            if any(step > 1.5 * length for step, length in zip(grain, metadata.object_shape, strict=False)):
                return source.gather(Selection.of_region(region), keep=True)
        return source.read(region)

    def _encode(self, values: np.ndarray) -> Buffer:
        try:
            return self.metadata.encode_chunk(values)
        except (TypeError, ValueError) as error:
            raise UnsupportedDataError(f"cannot store {self.path}: {error}") from error

    def _numbers(self, coords: np.ndarray) -> np.ndarray:
        return grid.flatten(coords, grid.grid_shape(self.metadata.shape, self.metadata.chunks))

    def _is_occupied(self, numbers: np.ndarray) -> np.ndarray:
        assert self.occupied is not None
        return np.searchsorted(self.occupied, numbers, "right") > np.searchsorted(self.occupied, numbers)


#: Chunks or shards, each by its array and its position.
Objects = list[tuple[ArrayPlan, Shape]]


@dataclass
class Task:
    """It depends on no other. Unless it carries old chunks, it can be pickled and is safe to repeat."""

    objects: Objects = field(default_factory=list)
    #: The size of its values before compression.
    nbytes: int = 0

    def run(self, stage: Place, jobs: int | None = 1) -> list[Receipt]:
        """``jobs`` threads encode the chunks of a shard, if their values are in memory."""
        return [
            write_object(stage, job.key(coords), job.encode_object(coords, jobs), job.metadata)
            for job, coords in self.objects
        ]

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
