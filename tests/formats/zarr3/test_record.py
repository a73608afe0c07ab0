import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from hdmf_zarr.formats.zarr3.record import MAX_OBJECTS, ChunkRecord

MASKS = arrays.arrays(bool, arrays.array_shapes(min_side=0, max_dims=3, max_side=4))


@given(MASKS)
def test_it_holds_what_a_mask_does_also_after_json(mask):
    record, block = ChunkRecord.of(np.argwhere(mask)[::-1], mask.shape), (2,) * mask.ndim
    assert (len(record), record.coords().tolist()) == (mask.sum(), np.argwhere(mask).tolist())
    assert [coords in record for coords in np.ndindex(mask.shape)] == mask.ravel().tolist()
    assert (record == ChunkRecord.full(mask.shape)) == mask.all()
    assert ChunkRecord.from_json(json.loads(json.dumps(record.to_json(block))), block) == record


def test_a_position_past_an_edge_is_not_taken_for_one_in_the_next_row():
    assert (0, 2) not in ChunkRecord.full((2, 2))


def test_a_change_of_grid_keeps_the_positions_that_are_still_inside():
    changed = ChunkRecord.full((3, 2)).changed((2, 3), added=[(1, 2)], removed=[(0, 1), (7, 7)])
    assert changed.coords().tolist() == [[0, 0], [1, 0], [1, 1], [1, 2]]


def test_a_record_of_other_chunks_is_ignored():
    assert ChunkRecord.from_json(ChunkRecord.full((3,)).to_json((10,)), (20,)) is None


@pytest.mark.parametrize(
    ("grid", "runs"),
    [([4], [[2, 1]]), ([4], [[0, 5]]), ([4], [[-1, 1]]), ([4.0], []), ([2, 2], []), ([2**40], [[0, MAX_OBJECTS + 1]])],
)
def test_a_malformed_record_is_refused(grid, runs):
    with pytest.raises(ValueError, match="malformed"):
        ChunkRecord.from_json({"chunk_shape": [1], "grid": grid, "runs": runs}, (1,))
