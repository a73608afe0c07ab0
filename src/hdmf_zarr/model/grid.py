"""Regular grids of blocks, and the choice of chunk and shard shapes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

Shape = tuple[int, ...]
Region = tuple[slice, ...]

MIB = 1 << 20
# Columns are read a few rows at a time, so their chunks are smaller than those of images.
COLUMN_CHUNK_BYTES = MIB // 4
CHUNK_BYTES = MIB
SHARD_BYTES = 32 * MIB
MAX_CHUNKS_PER_SHARD = 8192
MAX_UNSHARDED_CHUNKS = 64
#: Reading chunks below this size is mostly Python, where threads only get in each other's way.
SMALL_CHUNK_BYTES = 1 << 15
#: The same for writing, which takes longer per byte.
SMALL_WRITTEN_CHUNK_BYTES = 1 << 14
_ASSUMED_TEXT_BYTES = 32
#: The most that is read at once, so as not to decode a source's chunks again and again.
MAX_SPAN_BYTES = 128 * MIB
_TOLERATED_REPEATS = 1.25


def element_bytes(dtype: np.dtype) -> int:
    return _ASSUMED_TEXT_BYTES if dtype.kind == "O" else dtype.itemsize


def nbytes(shape: Sequence[int], dtype: np.dtype) -> int:
    return math.prod(shape) * element_bytes(dtype)


def grid_shape(shape: Sequence[int], block: Sequence[int]) -> Shape:
    return tuple(-(-length // step) for length, step in zip(shape, block, strict=True))


def block_region(coords: Sequence[int], block: Shape, shape: Shape) -> Region:
    return tuple(
        slice(i * step, min((i + 1) * step, length)) for i, step, length in zip(coords, block, shape, strict=True)
    )


def whole(shape: Sequence[int]) -> Region:
    return tuple(slice(0, length) for length in shape)


def region_shape(region: Region) -> Shape:
    return tuple(axis.stop - axis.start for axis in region)


def view_of(values: np.ndarray, region: Region) -> np.ndarray:
    """A region of an array, which is still an array if it has no axes."""
    key: Any = (*region, ...)
    return values[key]


def relative(region: Region, outer: Region) -> Region:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(region, outer, strict=True))


def placed(inner: Region, outer: Region) -> Region:
    """The inverse of ``relative``."""
    return tuple(slice(a.start + b.start, a.stop + b.start) for a, b in zip(inner, outer, strict=True))


def is_inside(coords: Shape, counts: Shape) -> bool:
    return all(map(int.__lt__, coords, counts))


def has_not_shrunk(shape: Shape, before: Shape) -> bool:
    return all(map(int.__ge__, shape, before))


def place_block(values: np.ndarray, region: Region, block: np.ndarray, extent: Region) -> None:
    """Copy into ``values``, which covers ``region``, what it shares with ``block``, which starts at ``extent``."""
    shared = overlap(extent, region)
    view_of(values, relative(shared, region))[...] = view_of(block, relative(shared, extent))


def overlap(left: Region, right: Region) -> Region:
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(left, right, strict=True))


def covering(region: Region, block: Shape) -> Region:
    """The grid positions of the blocks that a region touches."""
    return tuple(slice(a.start // step, -(-a.stop // step)) for a, step in zip(region, block, strict=True))


def positions(region: Region) -> Iterator[Shape]:
    return itertools.product(*(range(axis.start, axis.stop) for axis in region))


def position_array(region: Region) -> np.ndarray:
    """``positions`` as an array with one row each."""
    shape = region_shape(region)
    offsets = np.indices(shape, dtype=np.int64).reshape(len(shape), math.prod(shape)).T
    return offsets + np.array([axis.start for axis in region], dtype=np.int64)


def flatten(coords: np.ndarray, grid: Shape) -> np.ndarray:
    """Row-major numbers of grid positions."""
    strides = [math.prod(grid[axis + 1 :]) for axis in range(len(grid))]
    return coords @ np.array(strides, dtype=np.int64)


def unflatten(numbers: np.ndarray, grid: Shape) -> np.ndarray:
    if not grid or not len(numbers):
        return np.zeros((len(numbers), len(grid)), dtype=np.int64)
    return np.stack(np.unravel_index(numbers, grid), axis=1)


def blocks(shape: Shape, block: Shape) -> Iterator[Region]:
    return (block_region(coords, block, shape) for coords in positions(whole(grid_shape(shape, block))))


def choose_chunks(shape: Sequence[int | None], dtype: np.dtype, size: int | None = None) -> Shape:
    """Chunks of whole rows where a row is small enough. ``None`` is an axis that will grow."""
    is_column = len(shape) == 1 and dtype.names is None
    budget = max(1, (size or (COLUMN_CHUNK_BYTES if is_column else CHUNK_BYTES)) // element_bytes(dtype))
    chunks = [budget if length is None else max(1, length) for length in shape]
    known = [axis for axis, length in enumerate(shape) if length is not None]
    along = next((axis for axis in range(len(shape)) if axis not in known), 0)
    across = [axis for axis in range(len(shape)) if axis != along]
    while math.prod(chunks[axis] for axis in across) > budget:
        longest = max(across, key=lambda axis: (axis not in known and chunks[axis] > 1, chunks[axis], -axis))
        chunks[longest] = -(-chunks[longest] // 2)
    if chunks:
        chunks[along] = min(chunks[along], budget // math.prod(chunks[axis] for axis in across))
    return tuple(chunks)


def group_chunks(shape: Sequence[int | None], chunks: Shape, count: int) -> Shape:
    """The shape of a block of at most ``count`` whole chunks, filled from the last axis."""
    block = []
    for length, step in zip(reversed(shape), reversed(chunks), strict=True):
        needed = count if length is None else max(1, -(-length // step))
        pieces = -(-needed // max(1, count))
        taken = max(1, -(-needed // pieces))
        block.append(taken * step)
        count //= taken
    return tuple(reversed(block))


def choose_shards(
    shape: Sequence[int | None], chunks: Shape, dtype: np.dtype, size: int = SHARD_BYTES, *, always: bool = False
) -> Shape | None:
    """Shards that keep the number of files low, or ``None`` where they would not help."""
    count = min(MAX_CHUNKS_PER_SHARD, size // nbytes(chunks, dtype))
    total = math.prod(-(-length // step) for length, step in zip(shape, chunks, strict=True) if length is not None)
    if not chunks or not (always or (count >= 4 and total > MAX_UNSHARDED_CHUNKS)):
        return None
    return group_chunks(shape, chunks, count)


def spanning_block(shape: Shape, chunks: Shape, grain: Shape, dtype: np.dtype, start: Shape, limit: int) -> Shape:
    """``start``, grown by whole chunks until few of a source's chunks, of shape ``grain``, lie across its edges.

    Each of those is decoded once for every block that it touches. The block takes at most ``limit`` bytes.
    """

    def repeats(block: list[int]) -> list[float]:
        edges = zip(block, grain, shape, strict=True)
        return [1 if n >= length else 1 + (step - math.gcd(n, step)) / n for n, step, length in edges]

    block = list(start)
    while math.prod(found := repeats(block)) > _TOLERATED_REPEATS:
        axis = found.index(max(found))
        count, all_chunks = block[axis] // chunks[axis], -(-shape[axis] // chunks[axis])
        block[axis] = min(all_chunks, 2 * count) * chunks[axis]
        if nbytes(block, dtype) > limit or math.prod(grid_shape(block, chunks)) > MAX_CHUNKS_PER_SHARD:
            block[axis] = count * chunks[axis]
            break
    return tuple(block)


def scan_shape(shape: Shape, dtype: np.dtype, chunks: Shape | None = None, budget: int = 8 * MIB) -> Shape:
    """A block shape for passing over a whole array in bounded memory."""
    chunks = chunks or choose_chunks(shape, dtype)
    return group_chunks(shape, chunks, budget // max(1, nbytes(chunks, dtype)))
