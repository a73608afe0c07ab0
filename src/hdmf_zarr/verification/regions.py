"""Passing over arrays in bounded memory, without visiting every gap of sparse ones."""

import math
from collections.abc import Iterator

import numpy as np

from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import Region
from hdmf_zarr.model.nodes import ArrayNode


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
