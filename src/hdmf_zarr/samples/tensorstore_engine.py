"""Reading a sample's arrays through one TensorStore context."""

import multiprocessing
import os
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hdmf_zarr.samples.direct_engine import DirectEngine, Limits, OpenField
from hdmf_zarr.samples.workers import Pending
from hdmf_zarr.storage.base import Storage
from hdmf_zarr.storage.local import LocalStorage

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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def import_tensorstore() -> Any:
    try:
        import tensorstore
    except ImportError as error:
        raise ImportError(
            "TensorStoreZarrReader needs TensorStore: run `pip install tensorstore`, or use ZarrReader"
        ) from error
    return tensorstore


def can_use_tensorstore(storage: Storage) -> bool:
    """Anything but a folder goes through this package's storage, with its options, retries and checks."""
    return isinstance(storage, LocalStorage) and not _is_inherited


class TensorStoreEngine(DirectEngine):
    """Whatever TensorStore refuses is read directly, which gives either the values or our account of the damage."""

    def __init__(self, storage: Storage, limits: Limits) -> None:
        super().__init__(storage, limits)
        self._tensorstore = import_tensorstore()
        self._context = self._tensorstore.Context(
            {
                "cache_pool": {"total_bytes_limit": limits.cache_bytes},
                "cache_pool#none": {"total_bytes_limit": 0},
                "data_copy_concurrency": {"limit": limits.decoding_threads},
                "file_io_concurrency": {"limit": limits.io_concurrency},
            }
        )

    def open(self, fields: list[OpenField]) -> None:
        opening = []
        for opened in fields:
            field = opened.field
            if not isinstance(field.storage, LocalStorage):
                continue  # part of it waits in a journal
            spec = field.tensorstore_spec() | {
                "kvstore": {"driver": "file", "path": f"{field.storage.location}/{field.name}/"},
                "cache_pool": "cache_pool" if self._limits.is_worth_caching(field) else "cache_pool#none",
            }
            with suppress(ValueError, TypeError):
                # The document has just been read, so TensorStore need not read it again.
                future = self._tensorstore.open(spec, read=True, open=True, assume_metadata=True, context=self._context)
                opening.append((opened, future))
        for opened, future in opening:
            with suppress(ValueError):
                opened.handle = future.result()

    def start(self, opened: OpenField, rows: slice | None) -> Pending[np.ndarray]:
        if opened.handle is None:
            return super().start(opened, rows)
        future = (opened.handle if rows is None else opened.handle[rows]).read()

        def finish() -> np.ndarray:
            try:
                values: np.ndarray = future.result()
            except ValueError:
                pass
            else:
                return values.astype(opened.dtype, copy=False)
            return self.start(replace(opened, handle=None), rows)()

        return finish
