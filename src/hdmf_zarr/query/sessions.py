"""What a file says of its session and its subject, as a table of one row."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np

from hdmf_zarr.chunks.source import as_chunked
from hdmf_zarr.errors import InvalidStoreError, NotFoundError
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.dtypes import TEXT
from hdmf_zarr.model.nodes import ArrayNode, MemorySource
from hdmf_zarr.query.columns import Cells, Column
from hdmf_zarr.query.open_file import OpenFile

SESSIONS = "sessions"
TIME = np.dtype("M8[us]")

_SUBJECT, _START = "/general/subject", "session_start_time"
_FIRST = ("identifier", "session_id", _START, "utc_offset", "session_description", "subject_id", "species")
_TIMES = (_START, "timestamps_reference_time", "file_create_date", "date_of_birth")
#: Older files have one text where newer ones have a list.
_LISTS = ("experimenter", "keywords", "related_publications", "file_create_date")


class _Field(Column):
    """A whole dataset as one cell."""

    def __init__(self, file: OpenFile, path: str) -> None:
        snapshot, found = file.follow(path)
        super().__init__(snapshot.array(found))
        shape = self.data.shape
        self.label = f"{path} in {file.location}"
        # Some writers store a scalar as an array of one element.
        self.depth = int(paths.split(path)[1] in _LISTS or shape not in ((), (1,)))

    def __len__(self) -> int:
        return 1

    def read(self, starts: np.ndarray, stops: np.ndarray) -> Cells:
        if not len(starts):
            return Cells(np.empty(0, self.dtype), [np.empty(0, np.int64)] * self.depth)
        values = self._converted(np.atleast_1d(self.data.read(grid.whole(self.data.shape))))
        return Cells(values, [np.array([len(values)])] * self.depth)

    def _converted(self, values: np.ndarray) -> np.ndarray:
        return values


class _TimeField(_Field):
    """Something that follows from a date and time in ISO 8601."""

    def __init__(self, file: OpenFile, path: str, dtype: np.dtype, take: Callable[[datetime], Any]) -> None:
        super().__init__(file, path)
        self.dtype, self._take = dtype, take

    def _converted(self, values: np.ndarray) -> np.ndarray:
        from dateutil.parser import parse  # as pynwb does, since files hold more forms than the standard has

        try:
            found = [self._take(parse(text)) if text else None for text in values.ravel().tolist()]
        except (ValueError, TypeError, OverflowError) as error:
            raise InvalidStoreError(f"{self.label} is not a date: {error}") from error
        return np.array(found, self.dtype).reshape(values.shape)


def _in_utc(time: datetime) -> datetime:
    return time if time.tzinfo is None else time.astimezone(UTC).replace(tzinfo=None)


def _offset(time: datetime) -> str | None:
    return f"{offset[:3]}:{offset[3:5]}" if (offset := f"{time:%z}") else None


class SessionTable:
    """The datasets of the root, of ``general`` and of the subject. It stands in for a ``Table``."""

    rows = 1

    def __init__(self, file: OpenFile) -> None:
        self.file = file
        self._columns: dict[str, Callable[[], Column]] = {}
        self._fields: list[str] = []
        for group in paths.ROOT, "/general", _SUBJECT:
            for name in file.members(group):
                self._add(group, name)
        if "identifier" not in self._columns:
            raise NotFoundError(f"{file.location} is not an NWB file: it has no identifier")
        file.snapshot.prefetch(self._fields)
        self._add_attribute("nwb_version", paths.ROOT, "nwb_version")
        if "age" in file.members(_SUBJECT):
            self._add_attribute("age_reference", f"{_SUBJECT}/age", "reference")
        self.names = list(dict.fromkeys([name for name in _FIRST if name in self._columns] + list(self._columns)))

    def column(self, name: str) -> Column:
        return self._columns[name]()

    def _add(self, group: str, name: str) -> None:
        path = paths.join(group, name)
        try:
            snapshot, found = self.file.follow(path)
        except InvalidStoreError:  # a broken link, of which nobody can say that it led to a field
            return
        if snapshot.is_group(found):
            return
        if snapshot is self.file.snapshot:
            self._fields.append(found)
        if name == _START:
            self._columns["utc_offset"] = partial(_TimeField, self.file, path, TEXT, _offset)
        make = partial(_TimeField, dtype=TIME, take=_in_utc) if name in _TIMES else _Field
        is_ambiguous = name in self._columns or (group, name) == (_SUBJECT, "description")
        self._columns[f"{paths.split(group)[1]}_{name}" if is_ambiguous else name] = partial(make, self.file, path)

    def _add_attribute(self, name: str, path: str, attribute: str) -> None:
        found = np.ravel(self.file.attributes(path).get(attribute, ())).tolist()
        if len(found) == 1 and isinstance(found[0], str):
            node = ArrayNode((1,), TEXT, MemorySource(np.array(found, TEXT)))
            self._columns.setdefault(name, lambda: Column(as_chunked(node, path)))
