"""Where the windows of one NWB store lie: at a fixed stride, or around the rows of a table."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.query.clocks import Clock, slack
from hdmf_zarr.query.series import NWBStore
from hdmf_zarr.samples.arguments import seconds


class Window(NamedTuple):
    start: float
    stop: float
    #: The row of the table, for a window cut around one.
    row: int | None = None


@dataclass(frozen=True)
class Strides:
    origin: float
    stride: float
    duration: float
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> Window:
        start = self.origin + number * self.stride
        return Window(start, start + self.duration)


@dataclass(frozen=True)
class Trials:
    starts: np.ndarray
    stops: np.ndarray
    rows: np.ndarray
    #: The rows that have no window.
    skipped: list[int]
    #: Whole columns of the table, by name.
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, number: int) -> Window:
        return Window(float(self.starts[number]), float(self.stops[number]), int(self.rows[number]))


class StrideCutter:
    def __init__(self, duration: Any, stride: Any) -> None:
        self.duration = seconds("duration", duration, positive=True)
        self._stride = self.duration if stride is None else seconds("stride", stride, positive=True)

    def __str__(self) -> str:
        return f"duration={self.duration}, stride={self._stride}"

    def cut(self, store: NWBStore, clocks: list[Clock]) -> Strides:
        """As many whole windows as fit in the time that all series share."""
        origin, end = max(clock.first for clock in clocks), min(clock.end for clock in clocks)
        room = end + slack(end) - origin - self.duration
        return Strides(origin, self._stride, self.duration, max(0, math.floor(room / self._stride) + 1))


class TrialCutter:
    def __init__(self, table: str, align_to: str, window: Any, columns: list[str]) -> None:
        if not isinstance(table, str):
            raise TypeError(f"trials must be the name or the path of a table, not {table!r:.80}")
        self._table, self._align_to, self._columns = table, align_to, columns
        self._offsets = None if window is None else _offsets(window)
        self.duration = self._offsets[1] - self._offsets[0] if self._offsets else None

    def __str__(self) -> str:
        return f"trials={self._table!r}, align_to={self._align_to!r}, window={self._offsets}"

    def cut(self, store: NWBStore, clocks: list[Clock]) -> Trials:
        """One window for each row whose times are known and covered by all series."""
        table = store.table_path(self._table)
        anchors = _times(store, table, self._align_to)
        if self._offsets:
            starts, stops = anchors + self._offsets[0], anchors + self._offsets[1]
        else:
            starts, stops = anchors, _times(store, table, "stop_time")
        with np.errstate(invalid="ignore"):
            is_whole = np.logical_and.reduce([starts <= stops, *(clock.covers(starts, stops) for clock in clocks)])
        columns = {name: store.column(table, name) for name in self._columns}
        rows, skipped = np.flatnonzero(is_whole), np.flatnonzero(~is_whole).tolist()
        return Trials(starts[rows], stops[rows], rows, skipped, columns)


def _offsets(window: Any) -> tuple[float, float]:
    if np.shape(window) == (2,):
        start, stop = (seconds("each end of window", offset, positive=False) for offset in window)
        if start < stop:
            return start, stop
    raise ValueError(f"window must be a start and a later stop, such as (-0.5, 1.0), not {window!r:.80}")


def _times(store: NWBStore, table: str, column: str) -> np.ndarray:
    values = store.column(table, column)
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        raise UnsupportedDataError(f"the column {column!r} of {table} in {store.location} does not hold times")
    return values.astype(np.float64)
