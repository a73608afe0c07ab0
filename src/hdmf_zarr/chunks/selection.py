"""Index expressions as h5py understands them, and their division into chunks."""

import itertools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmf_zarr.model.grid import Region, Shape

#: A chunk's position, the index into that chunk, and the index into the selection's buffer.
Piece = tuple[Shape, tuple[Any, ...], tuple[Any, ...]]


class SelectionError(IndexError, TypeError, ValueError):
    """An index that is malformed. Programs written for zarr catch the first, and those for h5py one of the others."""


@dataclass
class Selection:
    """What is picked on each axis. With ``is_pointwise``, the picks are the coordinates of single points."""

    axes: list[range | np.ndarray]
    shape: Shape
    fields: tuple[str, ...] = ()
    is_pointwise: bool = False

    @classmethod
    def of_region(cls, region: Region) -> "Selection":
        axes: list[range | np.ndarray] = [range(axis.start, axis.stop) for axis in region]
        return cls(axes, tuple(map(len, axes)))

    @property
    def buffer_shape(self) -> Shape:
        """``shape`` with its dropped axes still there, or flat for points."""
        return (math.prod(self.shape),) if self.is_pointwise else tuple(map(len, self.axes))

    def as_region(self) -> Region | None:
        """The box that is picked, if that is all there is to it."""
        if self.is_pointwise or not all(isinstance(axis, range) and axis.step == 1 and axis for axis in self.axes):
            return None
        return tuple(slice(axis[0], axis[-1] + 1) for axis in self.axes)

    def corner(self) -> Shape | None:
        """The lowest position on each axis, or ``None`` if nothing is picked."""
        if 0 in self.shape:
            return None
        return tuple(min(axis[0], axis[-1]) if isinstance(axis, range) else int(axis.min()) for axis in self.axes)

    def check_fields(self, dtype: np.dtype, path: str) -> None:
        for name in self.fields:
            if name not in (dtype.names or ()):
                raise ValueError(f"{path} has no field {name!r}")

    def within_chunk(self, chunks: Shape) -> tuple[Shape, tuple[slice, ...]] | None:
        """The chunk and the index into it, if what is picked is a box within one."""
        coords, inner = [], []
        for picks, step in zip(self.axes, chunks, strict=True):
            if type(picks) is not range or picks.step != 1:
                return None
            number, first = divmod(picks.start, step)
            if not first < (stop := first + len(picks)) <= step:
                return None
            coords.append(number)
            inner.append(slice(first, stop))
        return (tuple(coords), tuple(inner)) if coords else None

    def pieces(self, chunks: Shape) -> Iterator[Piece]:
        if 0 in self.shape:
            return
        if self.is_pointwise:
            points = np.stack(self.axes, axis=1)
            found, owners = np.unique(points // chunks, axis=0, return_inverse=True)
            for coords, (_, rows) in zip(found.tolist(), _group(owners.ravel()), strict=True):
                yield tuple(coords), tuple((points[rows] % chunks).T), (rows,)
            return
        if sum(isinstance(axis, np.ndarray) for axis in self.axes) > 1:  # NumPy would pair the lists up
            for parts in itertools.product(*map(_divide, map(np.asarray, self.axes), chunks)):
                coords, inner, outer = zip(*parts, strict=True)
                yield coords, np.ix_(*inner), np.ix_(*outer)
            return
        for parts in itertools.product(*map(_divide, self.axes, chunks)):
            yield tuple(zip(*parts, strict=True)) or ((), (...,), (...,))  # type: ignore[misc]


class RowRuns(Selection):
    """Runs of whole rows, end to end. They ascend, do not overlap and are not empty.

    It is divided run by run, where a list of all the rows would take longer to sort than they take to read.
    """

    def __init__(self, starts: np.ndarray, stops: np.ndarray, shape: Shape) -> None:
        picked = (int((stops - starts).sum()), *shape[1:])
        super().__init__(list(map(range, picked)), picked)
        self._starts, self._stops = starts, stops

    def pieces(self, chunks: Shape) -> Iterator[Piece]:
        if 0 not in self.shape:
            for parts in itertools.product(self._divide_rows(chunks[0]), *map(_divide, self.axes[1:], chunks[1:])):
                yield tuple(zip(*parts, strict=True))  # type: ignore[misc]

    def _divide_rows(self, step: int) -> Iterator[tuple[int, Any, slice]]:
        touched = np.unique(rows_of(self._starts // step, (self._stops - 1) // step + 1))
        lows = np.searchsorted(self._stops, touched * step, "right")
        highs = np.searchsorted(self._starts, (touched + 1) * step)
        done = 0
        for chunk, low, high in zip(touched.tolist(), lows.tolist(), highs.tolist(), strict=True):
            starts = np.maximum(self._starts[low:high] - chunk * step, 0)
            stops = np.minimum(self._stops[low:high] - chunk * step, step)
            count = int((stops - starts).sum())
            inner = slice(int(starts[0]), int(stops[0])) if high - low == 1 else rows_of(starts, stops)
            yield chunk, inner, slice(done, done + count)
            done += count


def rows_of(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Every position in each run."""
    lengths = stops - starts
    return np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


def joined_runs(starts: np.ndarray, stops: np.ndarray, gap: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Ascending runs without the empty ones, and with those that are at most ``gap`` apart made one."""
    starts, stops = starts[stops > starts], stops[stops > starts]
    is_apart = starts[1:] - stops[:-1] > gap
    return np.r_[starts[:1], starts[1:][is_apart]], np.r_[stops[:-1][is_apart], stops[-1:]]


def _group(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(labels, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        yield int(labels[rows[0]]), rows


def _divide(picks: range | np.ndarray, step: int) -> list[tuple[int, Any, Any]]:
    if isinstance(picks, np.ndarray):
        return [(chunk, picks[rows] - chunk * step, rows) for chunk, rows in _group(picks // step)]
    parts, done = [], 0
    while done < len(picks):
        chunk, first = divmod(picks[done], step)
        room = (step - 1 - first) // picks.step if picks.step > 0 else first // -picks.step
        count = min(room + 1, len(picks) - done)
        stop = first + count * picks.step
        parts.append((chunk, slice(first, stop if stop >= 0 else None, picks.step), slice(done, done + count)))
        done += count
    return parts


@dataclass(frozen=True)
class Outer:
    """An index expression whose lists each pick along their own axis, as in zarr's ``oindex``."""

    key: tuple[Any, ...]


def parse_selection(key: Any, shape: Shape) -> Selection:
    """Beyond h5py, lists may be unsorted or repeat, steps may be negative, and a list per axis picks points."""
    if shape and type(key) in (int, slice):  # whole rows, which loops ask for
        rows, rest = _picks(key, shape[0]), shape[1:]
        return Selection([rows, *map(range, rest)], rest if type(key) is int else (len(rows), *rest))
    given = key.key if isinstance(key, Outer) else key if isinstance(key, tuple) else (key,)
    fields = tuple(item for item in given if isinstance(item, str))
    items = [_as_index(item) for item in given if not isinstance(item, str)]
    if len(items) == 1 and isinstance(items[0], np.ndarray) and items[0].dtype == bool and items[0].ndim > 1:
        if items[0].shape != shape:
            raise SelectionError(f"a mask of shape {items[0].shape} does not fit an array of shape {shape}")
        items = list(np.nonzero(items[0]))
    ellipses = [position for position, item in enumerate(items) if item is ...]
    missing = len(shape) - len(items) + len(ellipses)
    if len(ellipses) > 1 or missing < 0:
        raise SelectionError(f"too many indices for an array with {len(shape)} dimensions")
    gap = ellipses[0] if ellipses else len(items)
    items[gap : gap + 1] = [slice(None)] * missing
    axes = list(map(_picks, items, shape))
    lists = [picks for picks in axes if isinstance(picks, np.ndarray)]
    if (len(lists) > 1 and not isinstance(key, Outer)) or any(picks.ndim > 1 for picks in lists):
        if any(isinstance(item, slice) for item in items):
            raise SelectionError("only one flat index list or mask is allowed, unless every axis has one")
        try:
            points = np.broadcast_arrays(*(picks if isinstance(picks, np.ndarray) else picks[0] for picks in axes))
        except ValueError:
            raise SelectionError(f"index lists of shapes {[picks.shape for picks in lists]} do not pair up") from None
        return Selection([axis.ravel() for axis in points], points[0].shape, fields, is_pointwise=True)
    return Selection(
        axes, tuple(len(picks) for picks, item in zip(axes, items, strict=True) if type(item) is not int), fields
    )


def _as_index(item: Any) -> Any:
    if item is ... or isinstance(item, slice):
        return item
    if hasattr(item, "__index__") and not getattr(item, "ndim", 0):
        return int(operator.index(item))
    array = np.asarray(item)
    if array.ndim == 0 or (array.size and array.dtype.kind not in "biu"):
        raise SelectionError(f"cannot index with {item!r:.60}")
    return array


def _picks(item: Any, length: int) -> range | np.ndarray:
    if isinstance(item, slice):
        return range(*item.indices(length))
    if isinstance(item, np.ndarray) and item.dtype == bool:
        if item.shape != (length,):
            raise SelectionError(f"a mask of shape {item.shape} does not fit an axis of length {length}")
        return np.flatnonzero(item)
    for extreme in (item,) if type(item) is int else (int(item.min()), int(item.max())) if item.size else ():
        if not -length <= extreme < length:
            raise IndexError(f"index {extreme} is out of range for an axis of length {length}")
    if type(item) is int:
        return range(item % length, item % length + 1)
    positions: np.ndarray = item.astype(np.int64)
    return np.where(positions < 0, positions + length, positions)
