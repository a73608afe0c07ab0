"""One table of one file: which columns it has, and their values for some rows, as NumPy arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hdmf_zarr.chunks.selection import joined_runs, rows_of
from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.errors import InvalidStoreError, NotFoundError
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import references_in
from hdmf_zarr.model.dtypes import Kind, kind_of
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.references import Reference
from hdmf_zarr.model.schema import type_of
from hdmf_zarr.query.open_file import OpenFile

#: Where NWB keeps the tables that people know by their bare names, such as ``trials`` and ``electrodes``.
_USUAL_GROUPS = ("/intervals", "/general/extracellular_ephys", "/general/intracellular_ephys", "/events")
_INDEX_SUFFIX = "_index"


@dataclass
class Cells:
    """The values of some rows, end to end."""

    values: np.ndarray
    #: For each level of a ragged column, from the outermost, how long each of its lists is.
    lengths: Sequence[np.ndarray] = ()


class Column:
    """A plain column: one element a row, or one array of a fixed shape."""

    #: How many levels of lists lie around the elements.
    depth = 0

    def __init__(self, data: ChunkedSource) -> None:
        self.data, self.dtype, self.axes = data, data.dtype, data.shape[1:]
        self.label = f"the column {data.path} in {data.location}"

    def __len__(self) -> int:
        return self.data.shape[0]

    def prepare(self) -> None:
        """Fetch what ``row_bytes`` needs."""

    def row_bytes(self, rows: np.ndarray) -> np.ndarray:
        """About how much memory each of these rows takes."""
        return np.full(len(rows), grid.nbytes(self.data.shape[1:], self.data.dtype))

    def read(self, starts: np.ndarray, stops: np.ndarray) -> Cells:
        """Ascending runs of rows, none of which is empty or touches the next."""
        return Cells(self.data.rows(starts, stops))


class RegionColumn(Column):
    """Row numbers in another table. They all get one type, so that they can be joined."""

    def __init__(self, data: ChunkedSource) -> None:
        super().__init__(data)
        self.dtype = np.dtype(np.int64)

    def read(self, starts: np.ndarray, stops: np.ndarray) -> Cells:
        return Cells(whole_numbers(self.data.rows(starts, stops), self.label))


class EnumColumn(Column):
    """Positions in a list of elements, given as those elements."""

    def __init__(self, data: ChunkedSource, elements: ChunkedSource) -> None:
        super().__init__(data)
        self._elements, self.dtype = elements, elements.dtype
        self.axes: Shape = data.shape[1:] + elements.shape[1:]

    def read(self, starts: np.ndarray, stops: np.ndarray) -> Cells:
        positions, elements = self.data.rows(starts, stops), self._elements.read(grid.whole(self._elements.shape))
        if positions.size and not 0 <= positions.min() <= positions.max() < len(elements):
            raise InvalidStoreError(f"{self.label} points outside its {len(elements)} elements")
        return Cells(elements[positions])


class RaggedColumn(Column):
    """Lists of the rows of another column, which may itself be ragged. ``index`` says where each list ends."""

    def __init__(self, index: ChunkedSource, inner: Column) -> None:
        super().__init__(inner.data)
        self._index, self._inner = index, inner
        self.dtype, self.axes, self.depth = inner.dtype, inner.axes, inner.depth + 1
        self._edges: np.ndarray | None = None
        if len(index.shape) != 1:
            raise InvalidStoreError(f"{self.label} has an index of shape {index.shape}")

    def __len__(self) -> int:
        return self._index.shape[0]

    def prepare(self) -> None:
        # Only the outermost index is held whole. The next may have an entry for every spike.
        if self._edges is None:
            self._edges = self._read_edges(np.array([0]), np.array([len(self)]))

    def row_bytes(self, rows: np.ndarray) -> np.ndarray:
        assert self._edges is not None
        mean = grid.nbytes(self.data.shape, self.data.dtype) // max(1, len(self._inner))
        return 8 + (self._edges[rows + 1] - self._edges[rows]) * mean  # type: ignore[no-any-return]

    def read(self, starts: np.ndarray, stops: np.ndarray) -> Cells:
        # A run of lists has one more edge than lists.
        edges = self._read_edges(starts, stops) if self._edges is None else self._edges[rows_of(starts, stops + 1)]
        lasts = np.cumsum(stops + 1 - starts) - 1
        inner = self._inner.read(*joined_runs(edges[lasts - (stops - starts)], edges[lasts]))
        return Cells(inner.values, [np.delete(np.diff(edges), lasts[:-1]), *inner.lengths])

    def _read_edges(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        found, label = self._index.rows(np.maximum(starts - 1, 0), stops), f"the index of {self.label}"
        is_old = kind_of(self._index.dtype) is Kind.REFERENCE and len(found) == len(self)
        edges = _ends_of_regions(found, label) if is_old else whole_numbers(found, label)
        edges = np.r_[0, edges] if 0 in starts[:1] else edges
        if (np.diff(edges, prepend=0, append=len(self._inner)) < 0).any():
            raise InvalidStoreError(
                f"{self.label} is damaged: {self._index.path} goes backwards, or past its {len(self._inner)} values"
            )
        return edges


def _ends_of_regions(elements: np.ndarray, label: str) -> np.ndarray:
    """The previews of NWB 2.0 gave each list as a reference to its region."""
    ends = [0]
    for element in elements.tolist():
        match Reference.from_element(element).region:
            case {"blocks": [[[int(first)], [int(last)]]]} if first == ends[-1]:
                ends.append(last + 1)
            case {"blocks": []}:
                ends.append(ends[-1])
            case _:
                raise InvalidStoreError(f"{label} has regions that do not follow each other")
    return np.array(ends[1:], np.int64)


def whole_numbers(values: np.ndarray, label: str) -> np.ndarray:
    """Some writers store positions as floats."""
    if values.size and (values.dtype.kind not in "iuf" or not (values == np.trunc(values)).all()):
        raise InvalidStoreError(f"{label} holds other values than whole numbers")
    return values.astype(np.int64)


class Table:
    """A ``DynamicTable``. A column is looked at only when it is asked for, so one that is damaged fails alone."""

    def __init__(self, file: OpenFile, path: str) -> None:
        self.file, self.path = file, path
        self._members, attributes = file.members(path), file.attributes(path)
        self._listed = _names(attributes.get("colnames"))
        self._categories = {name: Table(file, paths.join(path, name)) for name in _names(attributes.get("categories"))}
        self.rows = self._array("id").shape[0]
        # Old versions of MatNWB list the ids and the indexes too.
        own = [name for name in ["id", *self._listed] if name not in self._indexes.values()]
        parts = [f"{category}/{name}" for category, table in self._categories.items() for name in table.names]
        self.names: list[str] = list(dict.fromkeys(own + parts))

    @classmethod
    def named(cls, file: OpenFile, name: str) -> "Table":
        """The table at this path, or of this name in one of the usual groups."""
        path = paths.normalize(name)
        for candidate in path, *(group + path for group in _USUAL_GROUPS if "/" not in name):
            if "id" in file.members(candidate):
                return cls(file, candidate)
        while not (members := file.members(path)) and path != paths.ROOT:
            path = paths.split(path)[0]
        raise NotFoundError(f"{file.location} has no table {name!r}; {path} holds {members!r:.400}")

    def column(self, name: str) -> Column:
        category, _, rest = name.partition("/")
        column = self._categories[category].column(rest) if rest and category in self._categories else self._own(name)
        if len(column) != self.rows:
            raise InvalidStoreError(f"{column.label} has {len(column)} rows, but {self.path} has {self.rows} ids")
        return column

    def _own(self, name: str) -> Column:
        column, seen = self._elements(name), {name}
        while (name := self._indexes.get(name, name)) not in seen:
            column = RaggedColumn(self._array(name), column)
            seen.add(name)
        return column

    def _elements(self, name: str) -> Column:
        data = self._array(name)
        if name == "id" or data.dtype.kind not in "iu":
            return Column(data)
        holder, path = self.file.follow(paths.join(self.path, name))
        attributes = holder.attributes(path)
        for reference in references_in({"elements": attributes.get("elements")}):
            snapshot, elements = self.file.target(reference, holder)
            return EnumColumn(data, snapshot.array(elements))
        return RegionColumn(data) if references_in({"table": attributes.get("table")}) else Column(data)

    def _array(self, name: str) -> ChunkedSource:
        if name in self._members:
            snapshot, path = self.file.follow(paths.join(self.path, name))
            if not snapshot.is_group(path) and (array := snapshot.array(path)).shape:
                return array
        raise InvalidStoreError(
            f"the column {name!r} of {self.path} in {self.file.location} is missing, or has no rows"
        )

    @cached_property
    def _indexes(self) -> dict[str, str]:
        """The name of each member's index. An ordinary column may be called ``x_index``, and an index anything."""
        found, table = {}, self.file.follow(self.path)[1]
        for name in self._members:
            stem = name.removesuffix(_INDEX_SUFFIX)
            if name == "id" or (name in self._listed and stem == name):
                continue
            try:
                attributes = self.file.attributes(self.path, name)
            except InvalidStoreError:  # a broken link
                attributes = {}
            targets = [paths.split(target.path) for target in references_in({"target": attributes.get("target")})]
            if targets and targets[0][0] == table:
                found[targets[0][1]] = name
            elif stem != name and (name not in self._listed or targets or type_of(attributes) == "VectorIndex"):
                found[stem] = name
        return found


def _names(attribute: Any) -> list[str]:
    """An empty list of names is stored in many ways."""
    return [str(name) for name in np.ravel(attribute).tolist() if isinstance(name, str) and name]
