"""The spikes of a units table in time order. NWB stores them by unit, so that a window would touch every unit."""

import bisect
import hashlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmf_zarr.chunks.cache import CACHE
from hdmf_zarr.chunks.selection import joined_runs
from hdmf_zarr.errors import HdmfZarrWarning, InvalidStoreError, StoreChangedError, UnsupportedDataError
from hdmf_zarr.places.cached import name_for
from hdmf_zarr.places.disk_cache import DiskCache
from hdmf_zarr.query.choices import Columns, chosen
from hdmf_zarr.query.columns import Column, Table, whole_numbers
from hdmf_zarr.query.intervals import Intervals
from hdmf_zarr.query.series import NWBStore

#: Units are sorted in groups of about this many bytes of times, which bounds the memory that sorting takes.
_GROUP_BYTES = 32 << 20
_BLOCK_SPIKES = 1 << 14
#: Part of the name of every entry on disk. Another layout would take another.
_LAYOUT = "spikes in time order 1", _BLOCK_SPIKES
_TIME = np.dtype("<f8")

#: Ascending times, and the position of each one's unit among the chosen.
Block = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Observation:
    """When each unit was observed. Most units of a session have the same intervals, which are held once."""

    patterns: list[Intervals]
    pattern_of_unit: np.ndarray
    #: All patterns end to end, and the pattern that each stretch is of.
    starts: np.ndarray
    stops: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, cells: np.ndarray, label: str) -> "Observation":
        numbers: dict[bytes, int] = {}
        patterns: list[Intervals] = []
        pattern_of_unit = []
        for cell in cells:
            if cell.size and (cell.shape[-1:] != (2,) or cell.dtype.kind not in "iuf"):
                raise InvalidStoreError(f"the obs_intervals of {label} are not pairs of times")
            pairs = cell.astype(np.float64).reshape(-1, 2)
            if (number := numbers.setdefault(pairs.tobytes(), len(numbers))) == len(patterns):
                if np.isnan(pairs).any():
                    raise InvalidStoreError(f"one of the obs_intervals of {label} starts or stops at NaN")
                if (pairs[:, 0] > pairs[:, 1]).any():
                    raise InvalidStoreError(f"one of the obs_intervals of {label} stops before it starts")
                patterns.append(Intervals.of(*pairs.T))
            pattern_of_unit.append(number)
        starts, stops = (np.concatenate([getattr(one, end) for one in patterns]) for end in ("starts", "stops"))
        owners = np.repeat(np.arange(len(patterns)), list(map(len, patterns)))
        return cls(patterns, np.array(pattern_of_unit), starts, stops, owners)

    def throughout(self, edges: np.ndarray, margin: float) -> np.ndarray:
        """For each step between edges and each unit, whether it was observed all the time."""
        near = np.flatnonzero((self.starts <= edges[-1] + margin) & (self.stops >= edges[0] - margin))
        is_within = (edges[:-1, None] + margin >= self.starts[near]) & (edges[1:, None] - margin <= self.stops[near])
        steps, stretches = np.nonzero(is_within)
        found = np.zeros((len(edges) - 1, len(self.patterns)), bool)
        found[steps, self.owners[near[stretches]]] = True
        return found.take(self.pattern_of_unit, axis=1)


@dataclass(frozen=True)
class _Group:
    """Some units whose spikes are sorted together, and kept in blocks."""

    #: Their positions among the chosen, in the order of the table.
    units: np.ndarray
    #: A digest of their spikes. So what a cache holds under it is never stale, whatever the format.
    name: str
    #: The first time of each block, and then the last time of all.
    marks: list[float]
    count: int


class Spikes:
    """The finite spike times of chosen units, within their ``obs_intervals``.

    It holds no spikes and no open file. Blocks of spikes lie in the process's cache and on a disk, and those that
    both have lost are sorted again.
    """

    def __init__(self, store: NWBStore, name: str, choice: Any, disk: DiskCache) -> None:
        table = Table.named(store, name)
        self.path, self.label = table.path, f"{table.path} in {store.location}"
        columns = Columns(lambda: (table, slice(None)))
        #: The chosen rows of the table.
        self.rows = chosen(slice(None) if choice is None else choice, columns, table.rows, f"units of {self.label}")
        ids = whole_numbers(columns["id"], f"the ids of {self.label}")
        self.ids, self.uids = ids[self.rows], _lasting_ids(store, table, ids)[self.rows]
        self.observation = None
        self._unit_type = np.dtype("<u2" if len(self.rows) <= 1 << 16 else "<u4")
        self._groups: list[_Group] = []
        column = self._column(table) if table.rows else None
        if column is not None and len(self.rows):
            if "obs_intervals" in table.names:
                self.observation = Observation.of(columns["obs_intervals"][self.rows], self.label)
            column.prepare()
            units = np.argsort(self.rows)
            numbers = np.cumsum(column.row_bytes(self.rows[units])) // _GROUP_BYTES
            groups = (
                self._survey(column, part, disk) for part in np.split(units, np.flatnonzero(np.diff(numbers)) + 1)
            )
            self._groups = [group for group in groups if group.count]

    @property
    def span(self) -> tuple[float, float]:
        """The first and the last spike's time."""
        groups = self._groups
        return (min(one.marks[0] for one in groups), max(one.marks[-1] for one in groups)) if groups else (0.0, 0.0)

    @property
    def nbytes(self) -> int:
        return sum(group.count for group in self._groups) * self._spike_bytes

    @property
    def block_bytes(self) -> int:
        """How much must be at hand to give any one moment."""
        return sum(min(group.count, _BLOCK_SPIKES) for group in self._groups) * self._spike_bytes

    @property
    def is_one_order(self) -> bool:
        """Whether the blocks that ``blocks`` gives follow each other in time."""
        return len(self._groups) <= 1

    def blocks(self, start: float, stop: float, disk: DiskCache, reopen: Callable[[], NWBStore]) -> Iterator[Block]:
        """Those that may have spikes with ``start <= t < stop``. They are shared, and cannot be written to."""
        for group in self._groups:
            marks, count = group.marks, len(group.marks) - 1
            first = max(0, bisect.bisect_left(marks, start) - 1)
            numbers = range(first, bisect.bisect_left(marks, stop, hi=count))
            sorted_again = None
            for number in numbers:
                block: Any = CACHE.get((group.name, number))
                if block is None and sorted_again is None:
                    if (data := disk.get(f"{group.name}/{number}")) is not None:
                        block = self._remember(group.name, number, data)
                    else:
                        sorted_again = self._sort_again(group, reopen(), disk)
                yield block or sorted_again[number]  # type: ignore[index]

    @property
    def _spike_bytes(self) -> int:
        return _TIME.itemsize + self._unit_type.itemsize

    def _column(self, table: Table) -> Column:
        if "spike_times" not in table.names:
            raise KeyError(f"{self.label} has no column 'spike_times'; it has {table.names}")
        column = table.column("spike_times")
        if (
            column.depth != 1
            or column.axes not in ((), (1,))
            or (column.data.shape[0] and column.dtype.kind not in "iuf")
        ):
            raise UnsupportedDataError(f"{column.label} does not hold a list of times for each unit")
        return column

    def _read(self, column: Column, units: np.ndarray) -> tuple[str, np.ndarray, np.ndarray]:
        """A digest, and the spikes unit by unit."""
        cells = column.read(*joined_runs(self.rows[units], self.rows[units] + 1))
        times, lengths = cells.values.astype(_TIME, copy=False).ravel(), cells.lengths[0]
        owners, is_kept = np.repeat(units.astype(self._unit_type), lengths), np.isfinite(times)
        if not is_kept.all():
            message = f"{np.count_nonzero(~is_kept)} spike times of {self.label} are not finite, and are left out"
            warnings.warn(message, HdmfZarrWarning, stacklevel=2)
        if self.observation:
            for unit, stop, length in zip(units, np.cumsum(lengths), lengths, strict=True):
                pattern = self.observation.patterns[self.observation.pattern_of_unit[unit]]
                is_kept[stop - length : stop] &= pattern.has(times[stop - length : stop])
        if not is_kept.all():
            times, owners = times[is_kept], owners[is_kept]
        digest = hashlib.sha256(times.data)
        digest.update(owners.data)
        return name_for(_LAYOUT, self._unit_type.str, digest.hexdigest()), times, owners

    def _survey(self, column: Column, units: np.ndarray, disk: DiskCache) -> _Group:
        name, times, owners = self._read(column, units)
        if not len(times):
            return _Group(units, name, [], 0)
        if (kept := disk.get(f"{name}/marks")) is not None:
            return _Group(units, name, np.frombuffer(kept, _TIME).tolist(), len(times))
        blocks = self._sort(name, times, owners, disk)
        marks = np.array([*(block[0][0] for block in blocks), blocks[-1][0][-1]], _TIME)
        disk.put(f"{name}/marks", marks.tobytes())
        return _Group(units, name, marks.tolist(), len(times))

    def _sort_again(self, group: _Group, store: NWBStore, disk: DiskCache) -> list[Block]:
        table = Table(store, self.path)
        if table.rows > self.rows.max():
            name, times, owners = self._read(self._column(table), group.units)
            if name == group.name:
                return self._sort(name, times, owners, disk)
        raise StoreChangedError(f"the spikes of {self.label} have changed since they were sorted; make a new reader")

    def _sort(self, name: str, times: np.ndarray, owners: np.ndarray, disk: DiskCache) -> list[Block]:
        order, blocks = np.argsort(times, kind="stable"), []
        for number, first in enumerate(range(0, len(order), _BLOCK_SPIKES)):
            picks = order[first : first + _BLOCK_SPIKES]
            data = times[picks].tobytes() + owners[picks].tobytes()
            disk.put(f"{name}/{number}", data)
            blocks.append(self._remember(name, number, data))
        return blocks

    def _remember(self, name: str, number: int, data: Any) -> Block:
        count = len(data) // self._spike_bytes
        block = np.frombuffer(data, _TIME, count), np.frombuffer(data, self._unit_type, count, count * _TIME.itemsize)
        CACHE.put((name, number), block, len(data) + 600)  # type: ignore[arg-type]
        return block


def _lasting_ids(store: NWBStore, table: Table, ids: np.ndarray) -> np.ndarray:
    """They follow from the file alone: not from its place or format, the other sessions, or the choice of units."""
    base = int(name_for(store.identity, store.follow(table.path)[1]), 16) >> 66
    return base + (ids if len(np.unique(ids)) == len(ids) else np.arange(len(ids)))
