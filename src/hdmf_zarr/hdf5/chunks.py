"""Listing where the chunks of a dataset lie."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.model.grid import Shape, flatten, grid_shape
from hdmf_zarr.storage.manifest import ChunkManifest

_BATCH_VALUES = 1 << 18
# Asking for chunks one at a time is quadratic, and starts to hurt about here.
MANY_CHUNKS = 5_000

_listener: ContextVar[Callable[[int], None] | None] = ContextVar("listener", default=None)


@contextmanager
def reporting_to(listener: Callable[[int], None]) -> Iterator[None]:
    """Tell ``listener`` the stored bytes of each batch of chunks that this thread lists, in whichever file."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def has_chunk_iter(dataset_id: Any) -> bool:
    return hasattr(dataset_id, "chunk_iter")


def list_chunks(dataset_id: Any, path: str, shape: Shape, chunks: Shape) -> ChunkManifest:
    """The manifest, with offsets as HDF5 reports them."""
    grid, width = grid_shape(shape, chunks), len(shape) + 3
    batches: list[ChunkManifest] = []
    values: list[int] = []

    def pack() -> None:
        table = np.array(values, dtype=np.int64).reshape(-1, width)
        values.clear()
        table = table[(table[:, 3:] < shape).all(axis=1)]
        numbers = flatten(table[:, 3:] // chunks, grid)
        batches.append(ChunkManifest(numbers, table[:, 1].copy(), table[:, 2].copy(), table[:, 0].astype(np.uint32)))
        if report := _listener.get():
            report(int(table[:, 2].sum()))

    # This runs under h5py's lock once per chunk, so it does as little as it can.
    def note(chunk: Any) -> None:
        values.extend(chunk[1:] + chunk[0])
        if len(values) > _BATCH_VALUES:
            pack()

    if has_chunk_iter(dataset_id):
        dataset_id.chunk_iter(note)
    else:
        count = dataset_id.get_num_chunks()
        if count > MANY_CHUNKS:
            message = (
                f"listing the {count} chunks of {path} one at a time will be very slow, because this h5py lacks "
                "chunk_iter. Install h5py 3.8 or later built with HDF5 1.12.3 or later (`pip install -U h5py`)"
            )
            warnings.warn(message, HdmfZarrWarning, stacklevel=2)
        for position in range(count):
            note(dataset_id.get_chunk_info(position))
    pack()
    return ChunkManifest.joined(batches).in_order()
