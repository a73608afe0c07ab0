import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr.query.intervals import Intervals

TIMES = np.arange(-1, 22, 0.5)
PAIRS = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), max_size=6)


def of(pairs):
    return Intervals.of(*np.array(pairs, float).reshape(-1, 2).T)


def covered(pairs):
    return np.array([any(start <= time < stop for start, stop in pairs) for time in TIMES])


@given(PAIRS, PAIRS)
def test_they_combine_as_sets_of_times_do(one, other):
    for found, expected in (
        (of(one), covered(one)),
        (~of(one), ~covered(one)),
        (of(one) | of(other), covered(one) | covered(other)),
        (of(one) & of(other), covered(one) & covered(other)),
    ):
        assert found.has(TIMES).tolist() == expected.tolist()
        assert (np.diff(np.c_[found.starts, found.stops].ravel()) > 0).all()


@given(PAIRS)
def test_a_window_is_within_if_all_its_times_are(pairs):
    is_within, lows, highs = of(pairs).around(starts := TIMES[:-3], starts + 2)
    assert is_within.tolist() == [covered(pairs)[at : at + 4].all() for at in range(len(starts))]
    assert ((lows <= starts) & (starts + 2 <= highs))[is_within].all()


def test_rounding_opens_no_gap_and_moves_no_edge():
    assert len(of([(0, 0.3), (3 * 0.1, 1)])) == 1
    assert Intervals.one(3 * 0.1, 7 * 0.1).has(np.array([0.3, 0.7])).tolist() == [True, False]
