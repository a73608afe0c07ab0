"""The nodes of an open store, with bulk data left in it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from hdmf_zarr.arrays.zarr_view import TreeSession
from hdmf_zarr.chunks.source import NodeArray
from hdmf_zarr.codecs.chain import compressors_of
from hdmf_zarr.codecs.equivalents import core_compressors
from hdmf_zarr.edit.buffer import open_array
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.errors import HdmfZarrError, InvalidStoreError
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.documents import is_group, links_of
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import DIMENSION_LABELS, decode_attributes, map_attribute_references
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, Layout, LinkNode, Tree
from hdmf_zarr.model.schema import is_read_on_opening
from hdmf_zarr.places.locations import absolute_reference


def session_tree(session: Session) -> Tree:
    if isinstance(session, TreeSession):
        return {path: replace(node) for path, node in session.source.tree.items()}
    session.flush_arrays()
    tree: Tree = {}
    for path in sorted(session.documents, key=paths.order):
        if is_group(session.documents[path]):
            tree[path] = GroupNode(attributes_at(session, path))
            tree |= {paths.join(path, name): link for name, link in links_at(session, path).items()}
        else:
            tree[path] = stored_node(open_array(session, path))
            tree[path].attributes = attributes_at(session, path)  # type: ignore[union-attr]
    return tree


def stored_node(array: StoredArray) -> ArrayNode:
    """A stored array as the source of another, without its attributes."""
    if isinstance(array, NodeArray):
        return replace(array.node, attributes={})
    metadata = array.metadata
    compressors = compressors_of(metadata.codecs)
    layout = Layout(
        chunks=metadata.chunks,
        shards=metadata.object_shape if metadata.sharding else None,
        compressors=(core_compressors(compressors, metadata.stored) or compressors) if compressors else None,
        fill=metadata.fill,
    )
    return ArrayNode(metadata.shape, metadata.dtype, array, layout=layout, labels=labels_of(array.document))


def labels_of(document: Document) -> tuple[str, ...] | None:
    labels = document["attributes"].get(DIMENSION_LABELS)
    is_sound = isinstance(labels, list) and all(isinstance(label, str) for label in labels)
    return tuple(labels) if is_sound and labels else None


def attributes_at(session: Session, path: str) -> dict[str, object]:
    """A node's attributes. The source of an external reference is an absolute location."""
    try:
        attributes = decode_attributes(session.documents[path]["attributes"])
        return map_attribute_references(attributes, lambda reference: absolute_reference(reference, session.location))
    except MALFORMED as error:
        raise _malformed(session, path, "attributes", error) from error


def links_at(session: Session, path: str) -> dict[str, LinkNode]:
    """A group's links, other than those that a real node of the same name hides."""
    try:
        links = links_of(session.documents[path])
    except MALFORMED as error:
        raise _malformed(session, path, "links", error) from error
    return {
        name: replace(link, target=absolute_reference(link.target, session.location))
        for name, link in links.items()
        if paths.join(path, name) not in session.documents
    }


def _malformed(session: Session, path: str, part: str, error: Exception) -> Exception:
    if isinstance(error, HdmfZarrError):
        return error
    return InvalidStoreError(f"cannot read the {part} of {path} in {session.location}: {error}")


_MAX_OBJECT_BYTES = 1 << 23


def prefetch(session: Session, nodes: Iterable[str]) -> None:
    """Cache the first chunk of those nodes that hdmf will look into. What fails here fails again when it is read."""
    if not session.place.concurrency or session.is_dirty:
        return
    wanted = []
    for path in nodes:
        with suppress(HdmfZarrError):
            if _is_wanted(path, session.documents):
                array = open_array(session, path)
                metadata, first = array.metadata, (0,) * len(array.metadata.shape)
                size = grid.nbytes(tuple(map(min, metadata.shape, metadata.object_shape)), metadata.stored)
                if 0 not in metadata.shape and size <= _MAX_OBJECT_BYTES and array.cached(first) is None:
                    wanted.append((array, array.key(first)))
    with suppress(HdmfZarrError):
        for (array, _), data in zip(wanted, session.place.read_many([key for _, key in wanted]), strict=True):
            with suppress(HdmfZarrError, ValueError):
                sharding = array.metadata.sharding
                array.preload(sharding.unpack(data).get(0) if sharding and data is not None else data)


def _is_wanted(path: str, documents: dict[str, Document]) -> bool:
    document, (parent, name) = documents[path], paths.split(path)
    shape = document.get("shape")
    if is_group(document) or not isinstance(shape, list) or not all(isinstance(length, int) for length in shape):
        return False
    return is_read_on_opening(name, shape, document["attributes"], documents.get(parent, document)["attributes"])
