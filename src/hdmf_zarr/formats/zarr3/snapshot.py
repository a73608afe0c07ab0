"""A Zarr v3 store as a snapshot. Its documents are all read on opening, and each is parsed when it is needed."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.codecs.chain import compressors_of
from hdmf_zarr.codecs.equivalents import core_compressors
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrError, InvalidStoreError, ReadOnlyError, StoreChangedError
from hdmf_zarr.formats.snapshot import Address, Probe, Snapshot
from hdmf_zarr.formats.table import ZARR3
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.catalog import Catalog, catalog_faults, read_catalog
from hdmf_zarr.formats.zarr3.documents import decode_document, group_document, is_group, links_of
from hdmf_zarr.formats.zarr3.journal import JournalView
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import decode_attributes, labels_in, map_attribute_references
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, Layout, LinkNode, Tree
from hdmf_zarr.model.paths import ROOT
from hdmf_zarr.model.schema import is_read_on_opening
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import absolute_reference
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import parallel_map

#: Each is told the location that is about to be opened. ``edit`` uses this to save what a dropped IO has left.
before_opening: list[Callable[[str], None]] = []
_MAX_PREFETCHED_BYTES = 1 << 23


def open_snapshot(probe: Probe) -> "StoreSnapshot | None":
    for prepare in before_opening:
        prepare(probe.place.location)
    catalog = read_catalog(probe.place, use_consolidated=probe.use_consolidated)
    return StoreSnapshot(probe.place, catalog, probe.access) if catalog else None


def open_single_array(place: Place, path: str) -> "StoreSnapshot":
    """A snapshot of one array of any Zarr v3 store, whether or not the store's root is a group."""
    try:
        document = decode_document(place.read(paths.metadata_key(path)) or b"")
    except ValueError as error:
        raise InvalidStoreError(f"there is no Zarr v3 array at {path} in {place.location}") from error
    return StoreSnapshot(place, Catalog(place, {ROOT: group_document({}), path: document}))


class StoreSnapshot(Snapshot):
    """On a local disk, it notices that another writer has replaced an array, and then refuses to read that."""

    def __init__(self, place: Place, catalog: Catalog, access: Access | None = None) -> None:
        super().__init__(ZARR3, place, access or Access())
        self.catalog, self.documents = catalog, catalog.documents
        self._folder = self._folder_identity()

    @property
    def view(self) -> Place:
        """Where its keys are read. That is not ``place`` while a commit waits in the journal."""
        return self.catalog.place

    # Nodes

    @property
    def tree(self) -> Tree:
        if self._tree is None:
            self._tree = self._read_tree()
        return self._tree

    def _read_tree(self) -> Tree:
        tree: Tree = {}
        for path in sorted(self.documents, key=paths.order):
            tree[path] = node = GroupNode() if self.is_group(path) else self.node(path)
            node.attributes = self.attributes(path)
            if self.is_group(path):
                tree |= {paths.join(path, name): link for name, link in self.links(path).items()}
        return tree

    @property
    def paths(self) -> Collection[str]:
        return self.documents

    def is_group(self, path: str) -> bool:
        return is_group(self.documents[path])

    def links(self, group: str) -> dict[str, LinkNode]:
        try:
            links = links_of(self.documents[group])
        except MALFORMED as error:
            raise self._malformed(group, "links", error) from error
        return {
            name: replace(link, target=absolute_reference(link.target, self.location))
            for name, link in links.items()
            if paths.join(group, name) not in self.documents  # a real node of the same name hides it
        }

    def attributes(self, path: str) -> dict[str, Any]:
        try:
            attributes = decode_attributes(self.documents[path]["attributes"])
            return map_attribute_references(attributes, lambda reference: absolute_reference(reference, self.location))
        except MALFORMED as error:
            raise self._malformed(path, "attributes", error) from error

    def _malformed(self, path: str, part: str, error: Exception) -> Exception:
        if isinstance(error, HdmfZarrError):
            return error
        return InvalidStoreError(f"cannot read the {part} of {path} in {self.location}: {error}")

    def shape(self, path: str) -> Shape | None:
        shape = self.documents.get(path, {}).get("shape")
        return tuple(shape) if isinstance(shape, list) and all(isinstance(length, int) for length in shape) else None

    def labels(self, path: str) -> tuple[str, ...] | None:
        return labels_in(self.documents[path]["attributes"], self.shape(path) or ())

    def node(self, path: str) -> ArrayNode:
        array: Any = self.array(path)
        metadata = array.metadata
        compressors = compressors_of(metadata.codecs)
        layout = Layout(
            chunks=metadata.chunks,
            shards=metadata.object_shape if metadata.sharding else None,
            compressors=(core_compressors(compressors, metadata.stored) or compressors) if compressors else None,
            fill=metadata.fill,
        )
        return ArrayNode(metadata.shape, metadata.dtype, array, layout=layout, labels=self.labels(path))

    def metadata(self, path: str) -> ArrayMetadata:
        if path not in self.documents:
            raise ReadOnlyError(f"{path} was never saved to {self.location} with the values that it had last")
        return self._parse(path, self.documents[path])

    def _parse(self, path: str, document: Document) -> ArrayMetadata:
        try:
            return ArrayMetadata.from_document(document)
        except ValueError as error:
            raise InvalidStoreError(f"cannot read {path} in {self.location}: {error}") from error

    # Values

    def _open_array(self, path: str) -> ChunkedSource:
        return StoredArray(self, path)

    def stored(self, path: str) -> StoredArray:
        """An array's objects as they are in ``view``."""
        return self.array(path)  # type: ignore[return-value]

    def holder_of(self, array: Any) -> "StoreSnapshot":
        return array.store  # type: ignore[no-any-return]

    def flush(self, under: str = ROOT) -> None:
        """See that ``documents`` and ``view`` show all there is, as they always do unless this is an editor."""

    def prefetch(self, nodes: Iterable[str]) -> None:
        """What fails here fails again when it is read."""
        if not self.view.traits.concurrency or self.is_dirty:
            return
        wanted = []
        for path in filter(self._is_read_on_opening, nodes):
            with suppress(HdmfZarrError):
                stored = self.stored(path)
                metadata, first = stored.metadata, (0,) * len(stored.shape)
                size = grid.nbytes(tuple(map(min, metadata.shape, metadata.object_shape)), metadata.stored)
                if 0 not in metadata.shape and size <= _MAX_PREFETCHED_BYTES and self.array(path).cached(first) is None:
                    wanted.append((stored, first))
        with suppress(HdmfZarrError):
            found = self.view.read_many([stored.key(first) for stored, first in wanted])
            for (stored, first), data in zip(wanted, found, strict=True):
                with suppress(HdmfZarrError, ValueError):
                    if data is not None and (sharding := stored.metadata.sharding):
                        data = sharding.unpack(data).get(0)
                    if data is not None:
                        self.array(stored.path).remember(first, stored.decode(first, data))

    def _is_read_on_opening(self, path: str) -> bool:
        document, (parent, name), shape = self.documents[path], paths.split(path), self.shape(path)
        of_parent = self.documents.get(parent, document)["attributes"]
        return shape is not None and is_read_on_opening(name, shape, document["attributes"], of_parent)

    # Checks

    def check_unchanged(self, path: str, opened: ArrayMetadata) -> None:
        """Raise unless what another writer has made of an array since can be read as the one that was opened."""
        versions, key = self.catalog.versions, paths.metadata_key(path)
        if self.is_writable or not self.place.traits.is_local or path not in versions:
            return
        if (version := self.view.version(key)) == versions[path]:
            return
        changed = StoreChangedError(
            f"{path} in {self.location} was replaced or removed after it was opened; open it again"
        )
        try:
            root, document = (decode_document(self.view.read(name) or b"") for name in (paths.METADATA_NAME, key))
        except ValueError:
            raise changed from None
        identifiers = {each["attributes"].get("object_id") for each in (root, self.documents[ROOT])}
        if self._folder != self._folder_identity() or len(identifiers) > 1:
            raise changed
        now = self._parse(path, document)
        if not now.same_encoding(opened) or not grid.has_not_shrunk(now.shape, opened.shape):
            raise changed
        versions[path] = version

    def _folder_identity(self) -> int | None:
        version: Any = self.place.version("") if self.place.traits.is_local else None
        return version.inode if version else None

    def metadata_faults(self) -> Iterator[tuple[str, str]]:
        if self.view is not self.place:
            yield ROOT, "a write was interrupted; other readers need `hdmf-zarr recover`"
        yield from catalog_faults(self.catalog)

    def chunk_faults(self, path: str, jobs: int | None, on_read: Callable[[int], None]) -> list[str]:
        array = self.stored(path)

        def check(coords: Shape) -> str | None:
            try:
                for chunk, data in array.object_chunks(coords).items():
                    array.decode(chunk, data)
            except DamagedChunkError as error:
                return str(error)
            finally:
                region = grid.block_region(coords, array.metadata.object_shape, array.shape)
                on_read(grid.nbytes(grid.region_shape(region), array.dtype))
            return None

        return list(filter(None, parallel_map(check, array.objects(), jobs)))

    # Its life

    def _why_read_only(self) -> str:
        return "was opened for reading only"

    def close(self) -> None:
        # Its arrays refer back to it, so a zip file would stay open until a full collection.
        self._arrays, self._tree = {}, None

    def part(self, path: str) -> "StoreSnapshot":
        root = group_document({"object_id": self.documents[ROOT]["attributes"].get("object_id")})
        return self._copy({ROOT: root, path: self.documents[path]})

    def _copy(self, documents: dict[str, Document]) -> "StoreSnapshot":
        versions = {path: self.catalog.versions[path] for path in documents if path in self.catalog.versions}
        other = StoreSnapshot(self.place, Catalog(self.view, documents, versions))
        other._folder = self._folder
        return other

    def address(self) -> Address:
        view: Any = self.view
        journal = None if view is self.place else (sorted(view.written), sorted(view.deleted))
        found: dict[str, Any] = self.catalog.versions if self.place.traits.is_local else {}
        versions = {path: version and tuple(version) for path, version in found.items()}
        revision = {"documents": self.documents, "versions": versions, "folder": self._folder, "journal": journal}
        return self.place.address(), Access().address(), revision

    @classmethod
    def at(cls, place: Place, revision: dict[str, Any]) -> "StoreSnapshot":
        view = JournalView(place, *revision["journal"]) if revision["journal"] else place
        snapshot = StoreSnapshot(place, Catalog(view, revision["documents"], revision["versions"]))
        snapshot._folder = revision["folder"]
        return snapshot
