"""Sparse arrays: which of their parts need writing, and passing over them without visiting every gap."""

import math
from collections.abc import Iterator

import numpy as np

from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import Region, Shape
from hdmf_zarr.model.nodes import ArrayNode


def occupied_blocks(node: ArrayNode, size: Shape, fill: np.ndarray) -> np.ndarray | None:
    """Row-major numbers of the blocks of this size that hold data. ``None`` unless gaps exist and read as ``fill``."""
    assert node.source is not None
    if not node.shape or node.dtype.hasobject or (found := node.source.occupied()) is None:
        return None
    block, coords = found
    block_grid = grid.grid_shape(node.shape, block)
    numbers = np.unique(grid.flatten(coords, block_grid))
    if len(numbers) == math.prod(block_grid):
        return None
    first_gap = np.array([np.count_nonzero(numbers == np.arange(len(numbers)))])
    corner = (grid.unflatten(first_gap, block_grid)[0] * block).tolist()
    gap = node.source.read(tuple(slice(start, start + 1) for start in corner))
    if gap.astype(node.dtype).tobytes() != fill.tobytes():
        return None
    if block == size:
        return numbers
    counts = grid.grid_shape(node.shape, size)
    regions = (grid.covering(grid.block_region(position, block, node.shape), size) for position in coords.tolist())
    return np.unique(
        np.concatenate([numbers[:0], *(grid.flatten(grid.position_array(region), counts) for region in regions)])
    )


def occupied_regions(*nodes: ArrayNode) -> Iterator[Region]:
    """Regions that cover all that any of these arrays of one shape has stored, and one gap that they share."""
    shape = nodes[0].shape
    block = grid.scan_shape(shape, nodes[0].dtype, nodes[0].layout.chunks)
    found = [node.source.occupied() if node.source else None for node in nodes]
    if not shape or 0 in shape or any(stored is None for stored in found):
        yield from grid.blocks(shape, block)
        return
    counts, numbers = grid.grid_shape(shape, block), set()
    for unit, coords in filter(None, found):
        for position in coords.tolist():
            touched = grid.covering(grid.block_region(position, unit, shape), block)
            numbers.update(grid.flatten(grid.position_array(touched), counts).tolist())
    gap = next(number for number in range(len(numbers) + 1) if number not in numbers)
    visited = np.array(sorted(numbers | {gap} if gap < math.prod(counts) else numbers), np.int64)
    yield from (grid.block_region(position, block, shape) for position in grid.unflatten(visited, counts).tolist())
