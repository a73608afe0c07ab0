"""A reader of aligned windows from the time series of many NWB stores."""

import bisect
import itertools
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from hdmf_zarr.errors import HdmfZarrWarning, StoreChangedError
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.disk_cache import DiskCache
from hdmf_zarr.places.locations import canonical
from hdmf_zarr.places.opening import PlaceLike, open_place
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.query.clocks import Clock, RegularClock
from hdmf_zarr.query.series import NWBStore, Series
from hdmf_zarr.runtime.forks import PerProcess
from hdmf_zarr.runtime.lru import Lru
from hdmf_zarr.runtime.threads import Pending, Workers, default_jobs, parallel_map
from hdmf_zarr.samples.arguments import name_list, whole_number
from hdmf_zarr.samples.cutting import StrideCutter, Strides, TrialCutter, Trials, Window
from hdmf_zarr.samples.output import Output
from hdmf_zarr.samples.reader import Reader, Sample, source_metadata

_REMOTE_JOBS = 16


@dataclass(frozen=True)
class _Track:
    """What is known of one series in one store, without the store being open."""

    path: str
    clock: Clock
    shape: Shape
    dtype: np.dtype
    calibration: tuple[np.ndarray, float] | None


@dataclass(frozen=True)
class _Recording:
    location: str
    object_id: Any
    tracks: dict[str, _Track]
    windows: Strides | Trials


class NWBWindowReader(Reader):
    """Reads the same span of time from chosen ``TimeSeries``. ``reader[i]`` is ``(fields, metadata)``.

    Each series gives two fields: its rows under its key, and their times, in float64, under ``"<key>/times"``.

    :param sources: Anything that ``open_nwb`` opens, or a list of such: paths, URLs or zarr stores.
    :param series: Names or paths of the series, or a mapping from the keys to give them to those.
    :param duration: Cut windows of this many seconds from the time that all series share.
    :param stride: The seconds from the start of one such window to the next. By default, ``duration``.
    :param trials: Cut a window for each row of this table instead: a name under ``/intervals``, or a path.
    :param align_to: The table's column of times that a window is measured from.
    :param window: The start and the stop, in seconds from that time. By default it runs to the row's ``stop_time``.
    :param columns: Columns of the table to add: numbers as fields, and text as metadata.
    :param apply_conversion: Give values in each series' unit: ``data * conversion * channel_conversion + offset``.
    :param output: ``"torch"`` for a ``TensorDict``, or ``"numpy"`` for a dict of arrays.
    :param dtype: The type of the data. ``None`` keeps the stored type, or gives converted values as float64.
    :param pin_memory: Pin the tensors, where there is CUDA.
    :param include_index_in_metadata: Give each window's position as ``index``.
    :param storage_options: Options for URLs, such as credentials.
    :param allowed_locations: Places that a remote store or index may lead to, besides its own host.
    :param cache: A folder, or a ``DiskCache``, that keeps what is fetched from URLs.
    :param max_open_stores: How many stores stay open. A local index keeps two files open.
    :param read_ahead: How many windows an iteration reads in advance.
    """

    def __init__(
        self,
        sources: PlaceLike | Iterable[PlaceLike],
        series: Iterable[str] | Mapping[str, str],
        *,
        duration: float | None = None,
        stride: float | None = None,
        trials: str | None = None,
        align_to: str = "start_time",
        window: tuple[float, float] | None = None,
        columns: Iterable[str] = (),
        apply_conversion: bool = False,
        output: Literal["torch", "numpy"] = "torch",
        dtype: Any = "float32",
        pin_memory: bool = False,
        include_index_in_metadata: bool = True,
        storage_options: dict[str, Any] | None = None,
        allowed_locations: Iterable[Any] | None = None,
        cache: str | os.PathLike[str] | DiskCache | None = None,
        max_open_stores: int = 64,
        read_ahead: int = 4,
    ) -> None:
        super().__init__(Output(output, dtype, pin_memory), include_index_in_metadata, read_ahead)
        if apply_conversion and self._output.dtype is not None and self._output.dtype.kind not in "fc":
            raise ValueError(f"apply_conversion needs a floating-point dtype, not {self._output.dtype}")
        self._series = (
            dict(series) if isinstance(series, Mapping) else {key: key for key in name_list("series", series)}
        )
        self._columns = name_list("columns", columns)
        keys = [*self._series_fields(), *self._columns]
        if not name_list("series", self._series.values()) or len(set(keys)) < len(keys):
            raise ValueError(f"at least one series is needed, and each field must have a name of its own: {keys}")
        self._cutter: StrideCutter | TrialCutter
        if trials is not None and duration is None and stride is None:
            self._cutter = TrialCutter(trials, align_to, window, self._columns)
        elif trials is None and duration is not None and (align_to, window, self._columns) == ("start_time", None, []):
            self._cutter = StrideCutter(duration, stride)
        else:
            raise ValueError("pass either duration (with stride), or trials (with align_to, window and columns)")
        self._places = _places(sources)
        self._access = Access.of(storage_options, allowed_locations, cache=cache)
        self._max_open_stores = whole_number("max_open_stores", max_open_stores, 0)
        is_remote = any(isinstance(place, str) and is_url(place) for place in self._places)
        self._jobs = _REMOTE_JOBS if is_remote else default_jobs()
        self._resources: PerProcess[tuple[Workers, Lru[dict[str, Series]]]] = PerProcess()
        self._recordings = parallel_map(partial(self._survey, apply_conversion), self._places, self._jobs)
        self._ends = list(itertools.accumulate(len(recording.windows) for recording in self._recordings))
        self._report_gaps()

    def __len__(self) -> int:
        return self._ends[-1]

    def __repr__(self) -> str:
        sizes = f"stores={len(self._recordings)}, len={len(self)}"
        return f"{type(self).__name__}({sizes}, fields={self.fields}, {self._cutter})"

    @property
    def fields(self) -> list[str]:
        """The keys of each window's fields."""
        columns = _columns_of(self._recordings[0])
        return self._series_fields() + [name for name, values in columns.items() if not values.dtype.hasobject]

    @property
    def skipped_trials(self) -> dict[str, list[int]]:
        """By store, the table's rows that have no window, because a time is NaN or a series does not cover it."""
        cut = ((recording.location, recording.windows) for recording in self._recordings)
        return {str(place): list(found.skipped) for place, found in cut if isinstance(found, Trials) and found.skipped}

    def close(self) -> None:
        """Let go of open stores and threads. A later read opens what it needs again."""
        self._resources.forget()

    def _series_fields(self) -> list[str]:
        return [name for key in self._series for name in (key, f"{key}/times")]

    def _survey(self, apply_conversion: bool, place: PlaceLike) -> _Recording:
        store, tracks, duration = NWBStore(place, self._access), {}, self._cutter.duration
        for key, name in self._series.items():
            path = store.series_path(name)
            series = store.series(path)
            clock, stored = series.clock(), series.data
            if duration and isinstance(clock, RegularClock) and not clock.rows_in(duration):
                raise ValueError(
                    f"a window of {duration} s is shorter than a row of {series.label}, at {clock.rate} Hz"
                )
            dtype = np.promote_types(stored.dtype, np.float64) if apply_conversion else stored.dtype
            calibration = series.calibration() if apply_conversion else None
            tracks[key] = _Track(path, clock, stored.shape, self._output.dtype_for(dtype, series.label), calibration)
        windows = self._cutter.cut(store, [track.clock for track in tracks.values()])
        return _Recording(store.location, store.object_id, tracks, windows)

    def _report_gaps(self) -> None:
        if not len(self):
            first = self._recordings[0]
            spans = {key: (track.clock.first, track.clock.end) for key, track in first.tracks.items()}
            raise ValueError(f"no window fits ({self._cutter}); in {first.location} the series span {spans}")
        if skipped := self.skipped_trials:
            count = sum(map(len, skipped.values()))
            message = f"{count} trials have no window, because a time is NaN or a series does not cover it"
            warnings.warn(f"{message}; see skipped_trials", HdmfZarrWarning, stacklevel=3)
        elif idle := [recording.location for recording in self._recordings if not len(recording.windows)]:
            warnings.warn(
                f"{len(idle)} stores give no window, the first being {idle[0]}", HdmfZarrWarning, stacklevel=3
            )

    def _start(self, index: int) -> Pending[Sample]:
        workers, stores = self._resources.get(lambda: (Workers(self._jobs - 1), Lru(self._max_open_stores)))
        number = bisect.bisect_right(self._ends, index)
        recording = self._recordings[number]
        window = recording.windows[index - self._ends[number] + len(recording.windows)]

        def read() -> Sample:
            opened = stores.get(number) or stores.put(number, self._open(number))
            reads = [workers.start(partial(self._cut, recording, key, opened[key], window)) for key in opened]
            fields = {
                name: values for found in [read() for read in reads[::-1]][::-1] for name, values in found.items()
            }
            metadata: dict[str, Any] = {}
            for name, column in _columns_of(recording).items():
                value = np.array(column[window.row, ...])
                if value.dtype.hasobject:
                    metadata[name] = value.tolist()
                else:
                    fields[name] = value.astype(value.dtype.name)
            metadata |= source_metadata(recording.location) | {"start_time": window.start, "stop_time": window.stop}
            return fields, metadata if window.row is None else metadata | {"trial": window.row}

        return workers.start(read)

    def _open(self, number: int) -> dict[str, Series]:
        recording, store = self._recordings[number], NWBStore(self._places[number], self._access)
        if store.object_id == recording.object_id:
            opened = {key: store.series(track.path) for key, track in recording.tracks.items()}
            shapes = [(opened[key].data.shape, track.shape) for key, track in recording.tracks.items()]
            # Rows that were appended since change nothing in the windows that were cut.
            if all(now[:1] >= then[:1] and now[1:] == then[1:] for now, then in shapes):
                return opened
        raise StoreChangedError(f"{store.location} was replaced after its windows were cut; make a new reader")

    def _cut(self, recording: _Recording, key: str, series: Series, window: Window) -> dict[str, np.ndarray]:
        track = recording.tracks[key]
        rows, times = track.clock.locate(window.start, window.stop, self._cutter.duration, series.stamps)
        values = series.values(rows)
        if track.calibration:
            factor, offset = track.calibration
            values = values * factor
            values += offset
        return {key: values.astype(track.dtype, copy=False), f"{key}/times": times}


def _places(sources: Any) -> list[PlaceLike]:
    """Paths are made absolute, because a worker may have another working directory."""
    is_one = isinstance(sources, str | os.PathLike) or not isinstance(sources, Iterable)
    places = [sources] if is_one else list(sources)
    if not places:
        raise ValueError("sources is empty: there is no store to cut windows from")
    return [canonical(place) if isinstance(place, str | os.PathLike) else open_place(place) for place in places]


def _columns_of(recording: _Recording) -> dict[str, np.ndarray]:
    return recording.windows.columns if isinstance(recording.windows, Trials) else {}
