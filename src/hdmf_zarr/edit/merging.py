"""One object out of two, where this writer and another have both assigned values in it."""

from collections.abc import Iterable, Iterator

import numpy as np

from hdmf_zarr.edit.assigned import Assigned
from hdmf_zarr.errors import StoreChangedError
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.record import UNKNOWN
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import Buffer


def contested_objects(
    assigned: Assigned, ours: StoredArray, before: StoredArray, theirs: StoredArray
) -> Iterator[tuple[Shape, list[Shape]]]:
    """Each object that they may have changed since ``before``, with the chunks that we have assigned to in it."""
    by_object: dict[Shape, list[Shape]] = {}
    for chunk in assigned.chunks:
        by_object.setdefault(ours.object_of(chunk), []).append(chunk)
    for coords, chunks in by_object.items():
        if coords in assigned.mixed or not before.recorded(coords) == theirs.recorded(coords) != UNKNOWN:
            yield coords, chunks


def merged_object(
    assigned: Assigned, ours: StoredArray, theirs: StoredArray, coords: Shape, chunks: list[Shape]
) -> Iterable[Buffer] | None:
    """The bytes of their object with our values in it, or ``None`` if they have changed it yet again."""
    try:
        merged = theirs.object_chunks(coords)
    except StoreChangedError:
        return None
    own, metadata = ours.object_chunks(coords), ours.metadata
    merged |= {chunk: _merged_chunk(assigned, ours, chunk, own[chunk], merged.get(chunk)) for chunk in chunks}
    return metadata.pack(sorted((metadata.locate(chunk)[1], data) for chunk, data in merged.items()))


def _merged_chunk(assigned: Assigned, array: StoredArray, chunk: Shape, ours: Buffer, theirs: Buffer | None) -> Buffer:
    if assigned.is_blind(chunk):
        return ours
    extent = grid.region_shape(grid.block_region(chunk, array.metadata.chunks, array.metadata.shape))
    old = np.broadcast_to(array.fill, extent) if theirs is None else array.decode(chunk, theirs)
    new, old = (grid.view_of(values, grid.whole(extent)) for values in (array.decode(chunk, ours), old))
    if (values := assigned.laid_over(chunk, new, old)) is None:
        raise StoreChangedError(clash_in(array))
    return array.metadata.encode_chunk(values)


def clash_in(array: StoredArray) -> str:
    return (
        f"nothing was saved to {array.location}: another writer has assigned some of the same values of "
        f"{array.path}. Open it again and repeat the change"
    )
