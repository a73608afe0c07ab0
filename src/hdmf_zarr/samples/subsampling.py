"""Choosing the window of rows that a sample's targets share."""

import ctypes
import hashlib
import multiprocessing
import os
from collections.abc import Mapping
from multiprocessing.context import get_spawning_popen
from typing import Any

from hdmf_zarr.model.grid import Shape
from hdmf_zarr.samples.arguments import name_list, whole_number


class Epoch:
    """A number that a loader's workers share with their parent, so that persistent ones see it change."""

    def __init__(self, number: int = 0, cell: Any = None) -> None:
        self._owner = os.getpid() if cell is None else None
        self._cell = multiprocessing.RawValue(ctypes.c_int64, number) if cell is None else cell

    def __reduce__(self) -> Any:
        # Shared memory can be sent only to a process that is being started. Any other copy counts for itself.
        return Epoch, (self.number, self._cell if get_spawning_popen() else None)

    @property
    def number(self) -> int:
        return int(self._cell.value)

    def set(self, number: int) -> None:
        if self._owner != os.getpid():
            self._owner, self._cell = os.getpid(), multiprocessing.RawValue(ctypes.c_int64)
        self._cell.value = number


class Subsampling:
    #: The epoch while there is no seed, for one that comes later.
    _unseeded_epoch = 0

    def __init__(self, settings: Any, seed: int | None) -> None:
        if not isinstance(settings, Mapping) or set(settings) != {"n_points", "target_keys"}:
            raise ValueError(f"coordinated_subsampling needs just 'n_points' and 'target_keys', not {settings!r:.120}")
        self.n_points = whole_number("n_points", settings["n_points"], 1)
        self.targets = name_list("target_keys", settings["target_keys"])
        self._seed = seed
        self._epoch = None if seed is None else Epoch()

    def set_epoch(self, epoch: int) -> None:
        if self._epoch:
            self._epoch.set(epoch)
        else:
            self._unseeded_epoch = epoch

    def set_seed(self, seed: int) -> None:
        self._seed, self._epoch = seed, self._epoch or Epoch(self._unseeded_epoch)

    def draw(self, sample: str) -> int:
        """A large random number. With a seed, it depends on nothing but the seed, the epoch and the sample's name."""
        if self._epoch is None:
            return int.from_bytes(os.urandom(16))
        text = f"{self._seed} {self._epoch.number} ".encode() + os.fsencode(sample)
        return int.from_bytes(hashlib.blake2b(text, digest_size=16).digest())

    def targets_among(self, shapes: Mapping[str, Shape], location: str) -> tuple[frozenset[str], int]:
        """The targets that a sample has, and the number of rows at which their window can start."""
        targets = [name for name in self.targets if name in shapes]
        if scalars := [name for name in targets if not shapes[name]]:
            raise ValueError(f"{scalars[0]!r} in {location} is a scalar, so it has no rows to subsample")
        lengths = {name: shapes[name][0] for name in targets}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the subsampling targets in {location} differ in length: {lengths}")
        rows = min(lengths.values(), default=self.n_points)
        if rows < self.n_points:
            raise ValueError(f"{targets} in {location} have {rows} rows, fewer than n_points={self.n_points}")
        return frozenset(targets), rows - self.n_points + 1

    def window(self, draw: int, starts: int) -> slice:
        return slice(draw % starts, draw % starts + self.n_points)
