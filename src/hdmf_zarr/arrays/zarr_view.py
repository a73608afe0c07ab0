"""The documents and chunks that zarr's API sees of a snapshot: a store's own, or made for another format."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hdmf_zarr.codecs.chain import byte_order
from hdmf_zarr.codecs.plugins import introduce_to_zarr
from hdmf_zarr.errors import HdmfZarrError, InvalidStoreError
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.array import MetadataSource, OutgrownError
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.copying import chunk_copier, copy_chunks
from hdmf_zarr.formats.zarr3.documents import group_document, rename_dimensions, with_links
from hdmf_zarr.formats.zarr3.snapshot import StoreSnapshot
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import encode_attributes
from hdmf_zarr.model.dtypes import BYTES
from hdmf_zarr.model.elements import (
    data_type_from_json,
    data_type_to_json,
    field_width,
    fill_from_json,
    fill_to_json,
    zarr_knows_struct,
)
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.plan.layout import plan_layout
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.tasks import ArrayPlan


def zarr_view(snapshot: Snapshot) -> "OwnView | MadeView":
    return OwnView(snapshot) if snapshot.format.has_documents else MadeView(snapshot)


def portable(document: Document) -> Document:
    """A document as the installed zarr can take it. What is wrong with one is left for zarr to say."""
    data_type = document.get("data_type")
    with suppress(*MALFORMED):
        introduce_to_zarr(document.get("codecs", ()))
        if data_type in ("bytes", "variable_length_bytes"):
            fill = fill_to_json(fill_from_json(document["fill_value"], BYTES), BYTES)
            return document if fill == document["fill_value"] else document | {"fill_value": fill}
        if isinstance(data_type, dict) and data_type.get("name") in ("struct", "structured"):
            stored, as_struct = data_type_from_json(data_type), zarr_knows_struct()
            packed = stored.newbyteorder(byte_order(document.get("codecs", ())))
            return document | {
                "data_type": data_type_to_json(stored, as_struct=as_struct),
                "fill_value": fill_to_json(fill_from_json(document["fill_value"], packed), packed, as_struct=as_struct),
            }
    return document


class OwnView:
    """A Zarr v3 store's own keys, with an editor's unsaved changes."""

    def __init__(self, snapshot: Any) -> None:
        self._snapshot: StoreSnapshot = snapshot

    @property
    def is_consolidated(self) -> bool:
        return self._snapshot.catalog.is_consolidated and not self._snapshot.is_new

    def attributes(self, path: str) -> dict[str, Any]:
        """As they are stored."""
        return self._snapshot.documents[path]["attributes"]  # type: ignore[no-any-return]

    def document(self, path: str) -> Document:
        """The same object for as long as the node does not change."""
        if path not in self._snapshot.documents:
            self.metadata(path)  # which says why
        if not self._snapshot.is_group(path):
            self._snapshot.flush(path)
        return self._snapshot.documents[path]

    def metadata(self, path: str) -> ArrayMetadata:
        return self._snapshot.stored(path).metadata

    def read(self, path: str, coords: Shape, start: int, size: int | None) -> Buffer | None:
        self._snapshot.flush(path)
        array = self._snapshot.stored(path)
        if not grid.is_inside(coords, array.metadata.object_grid):
            return self._snapshot.view.read(array.key(coords), start, size)
        if array.inherited:
            return b"".join(ArrayPlan(path, array.metadata, array).encode_object(coords) or ())[start:][:size]
        try:
            return array.read_range(coords, start, size)
        except OutgrownError:
            if start or size is not None:  # the caller may have the old shard's offsets
                raise
            return b"".join(ArrayPlan(path, array.metadata, array).encode_object(coords) or ())

    def object_keys(self, under: str) -> Iterable[str]:
        self._snapshot.flush()  # the path may lie inside an array
        if self._snapshot.base:
            return _all_object_keys(self, self._snapshot, under)
        place = self._snapshot.view
        found = place.list(paths.key_prefix(under)) if place.traits.can_list else ()
        return (key for key, _ in found if not key.startswith(paths.CONTROL_PREFIX))


_made: "weakref.WeakKeyDictionary[Snapshot, dict[str, tuple[Document, Any]]]" = weakref.WeakKeyDictionary()


class MadeView:
    """The keys that another format would have as a store without shards."""

    is_consolidated = True

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._made = snapshot, _made.setdefault(snapshot, {})

    def attributes(self, path: str) -> dict[str, Any]:
        return self.document(path)["attributes"]  # type: ignore[no-any-return]

    def document(self, path: str) -> Document:
        return self._node(path)[0]

    def metadata(self, path: str) -> ArrayMetadata:
        return self._node(path)[1]  # type: ignore[return-value]

    def has_made(self, path: str) -> bool:
        return path in self._made

    def _node(self, path: str) -> tuple[Document, ArrayMetadata | None]:
        snapshot = self._snapshot
        if path not in self._made and snapshot.is_group(path):
            document = group_document(encode_attributes(snapshot.attributes(path), path, warn=False))
            self._made[path] = with_links(document, snapshot.links(path)), None
        elif path not in self._made:
            # The names of an array's dimensions depend on the other arrays of its group.
            group, width = paths.split(path)[0], field_width(snapshot.longest_path)
            made = {
                other: self._array(other, width) for other in snapshot.members(group) if not snapshot.is_group(other)
            }
            named = rename_dimensions({other: document for other, (document, _) in made.items()}, [group])
            self._made |= {
                other: (named.get(other, document), metadata) for other, (document, metadata) in made.items()
            }
        return self._made[path]

    def _array(self, path: str, reference_width: int) -> tuple[Document, ArrayMetadata]:
        node = self._snapshot.node(path)
        try:
            if isinstance(node.source, MetadataSource):
                metadata = node.source.metadata  # planning it again could mean reading it
            else:
                layout = replace(node.layout, shards="never", compressors=node.layout.compressors or [])
                metadata = plan_layout(replace(node, layout=layout), LayoutOptions(), reference_width)
            attributes = encode_attributes(self._snapshot.attributes(path), path, warn=False) | node.label_attribute()
            return metadata.to_document(attributes), metadata
        except HdmfZarrError:
            raise
        except ValueError as error:
            raise InvalidStoreError(f"cannot read {path} in {self._snapshot.location}: {error}") from error

    def read(self, path: str, coords: Shape, start: int, size: int | None) -> Buffer | None:
        is_inside = grid.is_inside(coords, self.metadata(path).object_grid)
        return memoryview(self.chunks(path, [coords])[0])[start:][:size] if is_inside else None

    def chunks(self, path: str, chunks: list[Shape]) -> list[Buffer]:
        """Fetched together, and unopened where the source has them as the array's document says."""
        metadata, array = self.metadata(path), self._snapshot.array(path)
        coords = np.array(chunks, np.int64).reshape(len(chunks), len(metadata.shape))
        found = copy_chunks(array, path, metadata.shape, coords, chunk_copier(array, metadata))
        rest = [chunk for chunk, data in zip(chunks, found, strict=True) if data is None]
        if rest and array.chunks == metadata.chunks:
            loaded = (np.broadcast_to(array.fill, array.chunks) if x is None else x for x in array.load(rest))
        else:
            loaded = (array.read(grid.block_region(chunk, metadata.chunks, metadata.shape)) for chunk in rest)
        return [metadata.encode_chunk(next(loaded)) if data is None else data for data in found]

    def object_keys(self, under: str) -> Iterator[str]:
        return _all_object_keys(self, self._snapshot, under)


def _all_object_keys(view: OwnView | MadeView, snapshot: Snapshot, under: str) -> Iterator[str]:
    wanted = paths.key_prefix(under)
    for path in list(snapshot.paths):
        if not snapshot.is_group(path) and (paths.is_within(path, under) or paths.is_within(under, path)):
            metadata = view.metadata(path)
            names = map(metadata.object_name, grid.positions(grid.whole(metadata.object_grid)))
            yield from (key for name in names if (key := paths.key_prefix(path) + name).startswith(wanted))
