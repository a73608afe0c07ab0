"""The record of an array's chunks or shards and their checksums, so that a missing or a foreign one is noticed."""

import bisect
import itertools
import math
import operator
import struct
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hdmf_zarr.model.grid import Shape, flatten, unflatten

MAX_OBJECTS = 1 << 27
#: More checksums than this would make the root slow to open, so the record of such an array has none.
MAX_CHECKSUMS = 1 << 20
#: Stands for the checksum of an object that is there, but of which no more is known.
UNKNOWN = 0


@dataclass(frozen=True)
class ChunkRecord:
    """Runs of row-major positions in ``grid``. ``edges`` alternates each run's start and stop.

    The grid is the one at the time of writing, so the record survives a resize by another writer.
    """

    grid: Shape
    edges: tuple[int, ...] = ()
    #: Four bytes for each object in turn, or none at all.
    checksums: bytes = b""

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

    def with_checksums(self, checksums: Sequence[int]) -> "ChunkRecord":
        is_kept = len(checksums) <= MAX_CHECKSUMS and any(checksums)
        return ChunkRecord(self.grid, self.edges, struct.pack(f"<{len(checksums)}I", *checksums) if is_kept else b"")

    def checksum(self, coords: Shape) -> int | None:
        """``None`` for an object that was not written."""
        number = 0
        for position, length in zip(coords, self.grid, strict=True):
            if position >= length:
                return None
            number = number * length + position
        run, is_inside = divmod(bisect.bisect_right(self.edges, number), 2)
        if not is_inside:
            return None
        at = 4 * (self._counts_before[run] + number - self.edges[2 * run])
        return int.from_bytes(self.checksums[at : at + 4], "little")

    @cached_property
    def _counts_before(self) -> list[int]:
        return [0, *itertools.accumulate(map(operator.sub, self.edges[1::2], self.edges[::2]))]

    def __len__(self) -> int:
        return self.count

    @property
    def count(self) -> int:
        """As ``len``, which cannot give more than 2^63."""
        return sum(self.edges[1::2]) - sum(self.edges[::2])

    def coords(self) -> np.ndarray:
        runs = [np.arange(start, stop) for start, stop in zip(self.edges[::2], self.edges[1::2], strict=True)]
        return unflatten(np.concatenate([np.zeros(0, np.int64), *runs]), self.grid)

    def changed(self, grid: Shape, objects: Mapping[Shape, int | None]) -> "ChunkRecord":
        """With these objects' checksums. One that has ``None`` is gone."""
        old = np.frombuffer(self.checksums, "<u4") if self.checksums else np.full(self.count, UNKNOWN)
        new = np.array([-1 if found is None else found for found in objects.values()], np.int64)
        coords = np.concatenate([np.array(list(objects), np.int64).reshape(len(objects), len(grid)), self.coords()])
        is_inside = (coords < np.array(grid, dtype=np.int64)).all(axis=1)
        coords, checksums = coords[is_inside], np.concatenate([new, old])[is_inside]
        rows = np.unique(flatten(coords, grid), return_index=True)[1]
        rows = rows[checksums[rows] >= 0]
        return ChunkRecord.of(coords[rows], grid).with_checksums(checksums[rows].tolist())

    def to_json(self, block: Shape, shape: Shape) -> dict[str, Any]:
        runs = [list(run) for run in zip(self.edges[::2], self.edges[1::2], strict=True)]
        checksums = {"shape": list(shape), "checksums": b64encode(self.checksums).decode()} if self.checksums else {}
        return {"chunk_shape": list(block), "grid": list(self.grid), "runs": runs, **checksums}

    @classmethod
    def from_json(cls, fields: Any, block: Shape, shape: Shape) -> "ChunkRecord | None":
        """``None`` where the record describes other chunks, as after a copy by another writer."""
        if fields is None or fields["chunk_shape"] != list(block):
            return None
        edges = tuple(edge for start, stop in fields["runs"] for edge in (start, stop))
        # Another writer that has resized the array has also written chunks without saying so.
        checksums = b64decode(fields["checksums"]) if fields.get("shape") == list(shape) else b""
        record = cls(tuple(fields["grid"]), edges, checksums)
        numbers = record.grid + record.edges
        is_sound = len(record.grid) == len(block) and all(type(n) is int and 0 <= n < 2**63 for n in numbers)
        bounded = [*record.edges, math.prod(record.grid)] if is_sound else []
        if not is_sound or bounded != sorted(bounded) or bounded[-1] >= 2**63 or len(record) > MAX_OBJECTS:
            raise ValueError("its chunk record is malformed")
        if len(checksums) not in (0, 4 * len(record)):
            raise ValueError("its chunk record does not have a checksum for each chunk")
        return record
