from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdmf_zarr.query.clocks import RegularClock, StampedClock

quick = settings(max_examples=100, derandomize=True, deadline=None)


def stamped(times):
    def stamps(start, stop):
        return times[start:stop]

    return StampedClock.of(stamps, len(times)), stamps


@quick
@given(
    st.sampled_from(["10", "29.97", "1000", "30000"]),
    st.sampled_from(["0", "0.1", "-3.7", "86400.3"]),
    st.sampled_from(["0.1", "0.3", "0.25", "1.1"]),
    st.integers(0, 1000),
)
def test_rows_at_a_rate_are_those_that_exact_arithmetic_gives(rate, first, duration, number):
    clock = RegularClock.of(float(first), float(rate), 10**9)
    start = float(first) + number * float(duration)
    per_window = Fraction(duration) * Fraction(rate)
    low, high = np.ceil(number * per_window), np.ceil((number + 1) * per_window)
    assert clock.locate(start, start + float(duration), None, None)[0] == slice(low, high)
    rows, times = clock.locate(start, start + float(duration), float(duration), None)
    assert rows == slice(low, low + int(per_window)) and len(times) == int(per_window)


@quick
@given(st.integers(1, 5000), st.sampled_from([2, 50, 10_000]), st.integers(-5, 60), st.integers(0, 30))
def test_a_search_among_timestamps_equals_a_mask(rows, distinct, start, length):
    times = np.sort(np.random.default_rng(rows).integers(distinct, size=rows)) * (50 / distinct)
    clock, stamps = stamped(times)
    found, found_times = clock.locate(start, start + length, None, stamps)
    expected = np.flatnonzero((times >= start) & (times < start + length))
    assert np.arange(rows)[found].tolist() == expected.tolist()
    assert found_times.tolist() == times[expected].tolist()


def test_adjacent_windows_share_out_rounded_timestamps_evenly():
    clock, stamps = stamped(np.arange(3000) / 10)
    found = [clock.locate(number * 0.3, number * 0.3 + 0.3, 0.3, stamps)[0] for number in range(1000)]
    assert found == [slice(3 * number, 3 * number + 3) for number in range(1000)]


@pytest.mark.parametrize("row", [5, 2**20])
@pytest.mark.parametrize(("value", "message"), [(0.5, "go backwards at row {}"), (np.nan, "row {} is not finite")])
def test_unsound_timestamps(row, value, message):
    times = np.arange(2**20 + 10.0)
    times[row] = value
    with pytest.raises(ValueError, match=message.format(row)):
        stamped(times)


def test_a_window_is_covered_if_it_lacks_no_row():
    clock = RegularClock.of(1.0, 10.0, 10)
    spans = np.array([[1.0, 2.0], [0.95, 1.5], [0.9, 1.5], [1.5, 2.01], [np.nan, 1.5]])
    assert clock.covers(*spans.T).tolist() == [True, True, False, False, False]
