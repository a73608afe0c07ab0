"""A file of another format, shown as a read-only Zarr v3 store."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hdmf_zarr.arrays.cache import CACHE
from hdmf_zarr.arrays.stored import StoredArray
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.array_metadata import Document
from hdmf_zarr.model.attributes import DIMENSION_LABELS, encode_attributes
from hdmf_zarr.model.compression import Buffer
from hdmf_zarr.model.documents import encode_document, encode_root, group_document, with_links
from hdmf_zarr.model.elements import blank, field_width
from hdmf_zarr.model.grid import Region, Shape
from hdmf_zarr.model.nodes import ArrayNode, EncodedChunks, GroupNode, LinkNode, Tree, arrays_of
from hdmf_zarr.plan.layout import plan_layout
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.read.source import Source
from hdmf_zarr.storage.base import Storage
from hdmf_zarr.storage.catalog import Catalog
from hdmf_zarr.storage.session import Session


class TreeSession(Session):
    """``reopen`` is picklable, and gives the same source in another process."""

    def __init__(self, source: Source, reopen: Callable[[], Source]) -> None:
        storage = _TreeStorage(self, source.location)
        self.source, self._reopen = source, reopen
        super().__init__(storage, Catalog(storage, _documents(source.tree, source.location)))
        self._why_read_only = f"is in the {source.format.value} format, which is only read; convert it first"
        self.arrays |= {path: NodeArray(self, path, node) for path, node in arrays_of(source.tree)}

    def __reduce__(self) -> Any:
        return _reopened, (self._reopen,)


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
            except ValueError as error:
                raise InvalidStoreError(f"cannot read {path} in {location}: {error}") from error
    return documents | {path: with_links(documents[path], found) for path, found in links.items()}


def _array_document(path: str, node: ArrayNode, reference_width: int) -> Document:
    layout = replace(node.layout, shards="never", compressors=node.layout.compressors or [])
    attributes = encode_attributes(node.attributes, path, warn=False)
    if node.labels and len(node.labels) == len(node.shape):
        attributes[DIMENSION_LABELS] = list(node.labels)
    return plan_layout(replace(node, layout=layout), LayoutOptions(), reference_width).to_document(attributes)


class NodeArray(StoredArray):
    """Takes its values straight from the node's source."""

    def __init__(self, session: TreeSession, path: str, node: ArrayNode) -> None:
        super().__init__(session, path)
        self.node = node

    def __reduce__(self) -> Any:
        return _array_of, (self.session, self.path)

    def read(self, region: Region) -> np.ndarray:
        assert self.node.source is not None
        return self.node.source.read(region)

    def whole_chunk(self, chunk: Shape) -> np.ndarray:
        chunks = self.metadata.chunks
        values = self.read(grid.block_region(chunk, chunks, self.node.shape))
        if values.shape == chunks:
            return values
        padded = blank(chunks, self.metadata.dtype)
        padded[grid.whole(values.shape)] = values
        return padded

    def _load(self, chunks: list[Shape], *, keep: bool) -> list[np.ndarray | None]:
        loaded = [self.whole_chunk(chunk) for chunk in chunks]
        for chunk, values in zip(chunks, loaded, strict=True) if keep else ():
            CACHE.put((self._token, chunk), values)
        return list(loaded)

    def encoded(self) -> EncodedChunks | None:
        return None

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        return None


def _array_of(session: TreeSession, path: str) -> Any:
    return session.arrays[path]


class _TreeStorage(Storage):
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
        while path not in documents:
            path = paths.split(path)[0]
        array = self._session.arrays.get(path)
        if not isinstance(array, NodeArray):
            return None
        coords = array.metadata.object_coords(key[len(paths.key_prefix(path)) :])
        if coords is None or not all(map(int.__lt__, coords, array.metadata.object_grid)):
            return None
        return array.metadata.encode_chunk(array.whole_chunk(coords))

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
