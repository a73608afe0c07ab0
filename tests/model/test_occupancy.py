import numpy as np
import pytest

from hdmf_zarr.model.nodes import ArrayNode, Layout, MemorySource
from hdmf_zarr.model.occupancy import occupied_blocks, occupied_regions

ZERO = np.zeros((), "u1")


class Sparse(MemorySource):
    def __init__(self, shape, block, coords):
        super().__init__(np.broadcast_to(ZERO, shape))
        self.block, self.coords = block, np.array(coords, int).reshape(-1, len(shape))

    def occupied(self):
        return self.block, self.coords


def sparse(shape, block, coords):
    return ArrayNode(shape, ZERO.dtype, Sparse(shape, block, coords), layout=Layout(chunks=block))


@pytest.mark.parametrize(("size", "numbers"), [((2, 2), [0, 5]), ((4, 6), [0]), ((3, 3), [0, 1, 3])])
def test_blocks_of_any_size_are_those_that_touch_what_is_stored(size, numbers):
    assert occupied_blocks(sparse((4, 6), (2, 2), [(1, 2), (0, 0)]), size, ZERO).tolist() == numbers


def test_all_is_written_unless_there_are_gaps_that_read_as_the_fill_value():
    assert occupied_blocks(sparse((4,), (2,), []), (3,), ZERO).tolist() == []
    assert occupied_blocks(sparse((4,), (2,), [0]), (2,), np.ones((), "u1")) is None
    assert occupied_blocks(sparse((4,), (2,), [0, 1]), (2,), ZERO) is None


def test_a_pass_visits_what_either_array_stores_and_one_gap():
    step = 1 << 23
    regions = occupied_regions(*(sparse((1000 * step,), (step,), coords) for coords in ([0, 700], [1, 700, 999])))
    assert list(regions) == [(slice(at * step, (at + 1) * step),) for at in (0, 1, 2, 700, 999)]


def test_beside_a_dense_array_it_visits_everything():
    step = 1 << 23
    dense = ArrayNode((5 * step,), ZERO.dtype, MemorySource(np.broadcast_to(ZERO, 5 * step)))
    assert len(list(occupied_regions(sparse(dense.shape, (step,), [0]), dense))) == 5
