import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from hdmf_zarr.formats.zarr3.record import MAX_OBJECTS, UNKNOWN, ChunkRecord

MASKS = arrays.arrays(bool, arrays.array_shapes(min_side=0, max_dims=3, max_side=4))


@given(MASKS)
def test_it_holds_what_a_mask_does_also_after_json(mask):
    record, block = ChunkRecord.of(np.argwhere(mask)[::-1], mask.shape), (2,) * mask.ndim
    assert (len(record), record.coords().tolist()) == (mask.sum(), np.argwhere(mask).tolist())
    assert [record.checksum(coords) is not None for coords in np.ndindex(mask.shape)] == mask.ravel().tolist()
    assert (record == ChunkRecord.full(mask.shape)) == mask.all()
    assert ChunkRecord.from_json(json.loads(json.dumps(record.to_json(block, block))), block, block) == record


def test_a_position_past_an_edge_is_not_taken_for_one_in_the_next_row():
    assert ChunkRecord.full((2, 2)).checksum((0, 2)) is None


def test_a_change_of_grid_keeps_the_positions_that_are_still_inside():
    changed = ChunkRecord.full((3, 2)).changed((2, 3), {(1, 2): 5, (0, 1): None, (7, 7): None})
    assert changed.coords().tolist() == [[0, 0], [1, 0], [1, 1], [1, 2]]


def test_a_record_of_other_chunks_is_ignored():
    assert ChunkRecord.from_json(ChunkRecord.full((3,)).to_json((10,), (30,)), (20,), (30,)) is None


@pytest.mark.parametrize(
    ("grid", "runs"),
    [([4], [[2, 1]]), ([4], [[0, 5]]), ([4], [[-1, 1]]), ([4.0], []), ([2, 2], []), ([2**40], [[0, MAX_OBJECTS + 1]])],
)
def test_a_malformed_record_is_refused(grid, runs):
    with pytest.raises(ValueError, match="malformed"):
        ChunkRecord.from_json({"chunk_shape": [1], "grid": grid, "runs": runs}, (1,), (4,))


def test_each_object_keeps_its_checksum_through_a_change():
    record = ChunkRecord((2, 2)).changed((2, 2), {(0, 1): 11, (1, 0): 12, (1, 1): 2**32 - 1})
    record = record.changed((2, 3), {(0, 2): 13, (1, 0): None, (0, 1): 14})
    assert [record.checksum(at) for at in np.ndindex(2, 3)] == [None, 14, 13, None, 2**32 - 1, None]


def test_checksums_do_not_count_once_other_software_has_resized_the_array():
    fields = ChunkRecord.full((2,)).with_checksums([7, 8]).to_json((5,), (9,))
    assert [ChunkRecord.from_json(fields, (5,), (rows,)).checksum((1,)) for rows in (9, 10)] == [8, UNKNOWN]
