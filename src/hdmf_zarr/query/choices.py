"""Choosing rows of a table, such as units or channels, by their positions or by their columns."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from hdmf_zarr.query.columns import Table


class Columns(Mapping[str, np.ndarray]):
    """Some rows of a table. A column is read when it is asked for, and a ragged one holds an array for each row."""

    def __init__(self, find: Callable[[], tuple[Table, Any]]) -> None:
        self._find = find

    @cached_property
    def _found(self) -> tuple[Table, Any]:
        return self._find()

    def __iter__(self) -> Iterator[str]:
        return iter(self._found[0].names)

    def __len__(self) -> int:
        return len(self._found[0].names)

    def __getitem__(self, name: str) -> np.ndarray:
        table, rows = self._found
        if name not in table.names:
            raise KeyError(f"{table.path} in {table.file.location} has no column {name!r}; it has {table.names}")
        if not table.rows:
            return np.empty(0)
        cells = table.column(name).read(np.array([0]), np.array([table.rows]))
        values = cells.values
        for lengths in reversed(cells.lengths):
            values = np.fromiter(np.split(values, np.cumsum(lengths))[:-1], object, len(lengths))
        return values[rows]  # type: ignore[no-any-return]


def chosen(choice: Any, columns: Columns, count: int, what: str) -> np.ndarray:
    """The positions, among ``count``, that a choice comes to. ``what`` names the rows in errors.

    A choice is positions, a slice, a mask, a function of the columns that gives one of those, or a mapping from
    columns to a value, to several values, or to a function of the column that gives a mask.
    """
    if isinstance(choice, Mapping):
        masks = [_mask(_matches(columns[name], wanted, name, what), count, what) for name, wanted in choice.items()]
        return np.flatnonzero(np.logical_and.reduce([np.ones(count, bool), *masks]))
    if callable(choice):
        choice = choice(columns)
    if isinstance(choice, slice):
        return np.arange(count)[choice]
    picks = np.asarray(choice)
    if picks.dtype == bool:
        return np.flatnonzero(_mask(picks, count, what))
    if picks.ndim != 1 or (picks.size and picks.dtype.kind not in "iu"):
        raise TypeError(f"{what} are chosen by a list of positions, a mapping or a function, not by {choice!r:.80}")
    if picks.size and not -count <= int(picks.min()) <= int(picks.max()) < count:
        raise IndexError(f"there are {count} {what}, so not all of {choice!r:.80} are among them")
    picks = picks.astype(np.int64) % max(count, 1)
    if len(np.unique(picks)) < len(picks):
        raise ValueError(f"one of the {what} is chosen twice in {choice!r:.80}")
    return picks


def _matches(values: np.ndarray, wanted: Any, name: str, what: str) -> Any:
    if callable(wanted):
        return wanted(values)
    is_several = isinstance(wanted, Collection) and not isinstance(wanted, str | bytes)
    options = list(wanted) if is_several else [wanted]
    if values.dtype.kind in "biuf" and not any(isinstance(option, str | bytes) for option in options):
        # Compared one by one, 0.1 is also found in a column of float32.
        return np.logical_or.reduce([np.zeros(values.shape, bool), *(values == option for option in options)])
    cells = [cell.decode() if isinstance(cell, bytes) else cell for cell in values.tolist()]
    if not all(isinstance(item, str) for item in (*cells, *options)):
        raise TypeError(f"the column {name!r} of the {what} cannot be compared with {wanted!r:.80}; pass a function")
    return np.array([cell in options for cell in cells], bool)


def _mask(values: Any, count: int, what: str) -> np.ndarray:
    mask = np.asarray(values)
    if mask.shape != (count,) or (count and mask.dtype != bool):
        raise ValueError(f"choosing among {count} {what} takes as many booleans, not {mask.shape} of {mask.dtype}")
    return mask.astype(bool)
