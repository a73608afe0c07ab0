"""A Zarr v3 store as a snapshot. Its documents are all read on opening, and each is parsed when it is needed."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.codecs.chain import compressors_of
from hdmf_zarr.codecs.equivalents import core_compressors
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrError, InvalidStoreError, ReadOnlyError, StoreChangedError
from hdmf_zarr.formats.amendment import Base, Inherited
from hdmf_zarr.formats.snapshot import Address, Probe, Snapshot
from hdmf_zarr.formats.table import AMENDMENT, ZARR3
from hdmf_zarr.formats.zarr3 import first_reads
from hdmf_zarr.formats.zarr3.array import OutgrownError, StoredArray, whole_checksum
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.catalog import Catalog, RootWatch, catalog_faults, read_catalog
from hdmf_zarr.formats.zarr3.documents import (
    ROOT_HEAD_BYTES,
    ROOT_NOTES,
    decode_document,
    group_document,
    is_group,
    is_our_root,
    links_of,
)
from hdmf_zarr.formats.zarr3.history import has_only_grown, is_same_array, is_unchanged, without_object_checksums
from hdmf_zarr.formats.zarr3.journal import JournalView
from hdmf_zarr.formats.zarr3.record import UNKNOWN
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import DTYPE, RESERVED, decode_attributes, labels_in, map_attribute_references
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import ArrayNode, Layout, LinkNode, Tree
from hdmf_zarr.model.paths import ROOT
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import absolute_reference
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import parallel_map

#: Each is told the location that is about to be opened. ``edit`` uses this to save what a dropped IO has left.
before_opening: list[Callable[[str], None]] = []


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
    head = bytes(place.read(paths.METADATA_NAME, 0, ROOT_HEAD_BYTES) or b"")
    documents = {ROOT: group_document({}), path: document}
    return StoreSnapshot(place, Catalog(place, documents, head=head, is_sealed=is_our_root(head)))


class StoreSnapshot(Snapshot):
    """Its arrays keep their values while another writer adds rows, and refuse to read what that has changed."""

    _read_only_because = "was opened for reading only"

    def __init__(self, place: Place, catalog: Catalog, access: Access | None = None) -> None:
        super().__init__(AMENDMENT if catalog.base or catalog.amendment else ZARR3, place, access or Access())
        if catalog.amendment is not None:
            self._lay_over_base(catalog)
        self.catalog, self.documents, self.base, self.seal = catalog, catalog.documents, catalog.base, catalog.seal
        self._folder = self._folder_identity()
        self._watch = RootWatch(place, catalog.head)
        self._newest: StoreSnapshot | None = None

    def _lay_over_base(self, catalog: Catalog) -> None:
        """``catalog.base`` may be one that is open already."""
        base = Base.named_in(catalog.amendment, self.location, self.access)
        if not catalog.base or (catalog.base.source, catalog.base.stamp) != (base.source, base.stamp):
            catalog.base = base
            self.release.append(base.close)
        catalog.documents, catalog.amendment = catalog.base.under(catalog.amendment), None
        removed = catalog.base.documents.keys() - catalog.documents.keys()
        self.skipped = [entry for entry in catalog.base.snapshot.skipped if entry[0] not in removed]

    @property
    def view(self) -> Place:
        """Where its keys are read. That is not ``place`` while a commit waits in the journal."""
        return self.catalog.place

    # Nodes

    @property
    def tree(self) -> Tree:
        if self._tree is None:
            self._tree = self.browse()
        return self._tree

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
        if array.whole_base() is not None:
            return replace(self.base.snapshot.node(path), source=array, labels=self.labels(path), found={})
        compressors = compressors_of(metadata.codecs)
        layout = Layout(
            chunks=metadata.chunks,
            shards=metadata.object_shape if metadata.sharding else None,
            compressors=(core_compressors(compressors, metadata.stored) or compressors) if compressors else None,
            fill=metadata.fill,
        )
        return ArrayNode(metadata.shape, metadata.dtype, array, layout=layout, labels=self.labels(path))

    def notes(self) -> dict[str, Any]:
        return dict(self.documents[ROOT]["attributes"].get(RESERVED, {}))

    def metadata(self, path: str) -> ArrayMetadata:
        if path not in self.documents:
            raise ReadOnlyError(f"{path} was never saved to {self.location} with the values that it had last")
        return self._parse(path, self.documents[path])

    def _parse(self, path: str, document: Document) -> ArrayMetadata:
        try:
            return ArrayMetadata.from_document(self._trusted(document))
        except ValueError as error:
            raise InvalidStoreError(f"cannot read {path} in {self.location}: {error}") from error

    def inherited(self, path: str) -> Inherited | None:
        return self.base and self.base.inherited(path, self.documents[path])  # type: ignore[no-any-return]

    def _trusted(self, document: Document) -> Document:
        return document if self.catalog.is_sealed else without_object_checksums(document)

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
        if self.base:
            nodes = list(nodes)
            self.base.snapshot.prefetch([path for path in nodes if self.inherited(path)])
            nodes = [path for path in nodes if not self.inherited(path)]
        if self.view.traits.concurrency and not self.is_dirty:
            first_reads.prefetch(self, nodes)

    # Checks

    def successor(self, path: str, opened: ArrayMetadata, key: str, *, is_suspect: bool) -> ChunkedSource | None:
        """What has become of an array, asked after ``key`` was read and could not be told to be right.

        ``None`` if no commit has touched it, and the array as it is now if it has only grown. Otherwise this raises.
        """
        if self._is_as_opened(path, None if is_suspect else key):
            return None
        now = self.newest(path)
        if now is not None and (document := now.documents.get(path)) and not is_group(document):
            before, document, metadata = self._trusted(self.documents[path]), now._trusted(document), now.metadata(path)
            if grid.has_not_shrunk(metadata.shape, opened.shape) and self.is_same_store(now):
                if not now.catalog.is_sealed:  # other software has saved it, and says nothing of what it changed
                    before = without_object_checksums(before)
                if is_unchanged(before, document) and metadata.same_encoding(opened):
                    return None
                if has_only_grown(before, document):
                    return now.array(path)
        raise self._changed_error(path)

    def _changed_error(self, path: str) -> StoreChangedError:
        return StoreChangedError(
            f"{path} in {self.location} was changed, replaced or removed after it was opened; open it again"
        )

    def newest(self, path: str) -> "StoreSnapshot | None":
        """The store as it is now, as far as one array goes. ``None`` if there is none any more."""
        now = self._newest
        if now is None or not now._is_as_opened(path, None):
            now = self._newest = self._open_again()
        return now

    def is_same_store(self, other: "StoreSnapshot") -> bool:
        identifiers = {each.documents[ROOT]["attributes"].get("object_id") for each in (self, other)}
        return len(identifiers - {None}) <= 1 and self._folder == other._folder

    def check_same_array(self, path: str, now: "StoreSnapshot") -> None:
        """Raise unless a later revision has the array in the same shape and encoding, and not written anew."""
        before, document = self.documents.get(path), now.documents.get(path)
        if not (before and document and self.is_same_store(now) and is_same_array(before, document)):
            raise self._changed_error(path)

    def catch_up(self, path: str) -> ChunkedSource | None:
        if not self.is_lent or (now := self.newest(path)) is None:
            return None
        self.check_same_array(path, now)
        (part := now.part(path)).is_lent = True
        return part.array(path)

    def is_newest(self) -> bool:
        """Whether no commit has begun since it was opened."""
        return self._watch.is_unchanged()

    def _is_as_opened(self, path: str, key: str | None) -> bool:
        versions = self.catalog.versions if self.place.traits.is_local else {}
        is_rewritten = path in versions and self.view.version(paths.metadata_key(path)) != versions[path]
        return not is_rewritten and self._watch.is_unchanged(key)

    def _open_again(self) -> "StoreSnapshot | None":
        with suppress(InvalidStoreError):
            if catalog := read_catalog(self.place, is_quiet=True):
                catalog.base = self.base if catalog.amendment else None
                return StoreSnapshot(self.place, catalog, self.access)
        return None

    def _folder_identity(self) -> int | None:
        version: Any = self.place.version("") if self.place.traits.is_local else None
        return version.inode if version else None

    def metadata_faults(self) -> Iterator[tuple[str, str]]:
        faults = list(self.base.snapshot.metadata_faults() if self.base else catalog_faults(self.catalog))
        # Documents that a commit has changed since say nothing of this revision.
        return iter(faults if self.is_newest() else ())

    def object_faults(self, jobs: int | None) -> Iterator[tuple[str, str]]:
        sizes = dict(self.view.list(""))

        def fault(wanted: tuple[StoredArray, Shape]) -> tuple[str, str] | None:
            array, coords = wanted
            key, name = array.key(coords), array.metadata.object_name(coords)
            try:
                found = whole_checksum(self.view, key, sizes[key], array.metadata) if key in sizes else None
            except (ValueError, RuntimeError):
                return array.path, f"{name} is damaged"
            if found is None:
                return array.path, f"{name} is missing"
            return None if array.recorded(coords) in (found, UNKNOWN) else (array.path, f"{name} is not what was saved")

        arrays = [self.stored(path) for path in self.paths if not self.is_group(path)]
        records = ((array, array.metadata.record) for array in arrays)
        objects = [(array, tuple(at)) for array, record in records if record for at in record.coords().tolist()]
        return filter(None, parallel_map(fault, objects, self.view.traits.concurrency or jobs))

    def chunk_faults(self, path: str, jobs: int | None, on_read: Callable[[int], None]) -> list[str]:
        array = self.stored(path)

        def check(coords: Shape) -> str | None:
            try:
                for chunk, data in array.object_chunks(coords).items():
                    array.decode(chunk, data)
            except OutgrownError as error:
                error.newer.read(grid.block_region(coords, array.metadata.object_shape, array.shape))
            except DamagedChunkError as error:
                return str(error)
            finally:
                region = grid.block_region(coords, array.metadata.object_shape, array.shape)
                on_read(grid.nbytes(grid.region_shape(region), array.dtype))
            return array.foreign_fault(coords) if coords in array.foreign else None

        of_base = self.base.snapshot.chunk_faults(path, jobs, on_read) if array.inherited else []
        return [*of_base, *filter(None, parallel_map(check, array.objects(), jobs))]

    # Its life

    def _why_read_only(self) -> str:
        return self._read_only_because

    def close(self) -> None:
        super().close()
        # Its arrays refer back to it, and would keep its documents until a full collection.
        self._arrays, self._tree = {}, None

    def refreshed(self) -> "StoreSnapshot":
        if self.is_newest():
            return self
        if (now := self._open_again()) is None:
            raise StoreChangedError(f"cannot refresh {self.location}: there is no store there any more")
        now.release, self.release = [*now.release, *self.release], []
        for path, array in self._arrays.items() if self.is_same_store(now) else ():
            if now.shape(path) is not None and self._owners(path) == now._owners(path):
                now._arrays[path] = array
                self.stored(path).reload(now, keeps_chunks=self.documents[path] == now.documents[path])
        return now

    def has_same_nodes(self, older: "StoreSnapshot") -> bool:
        """Whether builders made of the older revision are right for this one. They hold all but arrays' values."""

        def held(document: Document) -> Any:
            notes = document["attributes"].get(RESERVED, {})
            if not document.get("shape"):
                return document["attributes"] | {RESERVED: {key: notes[key] for key in notes.keys() - set(ROOT_NOTES)}}
            return document["attributes"] | {RESERVED: notes.get("attributes"), DTYPE: None}

        pairs = ((document, older.documents[path]) for path, document in self.documents.items())
        is_same = self.documents.keys() == older.documents.keys() and self.is_same_store(older)
        return is_same and all(new == old or held(new) == held(old) for new, old in pairs)

    def _owners(self, path: str) -> list[Any]:
        """Tells an array from one of another object that has taken its name."""
        return [self.documents[each]["attributes"].get("object_id") for each in (path, paths.split(path)[0])]

    def part(self, path: str) -> "StoreSnapshot":
        root = group_document({"object_id": self.documents[ROOT]["attributes"].get("object_id")})
        return self._copy({ROOT: root, path: self.documents[path]})

    def _copy(self, documents: dict[str, Document]) -> "StoreSnapshot":
        versions = {path: self.catalog.versions[path] for path in documents if path in self.catalog.versions}
        catalog = Catalog(self.view, documents, versions, head=self.catalog.head, is_sealed=self.catalog.is_sealed)
        other = StoreSnapshot(self.place, replace(catalog, base=self.base))
        other._folder, other.is_lent = self._folder, self.is_lent
        return other

    def address(self) -> Address:
        view: Any = self.view
        journal = (
            None if view is self.place else (sorted(view.written), sorted(view.deleted), tuple(view.keys), view.held)
        )
        found: dict[str, Any] = self.catalog.versions if self.place.traits.is_local else {}
        versions = {path: version and tuple(version) for path, version in found.items()}
        revision = {"documents": self.documents, "versions": versions, "folder": self._folder, "journal": journal}
        revision |= {"head": self.catalog.head, "is_sealed": self.catalog.is_sealed, "is_lent": self.is_lent}
        revision |= {"base": self.base.address()} if self.base else {}
        return self.place.address(), Access().address(), revision

    @classmethod
    def at(cls, place: Place, revision: dict[str, Any]) -> "StoreSnapshot":
        view = JournalView(place, *revision["journal"]) if revision["journal"] else place
        known = {name: revision[name] for name in ("documents", "versions", "head", "is_sealed") if name in revision}
        base = Base.at(place.location, revision["base"]) if "base" in revision else None
        snapshot = StoreSnapshot(place, Catalog(view, **known, base=base))
        snapshot._folder, snapshot.is_lent = revision["folder"], revision.get("is_lent", False)
        allowed = "only takes assigned values" if snapshot.is_lent else "is read-only"
        snapshot._read_only_because = f"was sent to this process as a pickle, which {allowed}"
        return snapshot
