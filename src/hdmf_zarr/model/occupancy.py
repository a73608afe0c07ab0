"""Which parts of a sparse array need writing."""

import math

import numpy as np

from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import Shape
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
