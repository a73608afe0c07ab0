"""One table of many files, as a stream of Arrow batches of one schema."""

import itertools
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from hdmf_zarr.chunks.selection import joined_runs
from hdmf_zarr.errors import HdmfZarrError, HdmfZarrWarning, NotFoundError, SourceError, UnsupportedDataError
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import REMOTE_CONCURRENCY
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.query import arrow
from hdmf_zarr.query.columns import Column, Table
from hdmf_zarr.query.open_file import OpenFile
from hdmf_zarr.query.sessions import SESSIONS, SessionTable
from hdmf_zarr.query.sources import Source, sources_in
from hdmf_zarr.runtime.display import ByteCounter, Progress, ProgressBar
from hdmf_zarr.runtime.read_ahead import read_ahead
from hdmf_zarr.runtime.threads import check_jobs, default_jobs

Result = TypeVar("Result")

FILE, ROW = "_file", "_row"
BATCH_BYTES = 32 * MIB
#: What the batches that are being filtered may take, and as much again those that are being read.
AHEAD_BYTES = 256 * MIB
#: Files stay open from the look at their types to the first read, which saves opening them twice.
_MAX_KEPT_OPEN = 64
_MAX_REQUESTS = 256


class RowFilter(NamedTuple):
    columns: Sequence[str]
    #: The rows of a batch that pass, if any do. It is only called on the thread that takes the batches, because
    #: polars, which may be waiting there, has no other thread to spare for it.
    passing: Callable[[pa.RecordBatch], pa.RecordBatch | None]


@dataclass(eq=False)
class _File:
    source: Source
    rows: int = 0
    kept: list[Table | SessionTable] = field(default_factory=list)


class Scan:
    """Making one opens every file for its types, and reads no values. Its schema then holds for all batches."""

    def __init__(
        self,
        locations: Any,
        name: str,
        access: Access,
        *,
        columns: Sequence[str] | None,
        skip_bad: bool,
        jobs: int | None = None,
        progress: bool | Progress = False,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a table's name is a text such as 'units', not {name!r:.60}")
        check_jobs(jobs)
        self.name, self.access, self._skip_bad, self._progress = name, access, skip_bad, progress
        files = [_File(source) for source in sources_in(locations, access)]
        is_remote = any(is_url(file.source.name) for file in files)
        self.jobs = jobs or (REMOTE_CONCURRENCY if is_remote else default_jobs())
        self.column_jobs = _MAX_REQUESTS // max(8, min(self.jobs, len(files))) if is_remote else 1
        types = _Types()
        self._files = list(self._described(files, columns, types))
        self.schema, self._clashes = types.schema(), types.clashes
        self.check(columns or ())

    def _described(self, files: list[_File], columns: Sequence[str] | None, types: "_Types") -> Iterator[_File]:
        def describe(position: int) -> tuple[_Visit, Any]:
            visit = _Visit(self, files[position])
            with closing(visit):
                found = visit.attempt(visit.describe, columns)
                if found is not None and position < _MAX_KEPT_OPEN:
                    visit.keep_open()
            return visit, found

        failed = []
        with _Pool(self.jobs) as pool, self._counting("opening", len(files)) as counter:
            for visit, found in pool.ahead((0, partial(describe, position)) for position in range(len(files))):
                if self._is_good(visit):
                    types.add(visit.file.source.name, found)
                    yield visit.file
                else:
                    failed.append(visit.error)
                counter.add(1)
        if len(failed) == len(files):
            raise SourceError(f"no file is left to read {self.name!r} from: {failed[0]}") from failed[0]

    def check(self, columns: Iterable[str]) -> None:
        """A column that cannot be unified only fails the queries that ask for it."""
        for name in columns:
            if name not in self.schema.names:
                raise NotFoundError(f"no table {self.name!r} has a column {name!r}; there are {self.schema.names}")
            if name in self._clashes:
                raise UnsupportedDataError(f"the column {name!r} of {self.name!r} {self._clashes[name]}")

    def with_origin(self, columns: Sequence[str] | None) -> list[str]:
        """These columns, or all, after the two that say where a row is from."""
        return list(dict.fromkeys([FILE, ROW, *(self.schema.names if columns is None else columns)]))

    def schema_of(self, columns: Sequence[str]) -> pa.Schema:
        return pa.schema([self.schema.field(name) for name in columns])

    def batches(
        self, columns: Sequence[str], where: RowFilter | None = None, limit: int | None = None
    ) -> Generator[pa.RecordBatch, None, None]:
        """In the order of files and rows. ``limit`` counts the rows before they are filtered."""
        self.check([*columns, *(where.columns if where else ())])
        if limit is None:
            yield from self._read([_Visit(self, file) for file in self._files], columns, where)
            return
        files = iter(self._files)
        while limit > 0:  # once more for the rows of a file that was skipped
            visits, planned = [], 0
            while planned < limit and (file := next(files, None)):
                visits.append(_Visit(self, file, limit - planned))
                planned += file.rows
            if not visits:
                return
            yield from self._read(visits, columns, where)
            limit -= sum(visit.rows for visit in visits if not visit.error)

    def _read(
        self, visits: list["_Visit"], columns: Sequence[str], where: RowFilter | None
    ) -> Iterator[pa.RecordBatch]:
        """Three steps, each running ahead of the next: open a file, read what the filter needs, read the rest."""
        tested = list(dict.fromkeys([ROW, *(where.columns if where else ())]))
        others = [name for name in columns if name not in tested]

        def open_one(visit: _Visit) -> tuple[_Visit, list[_Part] | None]:
            return visit, visit.attempt(visit.open, tested, others)

        def read(visit: _Visit, part: _Part, names: list[str], then: list[str]) -> tuple[_Visit, Any]:
            return visit, visit.attempt(visit.read, part, names, then)

        def first_reads(pool: _Pool) -> Iterator[tuple[int, Callable[[], Any]]]:
            for visit, parts in pool.ahead((0, partial(open_one, visit)) for visit in visits):
                for part in parts or [_NO_PART]:
                    yield part.cost, partial(read, visit, part, tested, others)

        def second_reads(pool: _Pool) -> Iterator[tuple[int, Callable[[], Any]]]:
            for visit, batch in pool.ahead(first_reads(pool)):
                if where and batch is not None:
                    batch = where.passing(batch)
                for part in visit.attempt(visit.divide_passed, batch, others) or [_NO_PART]:
                    yield part.cost, partial(read, visit, part, others, [])

        try:
            with _Pool(self.jobs) as pool, self._counting("reading", len(visits)) as counter:
                for visit, results in itertools.groupby(pool.ahead(second_reads(pool)), key=lambda result: result[0]):
                    held = []
                    for _, batch in results:
                        if batch is None:
                            continue
                        if self._skip_bad:  # a file has to be whole before any of it is given
                            held.append(batch.select(columns))
                        elif self._is_good(visit):
                            yield batch.select(columns)
                    visit.close()
                    if self._is_good(visit):
                        yield from held
                    counter.add(1)
        finally:
            for visit in visits:
                visit.close()

    @contextmanager
    def _counting(self, step: str, files: int) -> Iterator[ByteCounter]:
        with closing(ProgressBar(" files")) as bar:
            counter = ByteCounter(files, bar.start(step, self._progress))
            counter.add(0)
            yield counter

    def _is_good(self, visit: "_Visit") -> bool:
        if visit.error and not self._skip_bad:
            visit.error.add_note("skip_bad=True leaves out the files that cannot be read")
            raise visit.error
        if visit.error:
            warnings.warn(f"{visit.file.source.name} was skipped: {visit.error}", HdmfZarrWarning, stacklevel=2)
        return visit.error is None


class _Pool(ThreadPoolExecutor):
    def __init__(self, threads: int) -> None:
        super().__init__(threads, thread_name_prefix="hdmf-zarr-tables")
        self.ahead = partial(read_ahead, self, most=threads + 2, budget=AHEAD_BYTES)

    def __exit__(self, *exception: object) -> None:
        self.shutdown(cancel_futures=True)


class _Types:
    """The columns of the files so far, in the order in which they came up."""

    def __init__(self) -> None:
        self._types: dict[str, pa.DataType] = {FILE: arrow.TEXT_TYPE, ROW: pa.int64()}
        #: The first file of each type that a column has.
        self._seen: dict[str, dict[pa.DataType, str]] = {}
        self._declared: dict[str, pa.DataType] = {}
        self.clashes: dict[str, str] = {}

    def add(self, file: str, columns: dict[str, tuple[pa.DataType, pa.DataType]]) -> None:
        for name, (needed, declared) in columns.items():
            seen = self._seen.setdefault(name, {})
            seen.setdefault(needed, file)
            self._declared.setdefault(name, declared)
            try:
                self._types[name] = arrow.unified(self._types.get(name, pa.null()), needed)
            except arrow.TypeClash:
                kinds = [f"{arrow.type_name(type)} in {first}" for type, first in seen.items() if type != pa.null()]
                self.clashes[name] = f"has types that do not go together: {'; '.join(kinds)}"

    def schema(self) -> pa.Schema:
        """A column that is empty in every file has the type that the first gives it."""
        types = dict(self._types)
        for name, declared in self._declared.items():
            with suppress(arrow.TypeClash):
                types[name] = arrow.unified(types[name], declared) if arrow.is_empty(types[name]) else types[name]
        return pa.schema(types)


class _Part(NamedTuple):
    """Rows that are read together."""

    rows: np.ndarray
    #: The bytes that reading them takes.
    cost: int = 0
    #: Their columns that have been read already.
    known: pa.RecordBatch | None = None


_NO_PART = _Part(np.empty(0, np.int64))


class _Visit:
    """One file for the length of one pass. Its first error is noted, and ends all work on it."""

    def __init__(self, scan: Scan, file: _File, limit: int | None = None) -> None:
        self._scan, self.file, self._limit = scan, file, limit
        self.rows = 0
        self.error: Exception | None = None
        self._table: Table | SessionTable | None = None
        self._columns: dict[str, Column] = {}

    def attempt(self, step: Callable[..., Result], *arguments: Any) -> Result | None:
        name = self.file.source.name
        try:
            return None if self.error else step(*arguments)
        except (MemoryError, ImportError):  # they say nothing against the file
            raise
        except Exception as error:
            if isinstance(error, HdmfZarrError) and name in str(error):
                self.error = error
            else:
                self.error = SourceError(f"cannot read {name}: {error}")
                self.error.__cause__ = error
            return None

    def _open_table(self) -> Table | SessionTable:
        source, name = self.file.source, self._scan.name
        if source.error:
            raise SourceError(f"cannot read {source.name}: {source.error}")
        with suppress(IndexError):
            self._table = self.file.kept.pop()
        if self._table is None:
            file = OpenFile(source.place, self._scan.access)
            try:
                self._table = SessionTable(file) if name == SESSIONS else Table.named(file, name)
            except BaseException:
                file.close()
                raise
        if taken := {FILE, ROW}.intersection(self._table.names):
            raise UnsupportedDataError(f"{name!r} in {source.name} has a column {taken.pop()!r}, a name that is kept")
        return self._table

    def describe(self, wanted: Sequence[str] | None) -> dict[str, tuple[pa.DataType, pa.DataType]]:
        """The needed and the declared type of each column. Both are null for one that is not wanted, or is bad."""
        table = self._open_table()
        self.file.rows, types = table.rows, dict.fromkeys(table.names, (pa.null(), pa.null()))
        for name in table.names:
            with suppress(ValueError):  # it fails again if it is read
                if wanted is None or name in wanted:
                    column = table.column(name)
                    types[name] = arrow.needed_type(column), arrow.declared_type(column)
        return types

    def keep_open(self) -> None:
        """But not a single local file: it is quick to open again, and HDF5 lets nobody write to one that is open."""
        assert self._table is not None
        if (snapshot := self._table.file.snapshot).format.is_store or snapshot.place.traits.is_remote:
            self.file.kept.append(self._table)
            self._table = None

    def open(self, tested: list[str], others: list[str]) -> list[_Part]:
        table = self._open_table()
        self._columns = {name: table.column(name) for name in [*tested, *others] if name in table.names}
        for name, column in self._columns.items():
            needed, wanted = arrow.needed_type(column), self._scan.schema.field(name).type
            with suppress(arrow.TypeClash):
                if arrow.unified(wanted, needed) == wanted:
                    continue
            raise SourceError(f"{column.label} has changed its type since the scan was made; scan it again")
        self._run([self._columns[name].prepare for name in tested if name in self._columns])
        self.rows = table.rows if self._limit is None else min(table.rows, self._limit)
        return self._divide(np.arange(self.rows), tested)

    def divide_passed(self, batch: pa.RecordBatch | None, names: list[str]) -> list[_Part]:
        return [] if batch is None else self._divide(arrow.numbers_of(batch[ROW]), names, batch)

    def _divide(self, rows: np.ndarray, names: list[str], known: pa.RecordBatch | None = None) -> list[_Part]:
        if not len(rows):
            return []
        columns = [self._columns[name] for name in names if name in self._columns]
        ends = np.cumsum(
            sum((column.row_bytes(rows) for column in columns), np.full(len(rows), self._name_bytes(names)))
        )
        arrays = [column.data for column in columns if column.data.shape]
        # A batch of fewer rows than a chunk has would decode that chunk again and again.
        band = max((grid.nbytes((min(a.chunks[0], a.shape[0]), *a.shape[1:]), a.dtype) for a in arrays), default=0)
        cuts = np.flatnonzero(np.diff(ends // max(BATCH_BYTES, min(band, AHEAD_BYTES)))) + 1
        # A few rows from each of many chunks take far more room on the way than they do in the end.
        on_the_way = sum(min(grid.nbytes(a.shape, a.dtype), self._scan.jobs * a.chunk_bytes) for a in arrays)
        return [
            _Part(
                rows[low:high],
                int(ends[high - 1] - (ends[low - 1] if low else 0)) + on_the_way,
                None if known is None else known.slice(low, high - low),
            )
            for low, high in itertools.pairwise([0, *cuts.tolist(), len(rows)])
        ]

    def _name_bytes(self, names: list[str]) -> int:
        return 8 + (len(self.file.source.name) if FILE in names else 0)

    def read(self, part: _Part, names: list[str], then: list[str]) -> pa.RecordBatch | None:
        """What the columns of ``then`` need first is fetched at the same time, which saves a round trip."""
        if not len(part.rows):
            return None
        runs = joined_runs(part.rows, part.rows + 1)
        steps: list[Callable[[], Any]] = [partial(self._array, name, part.rows, runs) for name in names]
        arrays = self._run(steps + [self._columns[name].prepare for name in then if name in self._columns])
        known = {} if part.known is None else dict(zip(part.known.schema.names, part.known.columns, strict=True))
        known |= dict(zip(names, arrays, strict=False))
        return pa.RecordBatch.from_arrays(list(known.values()), names=list(known))

    def _array(self, name: str, rows: np.ndarray, runs: tuple[np.ndarray, np.ndarray]) -> pa.Array:
        wanted = self._scan.schema.field(name).type
        if name == FILE:
            return arrow.repeated_text(self.file.source.name, len(rows))
        if name == ROW:
            return arrow.number_array(rows, wanted)
        if (column := self._columns.get(name)) is None:
            return pa.nulls(len(rows), wanted)
        return arrow.column_array(column, column.read(*runs), wanted)

    def _run(self, steps: list[Callable[[], Any]]) -> list[Any]:
        if self._scan.column_jobs == 1:
            return [step() for step in steps]
        # Unlike the threads of ``run_parallel``, these leave a large column free to use threads of its own.
        with ThreadPoolExecutor(self._scan.column_jobs) as pool:
            return list(pool.map(lambda step: step(), steps))

    def close(self) -> None:
        table, self._table, self._columns = self._table, None, {}
        if table is not None:
            table.file.close()
