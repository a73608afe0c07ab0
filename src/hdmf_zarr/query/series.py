"""The time series of an NWB file, and the columns that say where to cut them, read without building containers."""

from dataclasses import dataclass

import numpy as np

from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.errors import InvalidStoreError, UnsupportedDataError
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import references_in
from hdmf_zarr.query.clocks import Clock, RegularClock, StampedClock
from hdmf_zarr.query.columns import Table, whole_numbers
from hdmf_zarr.query.open_file import OpenFile


@dataclass
class Series:
    store: "NWBStore"
    path: str
    data: ChunkedSource
    timestamps: ChunkedSource | None
    starting_time: ChunkedSource | None
    channel_conversion: ChunkedSource | None

    @property
    def label(self) -> str:
        return f"{self.path} in {self.store.location}"

    def values(self, rows: slice) -> np.ndarray:
        return _read(self.data, rows)

    def stamps(self, start: int, stop: int) -> np.ndarray:
        assert self.timestamps is not None
        return _read(self.timestamps, slice(start, stop)).astype(np.float64, copy=False)

    def start_and_rate(self) -> tuple[float, float]:
        assert self.starting_time is not None
        rate = self.store.attributes(self.path, "starting_time").get("rate", np.nan)
        return float(_read(self.starting_time).item()), float(np.asarray(rate).item())

    def clock(self) -> Clock:
        shape = self.data.shape
        try:
            if not shape or not shape[0]:
                raise ValueError("it has no rows of data")
            if self.timestamps is None:
                return RegularClock.of(*self.start_and_rate(), shape[0])
            if self.timestamps.shape != shape[:1]:
                raise ValueError(f"it has {shape[0]} rows, but timestamps of shape {self.timestamps.shape}")
            return StampedClock.of(self.stamps, shape[0])
        except (ValueError, TypeError) as error:
            raise InvalidStoreError(f"cannot cut windows from {self.label}: {error}") from error

    def calibration(self) -> tuple[np.ndarray, float]:
        """The factor, shaped to go with rows of data, and the offset that lead to the series' unit."""
        attributes, shape = self.store.attributes(self.path, "data"), self.data.shape
        factor = np.asarray(attributes.get("conversion", 1.0), np.float64).reshape(())
        if self.channel_conversion is not None:
            channels = _read(self.channel_conversion).astype(np.float64)
            if channels.shape not in (shape[1:2], (1,)):
                raise InvalidStoreError(f"{self.label} has the shape {shape}, but {channels.size} channel conversions")
            factor = factor * channels.reshape(-1, *[1] * (len(shape) - 2))
        return factor, float(attributes.get("offset", 0.0))

    def channel_table(self) -> tuple[Table, np.ndarray] | None:
        """The table of its electrodes or ROIs, and the row there of each channel."""
        for region in "electrodes", "rois":
            if (rows := self.region_rows(region)) is not None and (table := self.region_table(region)) is not None:
                return table, rows
        return None

    def region_rows(self, region: str) -> np.ndarray | None:
        """The rows that a member such as ``electrodes`` names, if it has that member."""
        array = self.store.array(self.path, region)
        return None if array is None else whole_numbers(_read(array).ravel(), f"the {region} of {self.label}")

    def region_table(self, region: str) -> Table | None:
        """The table of those rows, which may be in another file."""
        holder, path = self.store.follow(paths.join(self.path, region))
        for reference in references_in({"table": holder.attributes(path).get("table")}):
            snapshot, table = self.store.target(reference, holder)
            file = self.store if snapshot is self.store.snapshot else OpenFile(snapshot.place, snapshot.access)
            return Table(file, table)
        return None


class NWBStore(OpenFile):
    @property
    def identity(self) -> str:
        """What tells this session from others, wherever it lies and in whatever format."""
        # Neither will do alone: scripts repeat an identifier, and a file made from a template keeps its object id.
        stored = self.array(paths.ROOT, "identifier")
        texts = [] if stored is None else _read(stored).ravel().tolist()
        facts = [
            text.decode(errors="replace") if isinstance(text, bytes) else text for text in (self.object_id, *texts)
        ]
        return " ".join(str(fact) for fact in facts if fact) or str(self.location)

    def group_paths(self) -> list[str]:
        """All groups, and the links to groups of other files."""
        groups = list(filter(self.snapshot.is_group, self.snapshot.paths))
        linked = [paths.join(group, link) for group in groups for link in self.snapshot.links(group)]
        outside = [path for path in linked if self.members(path) and self.follow(path)[0] is not self.snapshot]
        return sorted(groups + outside)

    def series_path(self, name: str) -> str:
        """The path of the series that has this path, or else is the only one of this name."""
        if "/" in name:
            matches = [path for path in [paths.normalize(name)] if self.is_series(path)]
        else:
            matches = self._series_named(name)
        if len(matches) > 1:
            raise ValueError(f"{self.location} has several series named {name!r}; give one of the paths {matches}")
        if not matches:
            raise KeyError(f"{self.location} has no TimeSeries {name!r}; it has {self._series_named(None)}")
        return matches[0]

    def series(self, path: str, *, numbers_only: bool = True) -> Series:
        names = ("data", "timestamps", "starting_time", "channel_conversion")
        data, *others = (self.array(path, name) for name in names)
        if data is None or (numbers_only and data.dtype.kind not in "biufc"):
            raise UnsupportedDataError(f"the data of {path} in {self.location} is not an array of numbers")
        return Series(self, path, data, *others)

    def table_path(self, name: str) -> str:
        path = paths.normalize(name if "/" in name else f"intervals/{name}")
        if "id" not in self.members(path):
            raise KeyError(f"{self.location} has no table {name!r}; its intervals are {self.members('/intervals')}")
        return path

    def column(self, table: str, name: str) -> np.ndarray:
        members = self.members(table)
        if (array := self.array(table, name)) is None:
            raise KeyError(f"{table} in {self.location} has no column {name!r}; it has {members}")
        values, identifiers = _read(array), self.array(table, "id")
        if f"{name}_index" in members or values.dtype.names:
            raise UnsupportedDataError(f"the column {name!r} of {table} in {self.location} is ragged or compound")
        if identifiers is None or not values.ndim or values.shape[:1] != identifiers.shape:
            raise InvalidStoreError(f"the column {name!r} of {table} in {self.location} does not have one value a row")
        return values

    def is_series(self, path: str) -> bool:
        members = self.members(path)
        return "data" in members and ("timestamps" in members or "starting_time" in members)

    def _series_named(self, name: str | None) -> list[str]:
        groups = list(filter(self.snapshot.is_group, self.snapshot.paths))
        linked = [paths.join(group, link) for group in groups for link in self.snapshot.links(group)]
        # A link to a series in this store is that same series, so links count only where nothing else matches.
        for candidates in groups, linked:
            if found := [path for path in candidates if name in (None, paths.split(path)[1]) and self.is_series(path)]:
                return found
        return []


def _read(array: ChunkedSource, rows: slice | None = None) -> np.ndarray:
    region = grid.whole(array.shape)
    return array.select(Selection.of_region(region if rows is None else (rows, *region[1:])))
