"""The time series and tables of an NWB store, read without building containers."""

import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmf_zarr.arrays.zarr_view import TreeSession
from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.edit.buffer import open_array
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.errors import InvalidStoreError, UnsupportedDataError
from hdmf_zarr.formats.links import BrokenLinkError, LinkResolver
from hdmf_zarr.formats.opening import open_for_reading
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.documents import is_group
from hdmf_zarr.formats.zarr3.snapshot import attributes_at, links_at
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import PlaceLike
from hdmf_zarr.query.clocks import Clock, RegularClock, StampedClock


@dataclass
class Series:
    #: Held so that it stays open.
    store: "NWBStore"
    #: Its path and its store, for messages.
    label: str
    data: StoredArray
    timestamps: StoredArray | None
    starting_time: StoredArray | None
    channel_conversion: StoredArray | None

    def values(self, rows: slice) -> np.ndarray:
        return _read(self.data, rows)

    def stamps(self, start: int, stop: int) -> np.ndarray:
        assert self.timestamps is not None
        return _read(self.timestamps, slice(start, stop)).astype(np.float64, copy=False)

    def clock(self) -> Clock:
        shape = self.data.metadata.shape
        try:
            if not shape or not shape[0]:
                raise ValueError("it has no rows of data")
            if self.timestamps is None:
                assert self.starting_time is not None
                rate = _attributes(self.starting_time).get("rate", np.nan)
                return RegularClock.of(float(_read(self.starting_time).item()), float(rate), shape[0])
            if self.timestamps.metadata.shape != shape[:1]:
                raise ValueError(f"it has {shape[0]} rows, but timestamps of shape {self.timestamps.metadata.shape}")
            return StampedClock.of(self.stamps, shape[0])
        except (ValueError, TypeError) as error:
            raise InvalidStoreError(f"cannot cut windows from {self.label}: {error}") from error

    def calibration(self) -> tuple[np.ndarray, float]:
        """The factor, shaped to go with rows of data, and the offset that lead to the series' unit."""
        attributes, shape = _attributes(self.data), self.data.metadata.shape
        factor = np.asarray(attributes.get("conversion", 1.0), np.float64).reshape(())
        if self.channel_conversion is not None:
            channels = _read(self.channel_conversion).astype(np.float64)
            if channels.shape not in (shape[1:2], (1,)):
                raise InvalidStoreError(f"{self.label} has the shape {shape}, but {channels.size} channel conversions")
            factor = factor * channels.reshape(-1, *[1] * (len(shape) - 2))
        return factor, float(attributes.get("offset", 0.0))


class NWBStore:
    def __init__(self, place: PlaceLike, access: Access) -> None:
        self._session = open_for_reading(place, "r", access)
        self._resolver = LinkResolver(self._session, access)
        weakref.finalize(self, _release, self._session).atexit = False
        self.location = self._session.location
        self.object_id = self._session.documents[paths.ROOT]["attributes"].get("object_id")

    def series_path(self, name: str) -> str:
        """The path of the series that has this path, or else is the only one of this name."""
        if "/" in name:
            matches = [path for path in [paths.normalize(name)] if self._is_series(path)]
        else:
            matches = self._series_named(name)
        if len(matches) > 1:
            raise ValueError(f"{self.location} has several series named {name!r}; give one of the paths {matches}")
        if not matches:
            raise KeyError(f"{self.location} has no TimeSeries {name!r}; it has {self._series_named(None)}")
        return matches[0]

    def series(self, path: str) -> Series:
        label = f"{path} in {self.location}"
        names = ("data", "timestamps", "starting_time", "channel_conversion")
        data, *others = (self._array(path, name) for name in names)
        if data is None or data.metadata.dtype.kind not in "biufc":
            raise UnsupportedDataError(f"the data of {label} is not an array of numbers")
        return Series(self, label, data, *others)

    def table_path(self, name: str) -> str:
        path = paths.normalize(name if "/" in name else f"intervals/{name}")
        if "id" not in self._members(path):
            raise KeyError(f"{self.location} has no table {name!r}; its intervals are {self._members('/intervals')}")
        return path

    def column(self, table: str, name: str) -> np.ndarray:
        members = self._members(table)
        if (array := self._array(table, name)) is None:
            raise KeyError(f"{table} in {self.location} has no column {name!r}; it has {members}")
        values, identifiers = _read(array), self._array(table, "id")
        if f"{name}_index" in members or values.dtype.names:
            raise UnsupportedDataError(f"the column {name!r} of {table} in {self.location} is ragged or compound")
        if identifiers is None or not values.ndim or values.shape[:1] != identifiers.metadata.shape:
            raise InvalidStoreError(f"the column {name!r} of {table} in {self.location} does not have one value a row")
        return values

    def _series_named(self, name: str | None) -> list[str]:
        groups = [path for path, document in self._session.documents.items() if is_group(document)]
        linked = [paths.join(group, link) for group in groups for link in links_at(self._session, group)]
        # A link to a series in this store is that same series, so links count only where nothing else matches.
        for candidates in groups, linked:
            if found := [path for path in candidates if name in (None, paths.split(path)[1]) and self._is_series(path)]:
                return found
        return []

    def _is_series(self, path: str) -> bool:
        members = self._members(path)
        return "data" in members and ("timestamps" in members or "starting_time" in members)

    def _members(self, path: str) -> list[str]:
        try:
            session, group = self._resolver.follow(Reference(path), self._session)
        except BrokenLinkError:
            return []
        if not is_group(session.documents[group]):
            return []
        prefix = paths.join(group, "")
        names = (other[len(prefix) :] for other in session.documents if other.startswith(prefix))
        return sorted({name for name in names if name and "/" not in name} | links_at(session, group).keys())

    def _array(self, group: str, name: str) -> StoredArray | None:
        if name not in self._members(group):
            return None
        session, path = self._follow(paths.join(group, name))
        return None if is_group(session.documents[path]) else open_array(session, path)

    def _follow(self, path: str) -> tuple[Session, str]:
        try:
            return self._resolver.follow(Reference(path), self._session)
        except BrokenLinkError as error:
            raise InvalidStoreError(f"the link {path} in {self.location} is broken: {error}") from error


def _release(session: Session) -> None:
    """A session and its arrays refer to each other, so an index's files would stay open until a full collection."""
    session.close()
    session.arrays.clear()
    if isinstance(session, TreeSession):
        del session.source


def _read(array: StoredArray, rows: slice | None = None) -> np.ndarray:
    region = grid.whole(array.metadata.shape)
    return array.select(Selection.of_region(region if rows is None else (rows, *region[1:])))


def _attributes(array: StoredArray) -> dict[str, Any]:
    return attributes_at(array.session, array.path)
