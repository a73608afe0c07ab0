"""The record of which chunks or shards of an array we wrote, so that a missing one is noticed."""

import bisect
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmf_zarr.model.grid import Shape, flatten, unflatten

MAX_OBJECTS = 1 << 27


@dataclass(frozen=True)
class ChunkRecord:
    """Runs of row-major positions in ``grid``. ``edges`` alternates each run's start and stop.

    The grid is the one at the time of writing, so the record survives a resize by another writer.
    """

    grid: Shape
    edges: tuple[int, ...] = ()

    @classmethod
    def full(cls, grid: Shape) -> "ChunkRecord":
        return cls(grid, (0, math.prod(grid)) if math.prod(grid) else ())

    @classmethod
    def of(cls, coords: np.ndarray, grid: Shape) -> "ChunkRecord":
        numbers = np.unique(flatten(coords[(coords < np.array(grid, dtype=np.int64)).all(axis=1)], grid))
        if not len(numbers):
            return cls(grid)
        breaks = np.flatnonzero(np.diff(numbers) > 1)
        runs = np.stack([np.r_[numbers[0], numbers[breaks + 1]], np.r_[numbers[breaks], numbers[-1]] + 1], axis=1)
        return cls(grid, tuple(runs.ravel().tolist()))

    def __contains__(self, coords: Shape) -> bool:
        number = 0
        for position, length in zip(coords, self.grid, strict=True):
            if position >= length:
                return False
            number = number * length + position
        return bisect.bisect_right(self.edges, number) % 2 == 1

    def __len__(self) -> int:
        return self.count

    @property
    def count(self) -> int:
        """As ``len``, which cannot give more than 2^63."""
        return sum(self.edges[1::2]) - sum(self.edges[::2])

    def coords(self) -> np.ndarray:
        runs = [np.arange(start, stop) for start, stop in zip(self.edges[::2], self.edges[1::2], strict=True)]
        return unflatten(np.concatenate([np.zeros(0, np.int64), *runs]), self.grid)

    def changed(self, grid: Shape, added: Iterable[Shape] = (), removed: Iterable[Shape] = ()) -> "ChunkRecord":
        def as_array(coords: Iterable[Shape]) -> np.ndarray:
            rows = list(coords)
            return np.array(rows, dtype=np.int64).reshape(len(rows), len(grid))

        kept = ChunkRecord.of(np.concatenate([self.coords(), as_array(added)]), grid).coords()
        gone = ChunkRecord.of(as_array(removed), grid).coords()
        return ChunkRecord.of(kept[~np.isin(flatten(kept, grid), flatten(gone, grid))], grid)

    def to_json(self, block: Shape) -> dict[str, Any]:
        runs = [list(run) for run in zip(self.edges[::2], self.edges[1::2], strict=True)]
        return {"chunk_shape": list(block), "grid": list(self.grid), "runs": runs}

    @classmethod
    def from_json(cls, fields: Any, block: Shape) -> "ChunkRecord | None":
        """``None`` where the record describes other chunks, as after a copy by another writer."""
        if fields is None or fields["chunk_shape"] != list(block):
            return None
        record = cls(tuple(fields["grid"]), tuple(edge for start, stop in fields["runs"] for edge in (start, stop)))
        numbers = record.grid + record.edges
        is_sound = len(record.grid) == len(block) and all(type(n) is int and 0 <= n < 2**63 for n in numbers)
        bounded = [*record.edges, math.prod(record.grid)] if is_sound else []
        if not is_sound or bounded != sorted(bounded) or bounded[-1] >= 2**63 or len(record) > MAX_OBJECTS:
            raise ValueError("its chunk record is malformed")
        return record
