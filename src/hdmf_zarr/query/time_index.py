"""The times of a regular series as an xarray index. An hour at 30 kHz would take 0.9 GB as an array."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray
from xarray.indexes import CoordinateTransform, CoordinateTransformIndex, PandasIndex

TIME = "time"
#: Up to here the index is an ordinary one, which every part of xarray knows.
MAX_LISTED_TIMES = 1 << 22


def regular_index(first: float, rate: float, rows: range) -> xarray.Index:
    times = _Times(first, rate, rows)
    return _ComputedIndex(times) if len(rows) > MAX_LISTED_TIMES else times.listed(np.arange(len(rows)))


class _Times(CoordinateTransform):
    def __init__(self, first: float, rate: float, rows: range) -> None:
        super().__init__([TIME], {TIME: len(rows)})
        self.first, self.rate, self.rows = first, rate, rows

    def at(self, positions: Any) -> Any:
        return (self.rows.start + positions * self.rows.step) / self.rate + self.first

    def listed(self, positions: np.ndarray) -> PandasIndex:
        return PandasIndex(self.at(positions), TIME)

    def forward(self, dim_positions: dict[str, Any]) -> dict[Hashable, Any]:
        return {TIME: self.at(dim_positions[TIME])}

    def reverse(self, coord_labels: dict[Hashable, Any]) -> dict[str, Any]:
        return {TIME: ((coord_labels[TIME] - self.first) * self.rate - self.rows.start) / self.rows.step}

    def equals(self, other: CoordinateTransform, **_: Any) -> bool:
        return isinstance(other, _Times) and (self.first, self.rate, self.rows) == (other.first, other.rate, other.rows)


class _ComputedIndex(CoordinateTransformIndex):
    """It selects what an ordinary index of the same times would, and becomes one when few enough are left."""

    transform: _Times

    def to_pandas_index(self) -> Any:
        return self.transform.listed(np.arange(len(self.transform.rows))).index

    def isel(self, indexers: Mapping[Any, Any]) -> xarray.Index | None:
        times, key = self.transform, indexers[TIME]
        if isinstance(key, slice):
            return regular_index(times.first, times.rate, times.rows[key])
        if np.ndim(key) != 1 or getattr(key, "dims", (TIME,)) != (TIME,):
            return None
        positions = np.asarray(key)
        return times.listed(np.flatnonzero(positions) if positions.dtype == bool else positions % len(times.rows))

    def sel(self, labels: dict[Any, Any], method: Any = None, tolerance: Any = None) -> xarray.IndexSelResult:
        times, label = self.transform, labels[TIME]
        count = len(times.rows)
        is_reversed = times.rows.step < 0 or (isinstance(label, slice) and (label.step or 1) < 0)
        if is_reversed or np.asarray(label).dtype == bool:
            return PandasIndex(self.to_pandas_index(), TIME).sel(labels, method, tolerance)
        if isinstance(label, slice):
            low = bisect_left(range(count), -math.inf if label.start is None else label.start, key=times.at)
            high = bisect_right(range(count), math.inf if label.stop is None else label.stop, key=times.at)
            return xarray.IndexSelResult({TIME: slice(low, high, label.step)})
        # Whatever the method, the answer is one of each label's neighbours.
        nearest = np.rint(np.clip(times.reverse({TIME: np.ravel(label)})[TIME], 0, count - 1)).astype(np.int64)
        near = np.unique(np.clip(nearest[:, None] + (-1, 0, 1), 0, count - 1))
        found = times.listed(near).sel(labels, method, tolerance).dim_indexers[TIME]
        is_labelled = isinstance(found, xarray.DataArray | xarray.Variable)
        return xarray.IndexSelResult({TIME: found.copy(data=near[found.values]) if is_labelled else near[found]})
