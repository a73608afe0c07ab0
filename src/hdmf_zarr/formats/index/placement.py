"""Which arrays an index holds itself, which it points at, and which it leaves to HDF5."""

import math
from enum import Enum, auto

from hdmf_zarr.chunks.file_sources import ContiguousSource, ManifestSource
from hdmf_zarr.formats.hdf5.sources import H5pySource
from hdmf_zarr.model import grid
from hdmf_zarr.model.dtypes import Kind, holds
from hdmf_zarr.model.grid import MIB
from hdmf_zarr.model.nodes import ArrayNode
from hdmf_zarr.model.schema import type_of

# An array this small is not worth a request.
_TINY_BYTES = 256
# What only HDF5 can read is slow to reach from afar, so it is worth a copy up to these sizes.
_MAX_NUMBER_BYTES = 1 << 16
_MAX_TEXT_BYTES = 64 * MIB
_MAX_ID_BYTES = 8 * MIB


class Placement(Enum):
    INLINE = auto()
    RANGES = auto()
    HDF5 = auto()


def _is_always_inline(node: ArrayNode) -> bool:
    """Scalars, and the ids and numbers of rows, which mostly count upwards and so compress well."""
    if type_of(node.attributes) in ("ElementIdentifiers", "DynamicTableRegion"):
        return grid.nbytes(node.shape, node.dtype) <= _MAX_ID_BYTES
    return node.shape in ((), (1,))


def placement_of(node: ArrayNode, max_listed_chunks: int | None) -> Placement:
    size, source, chunks = grid.nbytes(node.shape, node.dtype), node.source, node.layout.chunks
    is_in_file = isinstance(source, ManifestSource | ContiguousSource | H5pySource)
    if not size or not node.shape or not is_in_file or holds(node.dtype, Kind.REFERENCE):
        return Placement.INLINE
    if chunks and max_listed_chunks is not None and math.prod(grid.grid_shape(node.shape, chunks)) > max_listed_chunks:
        return Placement.HDF5
    if _is_always_inline(node):
        return Placement.INLINE
    if holds(node.dtype, Kind.RAGGED):
        return Placement.HDF5  # its shape says nothing of its size
    if isinstance(source, ManifestSource | ContiguousSource) and source.file.size:
        return Placement.RANGES if chunks or size > _TINY_BYTES else Placement.INLINE
    return (
        Placement.INLINE if size <= (_MAX_TEXT_BYTES if node.dtype.hasobject else _MAX_NUMBER_BYTES) else Placement.HDF5
    )
