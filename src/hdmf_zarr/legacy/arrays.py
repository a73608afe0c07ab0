"""A Zarr v2 array as an array node."""

from contextlib import suppress
from functools import cache
from typing import Any

from hdmf_zarr.errors import UnsafePickleCodecError
from hdmf_zarr.legacy.attributes import DTYPE
from hdmf_zarr.legacy.elements import element_type
from hdmf_zarr.legacy.pointers import Pointers
from hdmf_zarr.legacy.sources import DiagonalSource, LegacyChunks, LegacySource, ScalarSource
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import DIMENSION_LABELS
from hdmf_zarr.model.dtypes import Kind, kind_of
from hdmf_zarr.model.nodes import ArrayNode, Layout

# NWB has these with one axis only, so a second can only be the writer's fault.
_MASKS = ("pixel_mask", "voxel_mask")


def array_node(stored: LegacyChunks, attributes: dict[str, Any], pointers: Pointers) -> ArrayNode:
    """A node without attributes. ``attributes`` are those in ``.zattrs``."""
    metadata, declared = stored.metadata, attributes.get(DTYPE)
    dtype = element_type(metadata.stored, stored.pipeline, declared, cache(lambda: _first_element(stored)))
    source, shape = LegacySource(stored, dtype, pointers), metadata.shape
    if shape == (1,) and declared == "scalar":
        return ArrayNode((), dtype, ScalarSource(source))
    if dtype.names and shape[1:] == (len(dtype.names),) and paths.split(stored.path)[1] in _MASKS:
        return ArrayNode(shape[:1], dtype, DiagonalSource(source), layout=Layout(chunks=metadata.chunks[:1]))
    has_fill = metadata.fill is not None and not dtype.hasobject and kind_of(dtype) is not Kind.OPAQUE
    layout = Layout(
        chunks=metadata.chunks,
        compressors=source.kept.core if source.kept else None,
        fill=source.fill(())[()] if has_fill and not metadata.stored.hasobject else None,
    )
    labels = attributes.get(DIMENSION_LABELS)
    is_labelled = isinstance(labels, list) and len(labels) == len(shape) and set(map(type, labels)) == {str}
    return ArrayNode(shape, dtype, source, layout=layout, labels=tuple(labels or ()) if is_labelled else None)


def _first_element(stored: LegacyChunks) -> Any:
    # A pickle that is refused is refused again, by name, when the array is read.
    with suppress(UnsafePickleCodecError):
        if 0 not in stored.metadata.shape and (chunk := stored.read((0,) * len(stored.metadata.shape))) is not None:
            return chunk.flat[0]
    return None
