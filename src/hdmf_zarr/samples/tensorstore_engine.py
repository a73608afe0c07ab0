"""Reading a sample's arrays through one TensorStore context."""

import multiprocessing
import os
import re
import sys
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmf_zarr.model import grid
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.extras import require
from hdmf_zarr.runtime.forks import on_fork
from hdmf_zarr.runtime.threads import Pending
from hdmf_zarr.samples.direct_engine import DirectEngine, Limits, OpenField, Read
from hdmf_zarr.samples.group import Field

# Asking TensorStore for an array this small costs far more than keeping it, even if TensorStore has it cached.
_KEPT_BYTES = 4096
_HUGE_BYTES = 1 << 28
# An array in TensorStore's pool takes some kilobytes that the pool does not count, and a small one little else.
_POOLED_BYTES = 1 << 16
# TensorStore takes a backslash for a slash, and then finds no chunk. A name that is not UTF-8 cannot be passed to it.
_MISREAD_IN_PATH = re.compile(r"[\\\ud800-\udfff]")

# TensorStore aborts in a forked child whose parent has used it, for whatever purpose. If this module is first
# imported in a child, the fork has passed unseen, and how the child was started has to tell.
_is_inherited = (
    "tensorstore" in sys.modules
    and multiprocessing.parent_process() is not None
    and multiprocessing.get_start_method(allow_none=True) != "spawn"
)


def _note_fork() -> None:
    global _is_inherited
    _is_inherited = "tensorstore" in sys.modules


on_fork(_note_fork)


def import_tensorstore() -> Any:
    require("tensorstore", purpose="TensorStoreZarrReader", otherwise="use ZarrReader")
    import tensorstore

    return tensorstore


def can_use_tensorstore(place: Place) -> bool:
    """Anything but a folder goes through this package's storage, with its options, retries and checks."""
    return place.plain_folder() is not None and not _is_inherited


@dataclass
class _Handle:
    #: ``None`` if TensorStore cannot read the array.
    store: Any
    #: The key of a tiny array's only object.
    kept_key: str | None
    #: That object's version, and the array's values at that version.
    kept: tuple[Hashable, np.ndarray] | None = None


class TensorStoreEngine(DirectEngine):
    """Whatever TensorStore refuses is read directly, which gives either the values or our account of the damage.

    So are plain rows, because TensorStore reads only whole chunks.
    """

    def __init__(self, place: Place, limits: Limits) -> None:
        super().__init__(place, limits)
        self._tensorstore = import_tensorstore()
        if self._cache.context is None:
            self._cache.context = self._tensorstore.Context(
                {"cache_pool": {"total_bytes_limit": self._cache.chunks.limit}}
            )
        self._context = self._tensorstore.Context(
            {
                "cache_pool#none": {"total_bytes_limit": 0},
                "data_copy_concurrency": {"limit": limits.decoding_threads},
                "file_io_concurrency": {"limit": limits.io_concurrency},
            },
            parent=self._cache.context,
        )

    def _is_worth_caching(self, field: Field) -> bool:
        is_one_of_few = self._limits.samples <= self._limits.open_samples
        return (is_one_of_few or field.nbytes >= _POOLED_BYTES) and super()._is_worth_caching(field)

    def _open(self, field: Field) -> Any:
        if (folder := field.place.plain_folder()) is None:
            return None  # part of it waits in a journal
        path = f"{folder}/{field.name}/".replace(os.sep, "/")
        if _MISREAD_IN_PATH.search(path):
            return None
        spec = field.spec | {
            "kvstore": {"driver": "file", "path": path},
            "cache_pool": "cache_pool" if self._is_worth_caching(field) else "cache_pool#none",
        }
        try:
            # Given the document, this waits for no disk, and runs while the fields before it are being read.
            return self._tensorstore.open(
                spec, read=True, open=True, assume_metadata=True, context=self._context
            ).result()
        except (ValueError, TypeError):
            return None

    def _key_to_keep(self, field: Field) -> str | None:
        if not 0 < field.nbytes <= _KEPT_BYTES or not self._cache.chunks.limit:
            return None
        last = tuple(count - 1 for count in grid.grid_shape(field.shape, field.source.chunks))
        return key if (key := field.key_of(last)) == field.key_of((0,) * len(last)) else None

    def _start_each(self, reads: list[Read]) -> list[Pending[np.ndarray]]:
        return [self._start_one(opened, rows) for opened, rows in reads]  # its own threads take them in turn

    def _start_chunks(self, opened: OpenField, rows: slice | None) -> Pending[np.ndarray]:
        if opened.handle is None:
            opened.handle = _Handle(self._open(opened.field), self._key_to_keep(opened.field))
        handle: _Handle = opened.handle
        if handle.store is None:
            return self._start_directly(opened, rows)
        key = handle.kept_key if rows is None else None
        version = key and opened.field.place.version(key)
        if key and (kept := handle.kept) and kept[0] == version:
            return kept[1].copy
        view = handle.store if rows is None else handle.store[rows]
        if opened.field.nbytes > _HUGE_BYTES:
            # TensorStore aborts the process when it cannot allocate, so NumPy tries first.
            opened.field.source.allocate(view.shape, opened.field.dtype)
        future = view.read()

        def finish() -> np.ndarray:
            with suppress(ValueError):
                values: np.ndarray = future.result().astype(opened.dtype, copy=False)
                if opened.field.is_newest():
                    if key:
                        handle.kept = version, values.copy()
                    return values
            return self._start_directly(opened, rows)()

        return finish

    def _start_directly(self, opened: OpenField, rows: slice | None) -> Pending[np.ndarray]:
        # TensorStore's pool may take up the whole limit.
        return self._start_decoding(opened, rows, is_cached=False)
