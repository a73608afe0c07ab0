"""Listing where the chunks of a dataset lie."""

import functools
import io
import itertools
import math
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.chunks.file_sources import ChunkManifest
from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.model.grid import Shape, flatten, grid_shape, unflatten
from hdmf_zarr.workarounds.h5py import HDF5_LOCK

_BATCH_CHUNKS = 4096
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
    grid = grid_shape(shape, chunks)
    limits = dataset_id.get_space().get_simple_extent_dims(True)
    unlimited = [axis for axis, limit in enumerate(limits) if limit == h5py.h5s.UNLIMITED]
    batches: list[ChunkManifest] = []

    def keep(positions: np.ndarray, masks: np.ndarray, offsets: np.ndarray, sizes: np.ndarray) -> None:
        batch = ChunkManifest(flatten(positions, grid), offsets, sizes, masks.astype(np.uint32))
        batches.append(batch.take((positions < grid).all(axis=1)))

    if len(unlimited) == 1 and unlimited[0] > 0:
        reported: list[tuple[np.ndarray, ...]] = []
        _report_chunks(dataset_id, path, chunks, lambda *columns: reported.append(columns))
        positions, *others = map(np.concatenate, zip(*reported, strict=True))
        keep(_true_positions(dataset_id, positions, chunks, grid_shape(limits, chunks), unlimited[0]), *others)
    else:
        _report_chunks(dataset_id, path, chunks, keep)
    return ChunkManifest.joined(batches).in_order()


@functools.cache
def counts_user_block() -> bool:
    """Whether the offsets that HDF5 reports count from the start of the file, which older releases' do not."""
    with h5py.File(content := io.BytesIO(), "w", userblock_size=512) as scratch:
        dataset = scratch.create_dataset("trial", data=np.frombuffer(marker := b"a chunk", np.uint8), chunks=True)
        scratch.flush()
        offset = dataset.id.get_chunk_info(0).byte_offset
    return content.getvalue().startswith(marker, offset)


def _report_chunks(dataset_id: Any, path: str, chunks: Shape, take: Callable[..., None]) -> None:
    """Hand ``take`` the positions in the grid, the masks, the offsets and the sizes of the chunks, in batches."""
    # For each chunk: the coordinates of its corner, its mask, its offset and its size.
    fields: list[Any] = []

    def pack() -> None:
        corners = np.fromiter(itertools.chain.from_iterable(fields[::4]), np.int64).reshape(-1, len(chunks))
        masks, offsets, sizes = (np.fromiter(fields[start::4], np.int64) for start in (1, 2, 3))
        fields.clear()
        take(corners // chunks, masks, offsets, sizes)
        if report := _listener.get():
            report(int(sizes.sum()))

    # h5py holds its lock while this runs, once per chunk.
    # Resuming a generator costs half of what calling a function does.
    def collect() -> Generator[None, Any, None]:
        extend = fields.extend
        while True:
            for _ in itertools.repeat(None, _BATCH_CHUNKS):
                extend((yield))
            pack()

    next(collector := collect())
    note = collector.send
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


def _true_positions(dataset_id: Any, positions: np.ndarray, chunks: Shape, limits: Shape, axis: int) -> np.ndarray:
    """Put right what HDF5 reports where its one unlimited axis is not the first.

    Its newer index of chunks counts with that axis first, but its listing counts with the axes in their own order,
    and so never gets past position 0 on the earlier ones. The last chunk listed is then not where it is said to be.
    """
    if not len(positions) or positions[:, :axis].any():
        return positions
    counts = flatten(positions[:, axis:], limits[axis:])
    last = int(counts.argmax())
    if _has_chunk(dataset_id, positions[last] * chunks):
        return positions
    others = limits[:axis] + limits[axis + 1 :]
    along, across = np.divmod(counts, math.prod(others))
    positions = np.insert(unflatten(across, others), axis, along, axis=1)
    if not _has_chunk(dataset_id, positions[last] * chunks):
        raise ValueError("HDF5 lists a chunk of it that it cannot read")
    return positions


def _has_chunk(dataset_id: Any, corner: np.ndarray) -> bool:
    try:
        with HDF5_LOCK:
            return bool(dataset_id.read_direct_chunk(tuple(corner.tolist()))[1])
    except (OSError, RuntimeError, ValueError):
        return False
