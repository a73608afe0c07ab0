"""Dividing a reader's windows into parts that share no moment, however they are jittered."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hdmf_zarr.query.intervals import Intervals
from hdmf_zarr.samples.cutting import Placed, StrideCutter


def shares_of(fractions: Any) -> np.ndarray:
    shares = np.asarray(list(fractions) if isinstance(fractions, Iterable) else fractions)
    is_list = shares.ndim == 1 and shares.dtype.kind in "iuf"
    if not (is_list and (shares > 0).all() and abs(shares.sum() - 1) < 1e-6):
        raise ValueError(f"fractions must be positive and add up to 1, such as [0.8, 0.2], not {fractions!r:.80}")
    return shares / shares.sum()


def dealt(count: int, shares: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The part of each of so many things. No part is empty while another has two."""
    sizes = np.floor(shares * count + 1e-9).astype(int)
    sizes[np.argsort(sizes - shares * count, kind="stable")[: count - sizes.sum()]] += 1
    while sizes.min() == 0 and sizes.max() > 1:
        sizes[[sizes.argmin(), sizes.argmax()]] += 1, -1
    return random.permutation(np.repeat(np.arange(len(shares)), sizes))


def by_time(windows: Placed, shares: np.ndarray) -> list[Placed]:
    """Consecutive stretches, each with its share of the time that the windows cover."""
    if not len(covered := Intervals.of(windows.starts, windows.stops)):
        return [windows.taken(slice(0))] * len(shares)
    ends = np.cumsum(covered.stops - covered.starts)
    due = np.cumsum(shares)[:-1] * ends[-1]
    stretches = np.searchsorted(ends, due)
    cuts = [-np.inf, *(covered.stops[stretches] - (ends[stretches] - due)), np.inf]
    return [windows.within(Intervals.one(*cuts[part : part + 2])) for part in range(len(shares))]


def by_own_trials(windows: Placed, shares: np.ndarray, random: np.random.Generator) -> list[Placed]:
    """Of two windows of different parts that overlap, that of the larger part goes."""
    assert windows.rows is not None
    rows, trial_of_window = np.unique(windows.rows, return_inverse=True)
    owners = dealt(len(rows), shares, random)[trial_of_window]
    parts, taken = {}, Intervals.one(0, 0)
    for number in np.argsort(shares, kind="stable").tolist():
        part = windows.taken(owners == number)
        parts[number] = part = part.taken((~taken).around(part.starts, part.stops)[0])
        taken |= Intervals.of(part.starts, part.stops)
    found = []
    for number, part in sorted(parts.items()):
        others = [other for key, other in parts.items() if key != number]
        free = ~_union((other.starts, other.stops) for other in others)
        _, lows, highs = free.around(part.starts, part.stops)
        # Each may move half of the way to the next window of another part.
        found.append(part.limited((lows + part.starts) / 2, (highs + part.stops) / 2))
    return found


def by_trials_of_table(
    windows: Placed,
    cutter: StrideCutter,
    trials: tuple[np.ndarray, np.ndarray],
    shares: np.ndarray,
    random: np.random.Generator,
) -> list[Placed]:
    """Windows are cut anew, from the start of each trial. Time that trials of two parts share is in neither."""
    starts, stops = trials
    allowed = Intervals.of(windows.lows, windows.highs)
    rows = np.array([row for row in range(len(starts)) if allowed & Intervals.one(starts[row], stops[row])], int)
    owners, found = dealt(len(rows), shares, random), []
    for number in range(len(shares)):
        others = rows[owners != number]
        free = allowed & ~Intervals.of(starts[others], stops[others])
        pieces = [(row, free & Intervals.one(starts[row], stops[row])) for row in rows[owners == number].tolist()]
        stretches = [(row, *ends) for row, piece in pieces for ends in zip(piece.starts, piece.stops, strict=True)]
        found.append(cutter.cut_each(stretches))
    return found


def _union(stretches: Iterable[tuple[np.ndarray, np.ndarray]]) -> Intervals:
    return Intervals.of(*np.concatenate([np.empty((2, 0)), *map(np.array, stretches)], axis=1))
