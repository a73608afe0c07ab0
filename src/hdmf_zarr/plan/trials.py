"""A few chunks of an array, on which layouts are tried. The same values always give the same outcome."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from hdmf_zarr.codecs.chain import Chain
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.model.nodes import ArrayNode, Codec

#: A larger chunk is tried in part.
_MAX_BLOCK_BYTES = 2 * MIB
_MAX_BLOCKS = 16
#: Beyond the first block, at most one part in so many of an array is decoded.
_MAX_SHARE = 8
#: How many blocks of one value are passed over, in search of some that tell layouts apart.
_MAX_BLANKS = 8
GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass
class Sample:
    """Blocks of one shape, in their stored type."""

    blocks: list[np.ndarray]
    _sizes: dict[str, int] = field(default_factory=dict)

    @property
    def shape(self) -> Shape:
        return self.blocks[0].shape

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self.blocks)

    def size(self, codecs: list[Codec]) -> int:
        """The bytes that these codecs make of it."""
        if (key := repr(codecs)) not in self._sizes:
            chain = Chain(codecs, self.blocks[0].dtype, self.shape)
            self._sizes[key] = sum(len(chain.encode(block)) for block in self.blocks)
        return self._sizes[key]

    def cut(self, axis: int, pieces: int) -> "Sample":
        return Sample([piece for block in self.blocks for piece in np.split(block, pieces, axis)])


def sample_of(node: ArrayNode, chunks: Shape, stored: np.dtype, budget: int) -> Sample | None:
    """At least one chunk, and about ``budget`` bytes, spread over the array. ``None`` if no values are to be had."""
    source = node.source or node.preview
    if source is None or not node.shape or 0 in node.shape:
        return None
    block = tuple(map(min, chunks, node.shape))
    if grid.nbytes(block, stored) > _MAX_BLOCK_BYTES:
        block = _shrunk(block, stored)
    wanted = min(_MAX_BLOCKS, max(1, round(budget / grid.nbytes(block, stored))))
    if node.layout.chunks and not node.layout.is_requested:
        # Reading a block decodes all of the source's chunks that it touches.
        touched = grid.nbytes(list(map(max, block, node.layout.chunks)), stored)
        wanted = min(wanted, max(1, grid.nbytes(node.shape, stored) // (_MAX_SHARE * touched)))
    varied, blank = list[np.ndarray](), list[np.ndarray]()
    for corner in _corners(node.shape, block, source.occupied(), wanted + _MAX_BLANKS):
        region = tuple(slice(start, start + step) for start, step in zip(corner, block, strict=True))
        values = np.ascontiguousarray(source.read(region), stored)
        data = values.reshape(-1).view(np.uint8)
        is_blank = np.array_equal(data[stored.itemsize :], data[: -stored.itemsize])
        (blank if is_blank else varied).append(values)
        if len(varied) == wanted:
            break
    return Sample(varied or blank[:1])


def _shrunk(block: Shape, stored: np.dtype) -> Shape:
    lengths = list(block)
    while grid.nbytes(lengths, stored) > _MAX_BLOCK_BYTES and max(lengths) > 1:
        longest = lengths.index(max(lengths))
        lengths[longest] = -(-lengths[longest] // 2)
    return tuple(lengths)


def _corners(shape: Shape, block: Shape, occupied: tuple[Shape, np.ndarray] | None, count: int) -> Iterator[Shape]:
    """Where blocks start: on the grid of chunks, but moved back where they would pass the array's end."""
    if occupied is not None and len(occupied[1]):
        unit, coords = occupied
        starts = [(coords[row] * unit).tolist() for (row,) in _spread([len(coords)], count)]
    else:
        starts = [np.multiply(at, block).tolist() for at in _spread(grid.grid_shape(shape, block), count)]
    for start in starts:
        yield tuple(min(first, length - step) for first, length, step in zip(start, shape, block, strict=True))


def _spread(counts: Sequence[int], count: int) -> list[Shape]:
    """Distinct positions in a grid, from its middle, so that any first few lie evenly along every axis."""
    steps = [GOLDEN, math.sqrt(2) - 1, math.sqrt(3) - 1]
    positions = (
        tuple(int((0.5 + number * steps[axis % 3]) % 1 * length) for axis, length in enumerate(counts))
        for number in range(min(2 * count, 4 * math.prod(counts)))
    )
    return list(dict.fromkeys(positions))[:count]
