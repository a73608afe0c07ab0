"""One series of one session: which of its rows and channels a window needs, and the fields that they give."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.query.clocks import Clock, RegularClock, steps_in, window_slack
from hdmf_zarr.query.intervals import Intervals
from hdmf_zarr.query.resampling import resampled
from hdmf_zarr.query.series import Series
from hdmf_zarr.samples.cutting import Window


class Resampling(NamedTuple):
    method: str
    #: The seconds from one point of the grid to the next.
    step: float
    max_gap: float


@dataclass(frozen=True)
class Track:
    """What is known of one series in one store, without the store being open. Earlier pickles lack the defaults."""

    path: str
    clock: Clock
    shape: Shape
    dtype: np.dtype
    calibration: tuple[np.ndarray, float] | None
    channels: np.ndarray | None = None
    resampling: Resampling | None = None
    #: The decoded size of the chunks that are used, and of those that any one moment needs.
    nbytes: int = 0
    chunk_bytes: int = 0

    def still_describes(self, series: Series) -> bool:
        """Rows that were appended since change nothing in the windows that were cut. Timestamps are not read."""
        shape = series.data.shape
        if shape[:1] < self.shape[:1] or shape[1:] != self.shape[1:]:
            return False
        if isinstance(self.clock, RegularClock):
            if series.timestamps is not None or series.start_and_rate() != (self.clock.first, self.clock.rate):
                return False
        elif series.timestamps is None:
            return False
        if self.calibration is None:
            return True
        pairs: Any = zip(calibration_of(series, self.channels), self.calibration, strict=True)
        return all(np.array_equal(now, then, equal_nan=True) for now, then in pairs)

    def locate(self, window: Window, duration: float | None, stamps: np.ndarray | None) -> tuple[slice, np.ndarray]:
        """The rows to read, and their times. ``stamps`` are those of ``clock.around`` the window, if it has any."""
        if self.resampling:
            return self.clock.with_neighbours(window.start, window.stop, stamps)
        first = 0 if stamps is None else self.clock.around(window.start, window.stop).start
        return self.clock.locate(window.start, window.stop, duration, lambda a, b: stamps[a - first : b - first])  # type: ignore[index]

    def selection(self, rows: slice) -> Selection:
        axes: list[range | np.ndarray] = [range(rows.start, rows.stop), *map(range, self.shape[1:])]
        if self.channels is not None:
            axes[1] = self.channels
        return Selection(axes, tuple(map(len, axes)))

    def finish(
        self, values: np.ndarray, times: np.ndarray, window: Window, duration: float | None, excluded: Intervals | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.calibration:
            factor, offset = self.calibration
            values = values * factor
            values += offset
        if self.resampling:
            method, step, max_gap = self.resampling
            length = duration or window.stop - window.start + window_slack(window.start, window.stop)
            edges = np.arange(steps_in(length, step) + 1) * step + window.start
            # A neighbour outside the window must not bring in values that were marked as bad.
            valid = ~excluded.has(times) if excluded else ...
            values, times = resampled(method, times[valid], values[valid], edges, max_gap), edges[:-1]
        return values, times


def calibration_of(series: Series, channels: np.ndarray | None) -> tuple[np.ndarray, float]:
    factor, offset = series.calibration()
    return factor[channels] if channels is not None and factor.size > 1 else factor, offset
