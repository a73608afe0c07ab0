"""A file of another format, shown as a read-only Zarr v3 store."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from hdmf_zarr.chunks.source import NodeArray
from hdmf_zarr.codecs.compression import Buffer
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.errors import HdmfZarrError, InvalidStoreError
from hdmf_zarr.formats.index.container import InlineSource
from hdmf_zarr.formats.snapshot import Format, Source
from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.catalog import Catalog
from hdmf_zarr.formats.zarr3.documents import (
    encode_document,
    encode_root,
    group_document,
    rename_dimensions,
    with_links,
)
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import encode_attributes
from hdmf_zarr.model.elements import field_width
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, LinkNode, Tree, arrays_of
from hdmf_zarr.places.place import Place
from hdmf_zarr.plan.layout import plan_layout
from hdmf_zarr.plan.options import LayoutOptions


class TreeSession(Session):
    """``reopen`` is picklable, and gives the same source in another process."""

    def __init__(self, source: Source, reopen: Callable[[], Source]) -> None:
        place = _TreeStorage(self, source.location)
        self.source, self._reopen = source, reopen
        super().__init__(place, Catalog(place, _documents(source.tree, source.location)))
        self._why_read_only = f"is in the {source.format.value} format, which is only read; convert it first"
        self.arrays |= {path: NodeArray(self, path, node) for path, node in arrays_of(source.tree)}

    def __reduce__(self) -> Any:
        return _reopened, (self._reopen,)

    def chunk_at(self, key: str) -> tuple[NodeArray, Shape] | None:
        """The array and the position that a key names."""
        path = paths.split("/" + key)[0]
        array = self.arrays.get(path)
        if not isinstance(array, NodeArray):
            return None
        coords = array.metadata.object_coords(key[len(paths.key_prefix(path)) :])
        return (array, coords) if coords is not None and grid.is_inside(coords, array.metadata.object_grid) else None

    def close(self) -> None:
        # An index opens its HDF5 files again when they are needed, so its arrays stay readable.
        if self.source.format in (Format.INDEX, Format.LINDI):
            self.source.close()
        super().close()


def _reopened(reopen: Callable[[], Source]) -> TreeSession:
    return TreeSession(reopen(), reopen)


def _documents(tree: Tree, location: str) -> dict[str, Document]:
    documents: dict[str, Document] = {}
    links: dict[str, dict[str, LinkNode]] = {}
    width = field_width(max(map(len, tree)))
    for path, node in tree.items():
        if isinstance(node, LinkNode):
            parent, name = paths.split(path)
            links.setdefault(parent, {})[name] = node
        elif isinstance(node, GroupNode):
            documents[path] = group_document(encode_attributes(node.attributes, path, warn=False))
        else:
            try:
                documents[path] = _array_document(path, node, width)
            except HdmfZarrError:
                raise
            except ValueError as error:
                raise InvalidStoreError(f"cannot read {path} in {location}: {error}") from error
    documents |= rename_dimensions(documents, list(documents))
    return documents | {path: with_links(documents[path], found) for path, found in links.items()}


def _array_document(path: str, node: ArrayNode, reference_width: int) -> Document:
    layout = replace(node.layout, shards="never", compressors=node.layout.compressors or [])
    attributes = encode_attributes(node.attributes, path, warn=False) | node.label_attribute()
    if isinstance(node.source, InlineSource):
        return node.source.metadata.to_document(attributes)  # planning it again could mean reading it
    return plan_layout(replace(node, layout=layout), LayoutOptions(), reference_width).to_document(attributes)


class _TreeStorage(Place):
    """The documents and chunks that the store would have, made when they are asked for."""

    def __init__(self, session: TreeSession, location: str) -> None:
        self._session, self.location = session, location

    def __reduce__(self) -> Any:
        return getattr, (self._session, "base")

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        data = self._value(key)
        return None if data is None else memoryview(data)[start:][:size]

    def _value(self, key: str) -> Buffer | None:
        documents = self._session.documents
        path, name = paths.split("/" + key)
        if name == paths.METADATA_NAME and path in documents:
            return encode_root(documents, consolidate=True) if path == paths.ROOT else encode_document(documents[path])
        found = self._session.chunk_at(key)
        return found[0].encoded_chunks([found[1]])[0] if found else None

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        """Sizes are not known before a value is made, and are given as 0."""
        for path in self._session.documents:
            if paths.metadata_key(path).startswith(prefix):
                yield paths.metadata_key(path), 0
            array, folder = self._session.arrays.get(path), paths.key_prefix(path)
            if isinstance(array, NodeArray) and (folder.startswith(prefix) or prefix.startswith(folder)):
                keys = map(array.key, grid.positions(grid.whole(array.metadata.object_grid)))
                yield from ((key, 0) for key in keys if key.startswith(prefix))

    def folders(self, prefix: str) -> set[str]:
        path = paths.normalize(prefix)
        if path in self._session.arrays or path not in self._session.documents:
            return set(super().folders(prefix))
        places = (paths.split(other) for other in self._session.documents if other != paths.ROOT)
        return {name for parent, name in places if parent == path}
