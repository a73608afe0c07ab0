"""A reader of aligned windows from the time series and the spikes of many NWB stores."""

import bisect
import copy
import hashlib
import itertools
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self, SupportsIndex

import numpy as np

from hdmf_zarr.chunks.cache import CACHE
from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.errors import HdmfZarrWarning, StoreChangedError
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.disk_cache import CacheLike, DiskCache, cache_in
from hdmf_zarr.places.locations import canonical
from hdmf_zarr.places.opening import PlaceLike, open_place
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.query.clocks import StampedClock
from hdmf_zarr.query.series import NWBStore, Series
from hdmf_zarr.runtime.forks import PerProcess
from hdmf_zarr.runtime.lru import Lru
from hdmf_zarr.runtime.threads import Pending, default_jobs, parallel_map
from hdmf_zarr.samples import splitting
from hdmf_zarr.samples.arguments import name_list, seconds, whole_number
from hdmf_zarr.samples.cutting import Placed, StrideCutter, TrialCutter, Window, starts_and_stops
from hdmf_zarr.samples.fetching import Fetcher
from hdmf_zarr.samples.output import Output, as_type
from hdmf_zarr.samples.reader import Reader, Sample
from hdmf_zarr.samples.recordings import Recording, Survey, Walk
from hdmf_zarr.samples.spike_fields import SpikeFields
from hdmf_zarr.samples.subsampling import Epoch
from hdmf_zarr.samples.tracks import Track

_REMOTE_JOBS = 32
#: Each survey of spikes holds a group of them while it sorts.
_MOST_SORTS = 4

# Earlier pickles have these names.
_Track, _Recording = Track, Recording


class NWBWindowReader(Reader):
    """Reads the same span of time from chosen ``TimeSeries`` and units. ``reader[i]`` is ``(fields, metadata)``.

    Each series gives two fields: its rows under its key, and their times, in float64, under ``"<key>/times"``.
    With ``spikes="units"``, there are ``"units/counts"`` and ``"units/counts/times"`` if there is a ``bin_size``, or
    else ``"units/times"`` and ``"units/unit"``; and ``"units/observed"``, ``"units/id"`` and ``"units/uid"``.

    :param sources: Anything that ``open_nwb`` opens, or a list of such: paths, URLs or zarr stores.
    :param series: Names or paths of the series, or a mapping from the keys to give them to those.
    :param spikes: The name or the path of a units table.
    :param bin_size: Count the spikes in bins of this many seconds.
    :param units: Which units to take: a mapping from columns to a value, to several, or to a function of the column;
        a function of all columns that gives a mask; or positions.
    :param channels: By a series' key, which of its channels to take, in the same forms.
    :param resample: Put the series on one grid by ``"mean"``, ``"linear"``, ``"nearest"`` or ``"previous"``. A mapping
        gives methods by key, and leaves the other series as they are.
    :param rate: That grid's rate in Hz. By default it is that of the bins.
    :param max_gap: Resampling gives NaN between rows that are more seconds apart. By default, ten usual steps.
    :param exclude: Tables of intervals that no window may touch, such as ``"invalid_times"``.
    :param jitter: Move each window by a random time of up to so many seconds either way, anew in each epoch.
    :param seed: The seed of the jitter.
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
    :param cache: A folder, or a ``DiskCache``, that keeps what is fetched from URLs, and the spikes in time order.
    :param max_open_stores: How many stores stay open. A local index keeps two files open.
    :param read_ahead: How many windows an iteration reads in advance.
    """

    # What the pickles of earlier releases lack.
    _spikes: SpikeFields | None = None
    _epoch: Epoch | None = None

    def __init__(
        self,
        sources: PlaceLike | Iterable[PlaceLike],
        series: Iterable[str] | Mapping[str, str] = (),
        *,
        spikes: str | None = None,
        bin_size: float | None = None,
        units: Any = None,
        channels: Mapping[str, Any] | None = None,
        resample: str | Mapping[str, str] | None = None,
        rate: float | None = None,
        max_gap: float | None = None,
        exclude: str | Iterable[str] = (),
        jitter: float = 0.0,
        seed: int = 0,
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
        cache: CacheLike | None = None,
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
        name_list("series", self._series.values())
        self._cutter: StrideCutter | TrialCutter
        if trials is not None and duration is None and stride is None:
            self._cutter = TrialCutter(trials, align_to, window, self._columns)
        elif trials is None and duration is not None and (align_to, window, self._columns) == ("start_time", None, []):
            self._cutter = StrideCutter(duration, stride)
        else:
            raise ValueError("pass either duration (with stride), or trials (with align_to, window and columns)")
        self._places = places_of(sources)
        self._access = Access.of(storage_options, allowed_locations, cache=cache)
        if spikes is not None:
            self._spikes = SpikeFields(spikes, bin_size, self._cutter.duration, self._output.dtype, self._disk)
        elif bin_size is not None or units is not None:
            raise ValueError("bin_size and units need spikes, the name of a units table")
        keys = [*self._own_fields(), *self._columns]
        if not self._own_fields() or len(set(keys)) < len(keys):
            raise ValueError(
                f"at least one series or spikes is needed, and each field must have a name of its own: {keys}"
            )
        self._jitter, self._seed = seconds("jitter", jitter, positive=jitter != 0), whole_number("seed", seed, 0)
        self._epoch = Epoch() if jitter else None
        self._max_open_stores = whole_number("max_open_stores", max_open_stores, 0)
        self._jobs = jobs_for(self._places)
        self._resources: PerProcess[tuple[Fetcher, Lru[dict[str, Series]]]] = PerProcess()
        survey = Survey(self._series, self._cutter, self._output, apply_conversion, name_list("exclude", exclude))
        survey.choose(self._spikes, units, channels)
        survey.resample(resample, rate, max_gap)
        jobs = min(self._jobs, _MOST_SORTS) if self._spikes else self._jobs
        recordings = parallel_map(partial(survey.of, self._access), self._places, jobs)
        self._adopt([replace(one, windows=one.placed()) for one in recordings] if jitter else recordings)
        self._report_gaps()
        self._report_empty_choices()

    def __len__(self) -> int:
        return self._ends[-1]

    def __repr__(self) -> str:
        sizes = f"stores={len(self._recordings)}, len={len(self)}"
        return f"{type(self).__name__}({sizes}, fields={self.fields}, {self._cutter})"

    def __getitem__(self, index: SupportsIndex) -> Sample:
        position = self._position(index)
        return self._finish(position, self._read([self._window(position)]).pop)

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Sample]:
        """The samples of one batch. Each chunk that they need is fetched once, and all at the same time."""
        positions = [self._position(index) for index in indices]
        samples = self._read(list(map(self._window, positions)))
        return [self._finish(at, partial(samples.__getitem__, number)) for number, at in enumerate(positions)]

    @property
    def fields(self) -> list[str]:
        """The keys of each window's fields."""
        columns = self._recordings[0].columns
        return self._own_fields() + [name for name, values in columns.items() if not values.dtype.hasobject]

    @property
    def sessions(self) -> list[str]:
        """The location of each store, as ``source_file`` has it."""
        return [str(recording.location) for recording in self._recordings]

    @property
    def session_indices(self) -> list[range]:
        """The indices of each store's windows."""
        return list(itertools.starmap(range, itertools.pairwise([0, *self._ends])))

    @property
    def unit_uids(self) -> np.ndarray:
        """The ``uid`` of every chosen unit, ascending. ``searchsorted`` turns a ``uid`` into a row of an embedding."""
        uids = [recording.spikes.uids for recording in self._recordings if recording.spikes]
        return np.unique(np.concatenate([np.empty(0, np.int64), *uids]))

    @property
    def skipped_trials(self) -> dict[str, list[int]]:
        """By store, the table's rows that have no window, because a time is NaN or a series does not cover it."""
        cut = ((recording.location, recording.trials) for recording in self._recordings)
        return {str(place): list(found.skipped) for place, found in cut if found is not None and found.skipped}

    def set_epoch(self, epoch: int) -> None:
        """Choose the jitter. It reaches a loader's persistent workers too."""
        number = whole_number("epoch", epoch, 0)
        if self._epoch:
            self._epoch.set(number)

    def split(
        self,
        fractions: Sequence[float],
        by: Literal["session", "trial", "time"],
        *,
        seed: int = 0,
        trials: str = "trials",
    ) -> list[Self]:
        """A reader for each fraction. No moment is in the windows of two of them, also with jitter.

        :param fractions: They add up to 1.
        :param by: ``"session"`` deals out whole sessions at random, and ``"trial"`` each session's trials.
            ``"time"`` cuts each session into consecutive stretches.
        :param seed: The seed of the dealing.
        :param trials: The table of trials, for a reader that has a ``duration``. Its windows are cut anew, within each.
        """
        shares, seed = splitting.shares_of(fractions), whole_number("seed", seed, 0)
        numbers = range(len(self._recordings))
        if by == "session":
            # By identity, so that a session that is there twice is in one part, and the order given does not count.
            identities = sorted({one.identity for one in self._recordings if len(one.windows)})
            if len(identities) < len(shares):
                found = f"{len(identities)} different sessions, by object_id and identifier"
                raise ValueError(f"a split into {len(shares)} would leave a part without windows: there are {found}")
            owners = splitting.dealt(len(identities), shares, np.random.default_rng(seed))
            owner_of = dict(zip(identities, owners.tolist(), strict=True))
            parts = [
                {number: one for number, one in enumerate(self._recordings) if owner_of.get(one.identity) == part}
                for part in range(len(shares))
            ]
        elif by in ("trial", "time"):
            cut = parallel_map(partial(self._divided, by, shares, seed, trials), numbers, self._jobs)
            parts = [
                {number: replace(self._recordings[number], windows=cut[number][part]) for number in numbers}
                for part in range(len(shares))
            ]
        else:
            raise ValueError(f"by must be 'session', 'trial' or 'time', not {by!r:.80}")
        sizes = [sum(len(one.windows) for one in part.values()) for part in parts]
        if not all(sizes):
            raise ValueError(f"a split by {by} into {list(shares.tolist())} leaves a part without windows: {sizes}")
        if by == "trial" and isinstance(self._cutter, TrialCutter) and (lost := len(self) - sum(sizes)):
            message = f"{lost} of {len(self)} windows are left out, because they overlap one of another part"
            warnings.warn(message, HdmfZarrWarning, stacklevel=2)
        return list(map(self._part, parts))

    def without_jitter(self) -> Self:
        """A reader of the same windows that always lie where they were cut, as validation wants them."""
        reader = self._part(dict(enumerate(self._recordings)))
        reader._epoch = None
        return reader

    def close(self) -> None:
        """Let go of open stores and threads. A later read opens what it needs again."""
        self._resources.forget()

    # Its windows

    def _own_fields(self) -> list[str]:
        names = [name for key in self._series for name in (key, f"{key}/times")]
        return names + self._spikes.names if self._spikes else names

    def _adopt(self, recordings: list[Recording]) -> None:
        self._recordings = recordings
        self._ends = list(itertools.accumulate(len(recording.windows) for recording in recordings))

    def _part(self, recordings: dict[int, Recording]) -> Self:
        reader = copy.copy(self)
        reader._places, reader._resources = [self._places[number] for number in recordings], PerProcess()
        reader._epoch = self._epoch and Epoch(self._epoch.number)
        reader._adopt(list(recordings.values()))
        return reader

    def _divided(self, by: str, shares: np.ndarray, seed: int, table: str, number: int) -> list[Placed]:
        recording = self._recordings[number]
        windows, random = recording.placed(), np.random.default_rng([seed, _digest(recording.identity)])
        if by == "time":
            return splitting.by_time(windows, shares)
        if isinstance(self._cutter, TrialCutter):
            return splitting.by_own_trials(windows, shares, random)
        trials = starts_and_stops(self._store(number), table)
        return splitting.by_trials_of_table(windows, self._cutter, trials, shares, random)

    def _report_gaps(self) -> None:
        if not len(self):
            first = self._recordings[0]
            spans = {key: (track.clock.first, track.clock.end) for key, track in first.tracks.items()}
            found = f"the series span {spans}"
            if first.spikes and not spans:
                found = f"the spikes of {len(first.spikes.rows)} units span {first.spikes.span}"
            found += f", and {len(first.excluded)} stretches are excluded" if first.excluded else ""
            raise ValueError(f"no window fits ({self._cutter}); in {first.location} {found}")
        if skipped := self.skipped_trials:
            count = sum(map(len, skipped.values()))
            message = f"{count} trials have no window, because a time is NaN or a series does not cover it"
            warnings.warn(f"{message}; see skipped_trials", HdmfZarrWarning, stacklevel=3)
        elif idle := [recording.location for recording in self._recordings if not len(recording.windows)]:
            warnings.warn(
                f"{len(idle)} stores give no window, the first being {idle[0]}", HdmfZarrWarning, stacklevel=3
            )

    def _report_empty_choices(self) -> None:
        """A misspelt value would otherwise train a model on nothing."""
        choices = {"units": [one.spikes.rows for one in self._recordings if one.spikes]}
        for key in self._series:
            channels = (one.tracks[key].channels for one in self._recordings)
            choices[f"channels of {key!r}"] = [picks for picks in channels if picks is not None]
        for what, chosen in choices.items():
            if empty := [one.location for one, picks in zip(self._recordings, chosen, strict=False) if not len(picks)]:
                message = f"{len(empty)} of {len(chosen)} stores give no {what}, the first being {empty[0]}"
                warnings.warn(message, HdmfZarrWarning, stacklevel=3)

    def _window(self, position: int) -> tuple[int, Window]:
        number = bisect.bisect_right(self._ends, position)
        recording = self._recordings[number]
        own = position - (self._ends[number - 1] if number else 0)
        window = recording.windows[own]
        if self._epoch:
            draw = _digest(f"{self._seed} {self._epoch.number} {recording.identity} {window}") / 2**64
            window = recording.placed().moved(own, self._jitter, draw)
        return number, window

    # For the sampler that goes by chunks

    def _walks(self) -> list[Walk]:
        return [one.walk(first) for one, first in zip(self._recordings, [0, *self._ends], strict=False)]

    def _cache_bytes(self, ranks: int) -> int:
        return disk.max_bytes // ranks if (disk := self._disk) else CACHE.limit

    # Reading

    @property
    def _disk(self) -> DiskCache | None:
        return cache_in(self._access.storage_options)

    def _tools(self) -> tuple[Fetcher, Lru[dict[str, Series]]]:
        return self._resources.get(lambda: (Fetcher(self._jobs, self._disk), Lru(self._max_open_stores)))

    def _start(self, index: int) -> Pending[Sample]:
        windows = [self._window(index)]

        def read() -> Sample:
            return self._read(windows)[0]

        return self._tools()[0].workers.start(read) if self._series else read

    def _read(self, windows: list[tuple[int, Window]]) -> list[Sample]:
        samples = []
        for (number, window), fields in zip(windows, self._series_fields(windows), strict=True):
            recording, metadata = self._recordings[number], {}
            if self._spikes and recording.spikes:
                fields |= self._spikes.of(recording.spikes, window.start, window.stop, partial(self._store, number))
            for name, column in recording.columns.items():
                value = np.array(column[window.row, ...])
                if value.dtype.hasobject:
                    metadata[name] = value.tolist()
                else:
                    fields[name] = value.astype(value.dtype.name)
            metadata |= recording.metadata
            metadata["start_time"], metadata["stop_time"] = window.start, window.stop
            if window.row is not None:
                metadata["trial"] = window.row
            samples.append((fields, metadata))
        return samples

    def _series_fields(self, windows: list[tuple[int, Window]]) -> list[dict[str, np.ndarray]]:
        """In three waves: the stores are opened, then the timestamps come, and then the rows."""
        found: list[dict[str, np.ndarray]] = [{} for _ in windows]
        if not self._series:
            return found
        (fetcher, stores), duration = self._tools(), self._cutter.duration
        opened: dict[int, Any] = {number: stores.get(number) for number, _ in windows}
        closed = [number for number, series in opened.items() if series is None]
        opened |= zip(closed, fetcher.run([partial(self._open, number) for number in closed]), strict=True)
        cuts = [
            (fields, key, self._recordings[number], track, opened[number][key], window)
            for (number, window), fields in zip(windows, found, strict=True)
            for key, track in self._recordings[number].tracks.items()
        ]
        stamped = {
            at: (series.timestamps, Selection.of_region((track.clock.around(window.start, window.stop),)))
            for at, (*_, track, series, window) in enumerate(cuts)
            if series.timestamps is not None
        }
        read = fetcher.read(list(stamped.values()))
        stamps = {at: values.astype(np.float64, copy=False) for at, values in zip(stamped, read, strict=True)}
        for at, values in stamps.items():
            *_, track, series, window = cuts[at]
            if isinstance(track.clock, StampedClock) and not track.clock.agrees_with(window.start, window.stop, values):
                raise _changed(series.label)
        located = [track.locate(window, duration, stamps.get(at)) for at, (*_, track, _, window) in enumerate(cuts)]
        requests = [(cut[4].data, cut[3].selection(rows)) for cut, (rows, _) in zip(cuts, located, strict=True)]
        for cut, (_, times), values in zip(cuts, located, fetcher.read(requests), strict=True):
            fields, key, recording, track, series, window = cut
            rows, row_times = track.finish(values, times, window, duration, recording.excluded)
            fields[key], fields[f"{key}/times"] = as_type(rows, track.dtype, series.label), row_times
        return found

    def _store(self, number: int) -> NWBStore:
        store = NWBStore(self._places[number], self._access)
        if store.object_id != self._recordings[number].object_id:
            raise _changed(store.location, "was replaced")
        return store

    def _open(self, number: int) -> dict[str, Series]:
        fetcher, stores = self._tools()
        with fetcher.turn(number):
            if (opened := stores.get(number)) is not None:
                return opened
            store, tracks = self._store(number), self._recordings[number].tracks
            opened = {key: store.series(track.path) for key, track in tracks.items()}
            for key, track in tracks.items():
                if not track.still_describes(opened[key]):
                    raise _changed(opened[key].label)
            return stores.put(number, opened)


def _changed(what: str, how: str = "was changed") -> StoreChangedError:
    return StoreChangedError(f"{what} {how} after its windows were cut; make a new reader")


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(os.fsencode(text), digest_size=8).digest())


def jobs_for(places: list[PlaceLike]) -> int:
    return _REMOTE_JOBS if any(isinstance(place, str) and is_url(place) for place in places) else default_jobs()


def places_of(sources: Any) -> list[PlaceLike]:
    """Paths are made absolute, because a worker may have another working directory."""
    is_one = isinstance(sources, str | os.PathLike) or not isinstance(sources, Iterable)
    places = [sources] if is_one else list(sources)
    if not places:
        raise ValueError("sources is empty: there is no store to cut windows from")
    return [canonical(place) if isinstance(place, str | os.PathLike) else open_place(place) for place in places]
