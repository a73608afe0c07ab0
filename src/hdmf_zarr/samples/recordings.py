"""What a reader knows of each session, and finding that out."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.model import grid
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.cached import name_for
from hdmf_zarr.places.disk_cache import cache_in
from hdmf_zarr.places.opening import PlaceLike
from hdmf_zarr.query.choices import Columns, chosen
from hdmf_zarr.query.clocks import RegularClock, steps_in
from hdmf_zarr.query.columns import Table
from hdmf_zarr.query.intervals import Intervals
from hdmf_zarr.query.resampling import METHODS
from hdmf_zarr.query.series import NWBStore, Series
from hdmf_zarr.query.spikes import Spikes
from hdmf_zarr.samples.arguments import seconds
from hdmf_zarr.samples.cutting import Placed, StrideCutter, Strides, TrialCutter, Trials, shared_span, times_in_table
from hdmf_zarr.samples.output import Output
from hdmf_zarr.samples.reader import source_metadata
from hdmf_zarr.samples.spike_fields import SpikeFields
from hdmf_zarr.samples.tracks import Resampling, Track, calibration_of

_STEPS_IN_A_GAP = 10


class Walk(NamedTuple):
    """A session's windows in time order."""

    indices: np.ndarray
    #: About how much each needs that the one before it did not.
    new_bytes: np.ndarray
    #: The size of the chunks that any one window needs.
    chunk_bytes: int


@dataclass(frozen=True)
class Recording:
    """It holds no open file and no bulk data. Earlier pickles lack the defaults."""

    location: str
    object_id: Any
    tracks: dict[str, Track]
    windows: Strides | Trials | Placed
    spikes: Spikes | None = None
    excluded: Intervals | None = None
    known_as: str | None = None

    @property
    def identity(self) -> str:
        return self.known_as or str(self.object_id or self.location)

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return source_metadata(self.location)

    @cached_property
    def trials(self) -> Trials | None:
        return self.windows if isinstance(self.windows, Trials) else getattr(self.windows, "trials", None)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {} if self.trials is None else self.trials.columns

    def placed(self) -> Placed:
        if isinstance(self.windows, Placed):
            return self.windows
        if self.tracks:
            return self.windows.placed(*shared_span([track.clock for track in self.tracks.values()]))
        assert self.spikes
        return self.windows.placed(*self.spikes.span)

    def walk(self, first_index: int) -> Walk:
        windows = self.placed()
        sizes = [(one.nbytes, one.clock.end - one.clock.first, one.chunk_bytes) for one in self.tracks.values()]
        if self.spikes:
            sizes.append((self.spikes.nbytes, self.spikes.span[1] - self.spikes.span[0], self.spikes.block_bytes))
        per_second = sum(nbytes / length for nbytes, length, _ in sizes if length > 0)
        longest = (windows.stops - windows.starts).max(initial=0)
        reach = sum(chunk_bytes for *_, chunk_bytes in sizes) + math.ceil(longest * per_second)
        order = np.argsort(windows.starts, kind="stable")
        steps = np.diff(windows.starts[order], prepend=windows.starts[order[:1]]) * per_second
        return Walk(order + first_index, np.minimum(steps, reach), reach)


class Survey:
    """What is asked of every session. It is not kept, so the functions that choose need not be picklable."""

    def __init__(
        self,
        series: dict[str, str],
        cutter: StrideCutter | TrialCutter,
        output: Output,
        apply_conversion: bool,
        exclude: list[str],
    ) -> None:
        self._series, self._cutter, self._output = series, cutter, output
        self._apply_conversion, self._exclude = apply_conversion, exclude

    def choose(self, spikes: SpikeFields | None, units: Any, channels: Mapping[str, Any] | None) -> None:
        self._spikes, self._units = spikes, units
        self._channels = self._by_key("channels", {} if channels is None else channels)

    def resample(self, methods: Any, rate: Any, max_gap: Any) -> None:
        methods = dict.fromkeys(self._series, methods) if isinstance(methods, str) else methods or {}
        self._methods = self._by_key("resample", methods)
        self._max_gap = max_gap if max_gap in (None, math.inf) else seconds("max_gap", max_gap, positive=True)
        if not self._methods:
            if rate is not None or max_gap is not None:
                raise ValueError(f"rate and max_gap need series and a method to resample them by, one of {METHODS}")
            return
        if odd := [method for method in self._methods.values() if method not in METHODS]:
            raise ValueError(f"resample must be one of {METHODS}, not {odd[0]!r:.80}")
        if (dtype := self._output.dtype) is not None and dtype.kind not in "fc":
            raise ValueError(f"resample needs a floating-point dtype, not {dtype}")
        if rate is None and self._spikes and self._spikes.bin_size:
            self._step = self._spikes.bin_size
        elif isinstance(rate, int | float | np.number) and 0 < rate < math.inf:
            self._step = 1 / float(rate)
        else:
            raise ValueError(f"resample needs a bin_size, or a positive rate in Hz, not {rate!r:.80}")
        if (duration := self._cutter.duration) and not steps_in(duration, self._step):
            raise ValueError(f"a window of {duration} s is shorter than a step at {rate} Hz")

    def of(self, access: Access, place: PlaceLike) -> Recording:
        # Ranks make their readers at the same moment, and one's fetching and sorting serves all.
        disk = cache_in(access.storage_options)
        with disk.turn(name_for("survey", str(place))) if disk else nullcontext():
            return self._recording(NWBStore(place, access))

    def _recording(self, store: NWBStore) -> Recording:
        spikes = None
        tracks = {key: self._track(key, store.series(store.series_path(name))) for key, name in self._series.items()}
        if self._spikes:
            spikes = Spikes(store, self._spikes.table, self._units, self._spikes.disk)
        windows: Strides | Trials
        if spikes and not tracks and isinstance(self._cutter, StrideCutter):
            windows = self._cutter.fill(*spikes.span)
        else:
            windows = self._cutter.cut(store, [track.clock for track in tracks.values()])
        recording = Recording(store.location, store.object_id, tracks, windows, spikes, known_as=store.identity)
        if self._exclude and (excluded := reduce(or_, (times_in_table(store, name) for name in self._exclude))):
            return replace(recording, windows=recording.placed().within(~excluded), excluded=excluded)
        return recording

    def _by_key(self, argument: str, given: Any) -> Mapping[str, Any]:
        if not isinstance(given, Mapping) or given.keys() - self._series.keys():
            raise ValueError(f"{argument} must be a mapping whose keys are among {list(self._series)}: {given!r:.80}")
        return given

    def _track(self, key: str, series: Series) -> Track:
        clock, stored, duration, resampling = series.clock(), series.data, self._cutter.duration, None
        if key in self._methods:
            resampling = Resampling(self._methods[key], self._step, self._max_gap or _STEPS_IN_A_GAP * clock.step)
        elif duration and isinstance(clock, RegularClock) and not clock.rows_in(duration):
            raise ValueError(f"a window of {duration} s is shorter than a row of {series.label}, at {clock.rate} Hz")
        dtype = np.promote_types(stored.dtype, np.float64) if self._apply_conversion or resampling else stored.dtype
        channels = _channels(series, self._channels[key]) if key in self._channels else None
        calibration = calibration_of(series, channels) if self._apply_conversion else None
        counts = list(grid.grid_shape(stored.shape, stored.chunks))
        if channels is not None:
            counts[1] = len(np.unique(channels // stored.chunks[1]))
        chunk_bytes = stored.chunk_bytes * math.prod(counts[1:])
        nbytes = chunk_bytes * counts[0]
        if series.timestamps is not None:
            nbytes, chunk_bytes = nbytes + 8 * clock.rows, chunk_bytes + series.timestamps.chunk_bytes
        dtype = self._output.dtype_for(dtype, series.label)
        return Track(series.path, clock, stored.shape, dtype, calibration, channels, resampling, nbytes, chunk_bytes)


def _channels(series: Series, choice: Any) -> np.ndarray:
    if len(shape := series.data.shape) < 2:
        raise ValueError(f"{series.label} has the shape {shape}, so there are no channels to choose from")

    def table() -> tuple[Table, np.ndarray]:
        if (found := series.channel_table()) is None:
            raise KeyError(f"{series.label} has no table of electrodes or ROIs; choose its channels by position")
        if len(found[1]) != shape[1] or not ((found[1] >= 0) & (found[1] < found[0].rows)).all():
            raise InvalidStoreError(f"{series.label} does not name one row of {found[0].path} for each channel")
        return found

    return chosen(choice, Columns(table), shape[1], f"channels of {series.label}")
