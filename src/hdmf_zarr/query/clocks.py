"""When the rows of a time series were recorded, and which of them lie in a window. Times are float64 seconds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

#: Gives the timestamps of the rows from a start to a stop.
ReadStamps = Callable[[int, int], np.ndarray]

_ROWS_PER_MARK = 1024
_ROWS_PER_SCAN = 1024 * _ROWS_PER_MARK


def slack(time: Any) -> Any:
    """How near an edge a time counts as on it, since 3 * 0.1 and 0.3 are meant to be the same time."""
    return 1e-9 + 4 * np.spacing(np.abs(time))


def window_slack(start: float, stop: float) -> float:
    """The same for all edges within one window."""
    return 1e-9 + 4 * math.ulp(max(abs(start), abs(stop)))


def steps_in(duration: float, step: float) -> int:
    """How many whole steps fit."""
    return math.floor((duration + window_slack(0, duration)) / step)


@dataclass(frozen=True)
class Clock(ABC):
    first: float
    last: float
    #: The usual time from one row to the next.
    step: float
    rows: int

    @property
    def end(self) -> float:
        return self.last + self.step

    def covers(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Whether each window would gain no row if the series were longer."""
        begins_inside = start + slack(start) >= self.first
        begins_just_before = start - slack(start) > self.first - self.step
        return (begins_inside | begins_just_before) & (stop - slack(stop) <= self.end)

    @abstractmethod
    def locate(self, start: float, stop: float, duration: float | None, stamps: ReadStamps) -> tuple[slice, np.ndarray]:
        """The rows from ``start`` up to, but without, ``stop``, and their times."""

    @abstractmethod
    def around(self, start: float, stop: float) -> slice:
        """Rows that include those of a window, and the one before and after. Finding them reads nothing."""

    @abstractmethod
    def with_neighbours(self, start: float, stop: float, stamps: np.ndarray | None) -> tuple[slice, np.ndarray]:
        """Just those rows, and their times. ``stamps`` are the timestamps of ``around``, if there are any."""


@dataclass(frozen=True)
class RegularClock(Clock):
    rate: float

    @classmethod
    def of(cls, first: float, rate: float, rows: int) -> "RegularClock":
        if not (math.isfinite(first) and math.isfinite(rate) and rate > 0):
            raise ValueError(f"it starts at {first} with a rate of {rate}")
        return cls(first, (rows - 1) / rate + first, 1 / rate, rows, rate)

    def rows_in(self, duration: float) -> int:
        """How many rows every window of this length holds, wherever it starts."""
        return math.floor((duration + slack(duration)) * self.rate)

    def locate(self, start: float, stop: float, duration: float | None, stamps: ReadStamps) -> tuple[slice, np.ndarray]:
        low = self._row_at(start)
        high = self._row_at(stop) if duration is None else min(self.rows, low + self.rows_in(duration))
        return slice(low, high), np.arange(low, high) / self.rate + self.first

    def around(self, start: float, stop: float) -> slice:
        return slice(max(0, self._row_at(start) - 1), min(self.rows, self._row_at(stop) + 1))

    def with_neighbours(self, start: float, stop: float, stamps: np.ndarray | None) -> tuple[slice, np.ndarray]:
        rows = self.around(start, stop)
        return rows, np.arange(rows.start, rows.stop) / self.rate + self.first

    def _row_at(self, time: float) -> int:
        return min(self.rows, max(0, math.ceil((time - slack(time) - self.first) * self.rate)))


@dataclass(frozen=True)
class StampedClock(Clock):
    #: Evenly spaced rows' timestamps. They lead to a window's rows without all timestamps being held.
    marks: np.ndarray

    @classmethod
    def of(cls, stamps: ReadStamps, rows: int) -> "StampedClock":
        """Reads every timestamp once, because a search among times that are out of order finds the wrong rows."""
        marks, steps, last = [], [], -math.inf
        for low in range(0, rows, _ROWS_PER_SCAN):
            times = stamps(low, min(rows, low + _ROWS_PER_SCAN))
            if not np.isfinite(times).all():
                raise ValueError(f"its timestamp at row {low + np.argmin(np.isfinite(times))} is not finite")
            gaps = np.diff(times, prepend=last)
            if (gaps < 0).any():
                raise ValueError(f"its timestamps go backwards at row {low + np.argmax(gaps < 0)}")
            if len(gaps := gaps[(gaps > 0) & (gaps < math.inf)]):
                steps.append(np.median(gaps))
            marks.append(times[::_ROWS_PER_MARK].copy())
            last = float(times[-1])
        return cls(float(marks[0][0]), last, float(np.median(steps)) if steps else 0.0, rows, np.concatenate(marks))

    def locate(self, start: float, stop: float, duration: float | None, stamps: ReadStamps) -> tuple[slice, np.ndarray]:
        rows = self.around(start, stop)
        times = stamps(rows.start, rows.stop)
        low, high = _search(times, start, stop)
        return slice(rows.start + low, rows.start + high), times[low:high].copy()

    def agrees_with(self, start: float, stop: float, stamps: np.ndarray) -> bool:
        """Whether the timestamps of ``around`` are still those that its marks were taken from."""
        first, found = self.around(start, stop).start // _ROWS_PER_MARK, stamps[::_ROWS_PER_MARK]
        ends_alike = first * _ROWS_PER_MARK + len(stamps) < self.rows or stamps[-1] == self.last
        return bool(ends_alike and (found == self.marks[first : first + len(found)]).all())

    def around(self, start: float, stop: float) -> slice:
        before, after = _search(self.marks, start, stop)
        return slice(max(0, before - 1) * _ROWS_PER_MARK, min(self.rows, after * _ROWS_PER_MARK + 1))

    def with_neighbours(self, start: float, stop: float, stamps: np.ndarray | None) -> tuple[slice, np.ndarray]:
        assert stamps is not None
        offset, (low, high) = self.around(start, stop).start, _search(stamps, start, stop)
        low, high = max(0, low - 1), min(len(stamps), high + 1)
        return slice(offset + low, offset + high), stamps[low:high]


def _search(times: np.ndarray, start: float, stop: float) -> list[int]:
    return np.searchsorted(times, [start - slack(start), stop - slack(stop)]).tolist()  # type: ignore[no-any-return]
