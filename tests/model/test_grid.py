import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr.model import grid

AXES = st.lists(st.tuples(st.integers(0, 7), st.integers(1, 4)), max_size=3)
SHAPES = st.lists(st.none() | st.integers(0, 10**7), min_size=1, max_size=4)
INT16 = np.dtype("i2")


@given(AXES)
def test_blocks_cover_an_array_once(axes):
    shape, block = tuple(length for length, _ in axes), tuple(step for _, step in axes)
    visits = np.zeros(shape, int)
    for region in grid.blocks(shape, block):
        grid.view_of(visits, region)[...] += 1
    assert (visits == 1).all()


def test_a_region_is_put_together_from_the_blocks_that_cover_it():
    values, region, found = np.arange(63).reshape(7, 9), np.s_[2:7, 4:8], np.zeros((5, 4), int)
    touched = list(grid.positions(grid.covering(region, (3, 4))))
    for position in touched:
        extent = grid.block_region(position, (3, 4), values.shape)
        grid.place_block(found, region, values[extent], extent)
    assert (touched, found.tolist()) == ([(0, 1), (1, 1), (2, 1)], values[region].tolist())


@pytest.mark.parametrize("shape", [(), (0, 2), (5,), (2, 3, 4)])
def test_positions_are_numbered_as_numpy_does(shape):
    coords, numbers = grid.position_array(grid.whole(shape)), np.arange(math.prod(shape))
    assert coords.tolist() == grid.unflatten(numbers, shape).tolist() == list(map(list, np.ndindex(shape)))
    assert grid.flatten(coords, shape).tolist() == numbers.tolist()


@given(SHAPES)
def test_chunks_and_shards_keep_to_their_budgets(shape):
    chunks = grid.choose_chunks(shape, INT16)
    shards = grid.choose_shards(shape, chunks, INT16, always=True)
    assert 0 < grid.nbytes(chunks, INT16) <= grid.CHUNK_BYTES
    assert 0 < grid.nbytes(shards, INT16) <= grid.SHARD_BYTES
    assert math.prod(grid.grid_shape(shards, chunks)) <= grid.MAX_CHUNKS_PER_SHARD
    assert not any(np.remainder(shards, chunks))


def test_chunks_hold_whole_rows_and_only_many_are_sharded():
    assert grid.choose_chunks((10**6, 512), INT16) == (1024, 512)
    assert grid.choose_shards((64 * 1024, 512), (1024, 512), INT16) is None
    assert grid.choose_shards((96 * 1024, 512), (1024, 512), INT16) == (32 * 1024, 512)
