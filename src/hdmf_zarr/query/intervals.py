"""Sets of times, as the ``[start, stop)`` stretches that they are made of."""

from dataclasses import dataclass

import numpy as np

from hdmf_zarr.query.clocks import slack


def finite_slack(times: np.ndarray) -> np.ndarray:
    return slack(np.where(np.isfinite(times), times, 0.0))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Intervals:
    """They ascend, and none is empty or touches the next. The outermost ends may be infinite."""

    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of(cls, starts: np.ndarray, stops: np.ndarray) -> "Intervals":
        """The union of any stretches."""
        order = np.flatnonzero(starts < stops)
        order = order[np.argsort(starts[order])]
        starts, stops = starts[order], np.maximum.accumulate(stops[order])
        is_apart = starts[1:] > stops[:-1] + finite_slack(stops[:-1])
        return cls(np.r_[starts[:1], starts[1:][is_apart]], np.r_[stops[:-1][is_apart], stops[-1:]])

    @classmethod
    def one(cls, start: float, stop: float) -> "Intervals":
        return cls.of(np.array([start], np.float64), np.array([stop], np.float64))

    def __len__(self) -> int:
        return len(self.starts)

    def __invert__(self) -> "Intervals":
        starts, stops = np.r_[-np.inf, self.stops], np.r_[self.starts, np.inf]
        return Intervals(starts[starts < stops], stops[starts < stops])

    def __or__(self, other: "Intervals") -> "Intervals":
        return Intervals.of(np.r_[self.starts, other.starts], np.r_[self.stops, other.stops])

    def __and__(self, other: "Intervals") -> "Intervals":
        return ~(~self | ~other)

    def has(self, times: np.ndarray) -> np.ndarray:
        """Whether each time is in it, by the rule for the edges of windows."""
        begun = np.searchsorted(self.starts - finite_slack(self.starts), times, "right")
        return begun > np.searchsorted(self.stops - finite_slack(self.stops), times, "right")  # type: ignore[no-any-return]

    def around(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Whether each window lies within one stretch, and if so, where that starts and stops."""
        found = np.searchsorted(self.starts, starts + slack(starts), "right") - 1
        lows, highs = np.r_[self.starts, np.nan][found], np.r_[self.stops, np.nan][found]
        return stops - slack(stops) <= highs, lows, highs
