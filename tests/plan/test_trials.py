import numpy as np
import pytest

from hdmf_zarr.model.nodes import ArrayNode, MemorySource
from hdmf_zarr.plan.trials import sample_of


def sample(values, chunks, budget):
    return sample_of(ArrayNode(values.shape, values.dtype, MemorySource(values)), chunks, values.dtype, budget)


def test_blocks_are_whole_distinct_and_spread_along_every_axis():
    blocks = sample(np.arange(1050 * 1000).reshape(1050, 1000), (100, 100), 8 * 80_000).blocks
    corners = np.array([divmod(block[0, 0], 1000) for block in blocks])
    assert {block.shape for block in blocks} == {(100, 100)}
    assert len(np.unique(corners, axis=0)) == 8
    assert (np.ptp(corners, axis=0) >= 700).all()


def test_a_large_chunk_is_tried_in_part():
    assert 1 << 20 <= sample(np.zeros((3000, 3000), "u1"), (3000, 3000), 0).nbytes <= 2 << 20


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_no_values_give_no_sample(shape):
    assert sample(np.zeros(shape), shape, 100) is None
