"""Choosing other chunks for an array that has outgrown its own: by rows, by flushes or by longer text."""

import math
from dataclasses import replace

from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata
from hdmf_zarr.formats.zarr3.shards import MAX_CHUNKS_IN_SHARD, ShardFormat
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.plan.layout import largest_divisor

# A chunk that widening takes past the first size is cut into chunks of the second.
_MAX_WIDENED_BYTES, _CUT_BYTES = 16 * MIB, 2 * MIB
# A disk gives a file no less.
_MIN_LIVE_BYTES = 4096


def chunks_to_grow_in(metadata: ArrayMetadata, shape: Shape) -> Shape | None:
    """A small array's one chunk was cut to fit it. Growing by that step would make a file per few rows."""
    if metadata.chunks[0] != max(1, metadata.shape[0]) or metadata.chunks_are_pinned:
        return None
    chunks = grid.choose_chunks((None, *shape[1:]), metadata.stored)
    if metadata.sharding or math.prod(metadata.object_grid) > 1 or chunks[0] < 2 * metadata.chunks[0]:
        return None
    return chunks


def has_default_chunks(metadata: ArrayMetadata, rows_before: int) -> bool:
    """Whether its chunks are those of an array that was written with so many rows, and no wishes."""
    is_usual = metadata.chunks in (_usual_chunks(metadata), (max(1, rows_before), *metadata.shape[1:]))
    return is_usual and not metadata.sharding and not metadata.chunks_are_pinned


def layout_for_flushes(
    metadata: ArrayMetadata, step: int, *, was_fitted: bool
) -> tuple[Shape, ShardFormat | None] | None:
    """Chunks and shards for objects of about the ``step`` rows that one flush adds, or ``None`` if its own will do.

    Larger ones would be written over and over, and smaller ones would make many files.
    """
    rest, usual, now = metadata.shape[1:], _usual_chunks(metadata), metadata.object_shape[0]
    row_bytes = grid.nbytes(rest, metadata.stored)
    rows = min(max(step, -(-_MIN_LIVE_BYTES // row_bytes)), max(1, grid.SHARD_BYTES // row_bytes))
    will_do = rows <= 4 * now if was_fitted else rows <= now <= 2 * rows
    if will_do:
        return None
    least = -(-rows // usual[0])
    count = next((count for count in range(least, 2 * least) if rows % count == 0), least)
    slots = (count, *grid.grid_shape(rest, usual[1:]))
    return (-(-rows // count), *usual[1:]), ShardFormat(slots) if math.prod(slots) > 1 else None


def _usual_chunks(metadata: ArrayMetadata) -> Shape:
    return grid.choose_chunks((None, *metadata.shape[1:]), metadata.stored)


def with_small_chunks(metadata: ArrayMetadata) -> ArrayMetadata:
    """One long text widens every row. Its objects then become shards of smaller chunks, which bounds the memory."""
    chunks = list(metadata.chunks)
    if not metadata.stored.names or grid.nbytes(chunks, metadata.stored) <= _MAX_WIDENED_BYTES:
        return metadata
    for axis, length in enumerate(chunks):
        chunks[axis] = largest_divisor(length, length * _CUT_BYTES // grid.nbytes(chunks, metadata.stored))
    sharding = ShardFormat(grid.grid_shape(metadata.object_shape, chunks))
    if sharding.slots > MAX_CHUNKS_IN_SHARD:
        raise ValueError("with text this long, a shard would need more than 2^24 chunks")
    return replace(metadata, chunks=tuple(chunks), sharding=sharding)
