"""Where the windows of one NWB store lie: at a fixed stride, or around the rows of a table."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hdmf_zarr.errors import InvalidStoreError, UnsupportedDataError
from hdmf_zarr.query.clocks import Clock, slack
from hdmf_zarr.query.intervals import Intervals, finite_slack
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

    def placed(self, low: float, high: float) -> "Placed":
        starts = self.origin + np.arange(self.count) * self.stride
        return Placed.between(low, high, starts, starts + self.duration, None)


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

    def placed(self, low: float, high: float) -> "Placed":
        return replace(Placed.between(low, high, self.starts, self.stops, self.rows), trials=self)


@dataclass(frozen=True)
class Placed:
    """Any windows, each with the limits within which jitter may move it."""

    starts: np.ndarray
    stops: np.ndarray
    rows: np.ndarray | None
    lows: np.ndarray
    highs: np.ndarray
    #: What they were chosen from, if that is a table.
    trials: Trials | None = None

    @classmethod
    def between(cls, low: float, high: float, starts: np.ndarray, stops: np.ndarray, rows: Any) -> "Placed":
        return cls(starts, stops, rows, np.broadcast_to(low, starts.shape), np.broadcast_to(high, starts.shape))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, number: int) -> Window:
        row = None if self.rows is None else int(self.rows[number])
        return Window(float(self.starts[number]), float(self.stops[number]), row)

    def placed(self, low: float, high: float) -> "Placed":
        return self

    def taken(self, picks: Any) -> "Placed":
        rows = None if self.rows is None else self.rows[picks]
        return Placed(self.starts[picks], self.stops[picks], rows, self.lows[picks], self.highs[picks], self.trials)

    def limited(self, lows: np.ndarray, highs: np.ndarray) -> "Placed":
        return replace(self, lows=np.maximum(self.lows, lows), highs=np.minimum(self.highs, highs))

    def within(self, allowed: Intervals) -> "Placed":
        is_inside, lows, highs = allowed.around(self.starts, self.stops)
        return self.limited(lows, highs).taken(is_inside)

    def moved(self, number: int, jitter: float, draw: float) -> Window:
        """``draw``, from 0 to 1, picks evenly among the shifts that its limits allow."""
        start, stop, row = self[number]
        least = min(0.0, max(-jitter, float(self.lows[number]) - start))
        most = max(0.0, min(jitter, float(self.highs[number]) - stop))
        shift = least + draw * (most - least)
        return Window(start + shift, stop + shift, row)


class StrideCutter:
    def __init__(self, duration: Any, stride: Any) -> None:
        self.duration = seconds("duration", duration, positive=True)
        self._stride = self.duration if stride is None else seconds("stride", stride, positive=True)

    def __str__(self) -> str:
        return f"duration={self.duration}, stride={self._stride}"

    def cut(self, store: NWBStore, clocks: list[Clock]) -> Strides:
        """As many whole windows as fit in the time that all series share."""
        return self.fill(*shared_span(clocks))

    def cut_each(self, stretches: list[tuple[int, float, float]]) -> Placed:
        """The windows that fit in each stretch, given as a table's row, a start and a stop."""
        starts = [self.fill(low, high).placed(low, high).starts for _, low, high in stretches]
        rows, lows, highs = np.repeat(np.reshape(stretches, (-1, 3)), list(map(len, starts)), axis=0).T
        joined = np.concatenate([np.empty(0), *starts])
        return Placed(joined, joined + self.duration, rows.astype(np.int64), lows, highs)

    def fill(self, origin: float, end: float) -> Strides:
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
            is_known = (starts <= stops) & np.isfinite(stops - starts)
            is_whole = np.logical_and.reduce([is_known, *(clock.covers(starts, stops) for clock in clocks)])
        columns = {name: store.column(table, name) for name in self._columns}
        rows, skipped = np.flatnonzero(is_whole), np.flatnonzero(~is_whole).tolist()
        return Trials(starts[rows], stops[rows], rows, skipped, columns)


def shared_span(clocks: list[Clock]) -> tuple[float, float]:
    return max(clock.first for clock in clocks), min(clock.end for clock in clocks)


def starts_and_stops(store: NWBStore, name: str) -> tuple[np.ndarray, np.ndarray]:
    table = store.table_path(name)
    return _times(store, table, "start_time"), _times(store, table, "stop_time")


def times_in_table(store: NWBStore, name: str) -> Intervals:
    """A file without ``invalid_times`` has none. Any other table must be there."""
    if name.strip("/") in ("invalid_times", "intervals/invalid_times") and not store.members(
        "/intervals/invalid_times"
    ):
        return Intervals.one(0, 0)
    starts, stops = starts_and_stops(store, name)
    if not (is_sound := starts <= stops).all():
        row = np.argmin(is_sound)
        raise InvalidStoreError(f"row {row} of {name} in {store.location} runs from {starts[row]} to {stops[row]}")
    # A row of no length still marks its moment.
    return Intervals.of(starts, np.maximum(stops, starts + 3 * finite_slack(starts)))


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
