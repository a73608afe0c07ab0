import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from hdmf_zarr.chunks.selection import Selection, parse_selection


def gathered(values, chunks, key):
    """What ``key`` picks, put together a chunk at a time."""
    selection = parse_selection(key, values.shape)
    buffer, seen = np.full(selection.buffer_shape, -1), []
    for position, inner, outer in selection.pieces(chunks):
        chunk = values[(*(slice(i * n, (i + 1) * n) for i, n in zip(position, chunks, strict=True)), ...)]
        assert (buffer[outer] == -1).all()
        buffer[outer] = chunk[inner]
        seen.append(position)
    assert len(seen) == len(set(seen))
    return buffer.reshape(selection.shape)


@st.composite
def grids(draw, min_dims=0, min_side=0):
    shape = draw(arrays.array_shapes(min_dims=min_dims, max_dims=3, min_side=min_side, max_side=9))
    return np.arange(np.prod(shape, dtype=int)).reshape(shape), tuple(draw(st.integers(1, 5)) for _ in shape)


@given(grids(), st.data())
def test_ints_slices_and_ellipses_pick_what_numpy_picks(grid, data):
    values, chunks = grid
    key = data.draw(arrays.basic_indices(values.shape))
    assert_array_equal(gathered(values, chunks, key), values[key], strict=True)


@given(grids(1, 1), st.data())
def test_a_list_for_each_axis_picks_points(grid, data):
    values, chunks = grid
    key = data.draw(arrays.integer_array_indices(values.shape))
    assert_array_equal(gathered(values, chunks, key), values[key], strict=True)


@given(grids(1, 1), st.data())
def test_a_list_may_be_unsorted_and_repeat(grid, data):
    values, chunks = grid
    axis = data.draw(st.integers(0, values.ndim - 1))
    picks = data.draw(st.lists(st.integers(-values.shape[axis], values.shape[axis] - 1)))
    key = (*[slice(None)] * axis, picks)
    assert_array_equal(gathered(values, chunks, key), values.take(np.array(picks, int), axis), strict=True)


@pytest.mark.parametrize(
    "key",
    [None, 1.5, [0.5], (0, 0, 0, 0), (..., ...), [True], np.ones((2, 2), bool), ([0], [1], slice(None))],
    ids=repr,
)
@pytest.mark.parametrize("caught_as", [IndexError, TypeError, ValueError])
def test_a_malformed_index_is_the_error_of_zarr_and_of_h5py(key, caught_as):
    with pytest.raises(caught_as):
        parse_selection(key, (3, 4, 5))


def test_lists_must_pair_up():
    with pytest.raises(IndexError, match="do not pair up"):
        parse_selection(([0, 1], [0, 1, 2]), (3, 4))


@pytest.mark.parametrize("key", [3, -4, [0, 3], [-4], np.array([2**63], "u8"), 2**70], ids=repr)
def test_an_index_out_of_range_never_wraps(key):
    with pytest.raises(IndexError, match="out of range"):
        parse_selection(key, (3,))


def test_small_integer_types_do_not_overflow():
    (picks,) = parse_selection(np.array([-1, 127], "i1"), (1000,)).axes
    assert picks.tolist() == [999, 127]


def test_a_long_stride_visits_only_the_chunks_that_it_hits():
    pieces = parse_selection(slice(None, None, 10**14), (10**15,)).pieces((10,))
    assert [position for position, _, _ in pieces] == [(i * 10**13,) for i in range(10)]


def test_a_region_keeps_all_its_axes():
    assert Selection.of_region((slice(2, 3), slice(0, 4))).shape == (1, 4)
