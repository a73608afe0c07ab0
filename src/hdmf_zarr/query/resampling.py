"""The values of a series on another grid of times. Where nothing was recorded, they are NaN."""

import numpy as np

from hdmf_zarr.query.clocks import slack

METHODS = ("mean", "linear", "nearest", "previous")


def resampled(method: str, times: np.ndarray, values: np.ndarray, edges: np.ndarray, max_gap: float) -> np.ndarray:
    """One row for each step between ``edges``: the mean over the step, or else the value at its start.

    ``times`` ascend, and include the row before the first edge and the one after the last, where there are such.
    """
    values = values.astype(np.promote_types(values.dtype, np.float64), copy=False)
    found = np.full((len(edges) - 1, *values.shape[1:]), np.nan, values.dtype)
    if len(times) and len(found):
        with np.errstate(invalid="ignore"):  # infinite values give NaN
            if method == "mean":
                _average(times, values, edges, found)
            else:
                _pick(method, times, values, edges[:-1], max_gap, found)
    return found


def _average(times: np.ndarray, values: np.ndarray, edges: np.ndarray, found: np.ndarray) -> None:
    cuts = np.searchsorted(times, edges - slack(edges))
    counts = np.diff(cuts)
    if len(steps := np.flatnonzero(counts)):
        found[steps] = np.add.reduceat(values[: cuts[-1]], cuts[steps]) / _by_row(counts[steps], values)


def _pick(
    method: str, times: np.ndarray, values: np.ndarray, grid: np.ndarray, max_gap: float, found: np.ndarray
) -> None:
    margin = slack(grid)
    passed = np.searchsorted(times, grid + margin, "right")
    # Beyond either end, both neighbours are the outermost row.
    before, after = np.maximum(passed - 1, 0), np.minimum(passed, len(times) - 1)
    since, until = grid - times[before], times[after] - grid
    is_on_row = np.abs(since) <= margin
    gaps = np.where(before == after, np.abs(since), times[after] - times[before])
    is_known = is_on_row | (gaps <= max_gap + margin)
    if method == "previous":
        is_known &= passed > 0
    found[:] = values[np.where(until + margin < since, after, before) if method == "nearest" else before]
    if method == "linear":
        inner = np.flatnonzero(~is_on_row & (before != after))
        share = _by_row(since[inner] / gaps[inner], values)
        found[inner] += share * (values[after[inner]] - found[inner])
    found[~is_known] = np.nan


def _by_row(numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
    return numbers.reshape(-1, *[1] * (values.ndim - 1))
