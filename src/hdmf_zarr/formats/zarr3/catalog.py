"""Reading all of a store's metadata documents: from the root alone, wherever that can be trusted."""

import hashlib
import json
import re
import time
import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from hdmf_zarr.errors import (
    HdmfZarrWarning,
    InvalidStoreError,
    StorageError,
    StoreChangedError,
)
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.documents import (
    AMENDMENT,
    CONSOLIDATED,
    COPIES,
    MAX_DOCUMENT_BYTES,
    ROOT_HEAD_BYTES,
    Copies,
    decode_document,
    digest_of_nodes,
    encode_document,
    is_damaged,
    is_group,
    is_our_root,
    is_sealed,
    seal_of,
    take_consolidated,
)
from hdmf_zarr.formats.zarr3.history import is_unchanged
from hdmf_zarr.formats.zarr3.journal import COMMIT, JournalKeys, lost_journal_error, pending_in, sealed_changes
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import RESERVED
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.remote.retries import RequestError
from hdmf_zarr.runtime.threads import parallel_map

_ATTEMPTS = 20
_NODE_CONTENT = re.compile(r"c([./]\d+)*|.+/zarr\.json")


class DamagedRootError(InvalidStoreError):
    pass


@dataclass
class Catalog:
    #: Where the chunks are. It differs from the place that was opened if a commit is not yet in place.
    place: Place
    documents: dict[str, Document]
    #: Each document's ``Place.version`` when it was read.
    versions: dict[str, Hashable] = field(default_factory=dict)
    #: Nodes of which some consolidated copy is out of date.
    stale: set[str] = field(default_factory=set)
    #: Those of them that another commit than the root's has written.
    strays: set[str] = field(default_factory=set)
    #: Groups other than the root that hold a consolidated copy.
    nested_copies: set[str] = field(default_factory=set)
    is_consolidated: bool = True
    #: Folders that hold what a node would, but no metadata, where there is no consolidated copy to go by.
    orphans: list[str] = field(default_factory=list)
    #: The first bytes of the root that was in place. Every commit changes them. ``None`` if they are not known.
    head: bytes | None = None
    #: All of that root, as a commit expects to find it.
    root: bytes | None = field(default=None, repr=False)
    #: The checksums in the chunk records count. They do not once another writer has saved the root.
    is_sealed: bool = True
    seal: str | None = None
    #: What the root says of an amendment, until that has been laid over its ``base``.
    amendment: Any = None
    base: Any = None
    #: The stamp of each key, if the place has been listed.
    listing: dict[str, Hashable] | None = field(default=None, repr=False)
    #: Those that a sealed root holds.
    copies: Copies = field(default_factory=dict, repr=False)
    #: A commit is not yet in place, and nobody is at work on it.
    is_interrupted: bool = False


def read_catalog(place: Place, *, use_consolidated: bool = True, is_quiet: bool = False) -> Catalog | None:
    """One revision, whatever a writer does meanwhile. ``None`` where there is no root document."""
    for _ in range(_ATTEMPTS):
        with suppress(_Overtaken):
            catalog = _read_once(place, use_consolidated)
            break
    else:
        raise StoreChangedError(f"{place.location} kept changing while it was being opened")
    return catalog if catalog is None or is_quiet else warn_of_faults(catalog)


def warn_of_faults(catalog: Catalog) -> Catalog:
    place = catalog.place
    if catalog.is_interrupted:
        message = (
            f"a write to {place.location} is not yet in place, and has died; other readers need `hdmf-zarr recover`"
        )
        warnings.warn(message, HdmfZarrWarning, stacklevel=2)
    if catalog.strays:
        message = (
            f"{place.location} may be a mixture of two states: {min(catalog.strays)} was not saved together with its "
            "root. A copy of the store may have been left half done; `hdmf-zarr verify` says more"
        )
        warnings.warn(message, HdmfZarrWarning, stacklevel=2)
    for path in catalog.orphans:
        warnings.warn(f"{path} in {place.location} is left out: its metadata is missing", HdmfZarrWarning, stacklevel=2)
    return catalog


class RootWatch:
    """Whether there has been a commit since a root with this ``head`` was read."""

    def __init__(self, place: Place, head: bytes | None) -> None:
        self._place, self._head = place, None if place.traits.is_archive else head
        #: By the service's clock, what was written before this was written before any such commit.
        self._quiet_until = place.last_modified(paths.METADATA_NAME) or 0
        self._first_asked: dict[float, float] = {}

    def is_unchanged(self, key: str | None = None) -> bool:
        """Given a key that was just read, it only matters whether a commit came before that, which saves requests."""
        written = self._place.last_modified(key) if key else None
        if self._head is None or (written is not None and written < self._quiet_until):
            return True
        asked = time.monotonic()
        if bytes(self._place.read(paths.METADATA_NAME, 0, ROOT_HEAD_BYTES) or b"") != self._head:
            return False
        if written is not None:
            # The clock counts whole seconds, so more may be written at this time until one has passed.
            self._quiet_until = written + (asked - self._first_asked.setdefault(written, asked) >= 1)
        return True


class _Overtaken(Exception):
    """A commit came between two reads."""


def _read_once(place: Place, use_consolidated: bool) -> Catalog | None:
    def read(key: str) -> Buffer | None:
        try:
            return _read_document(place, key)
        except StorageError as error:
            # A bucket that may not be listed answers 403 for a missing key, and there rarely is a journal.
            if key == paths.METADATA_NAME or (isinstance(error, RequestError) and not error.is_refusal):
                raise
            return None

    def is_overtaken() -> bool:
        return bytes(read(paths.METADATA_NAME) or b"") != bytes(in_place or b"")

    root_version = place.version(paths.METADATA_NAME)
    in_place, changes = parallel_map(read, [paths.METADATA_NAME, COMMIT], place.traits.jobs)
    view, data, pending = place, in_place, pending_in(place, in_place)
    is_interrupted = not pending.writer.seconds_left() if pending else changes is not None
    if pending or changes is not None:
        keys = JournalKeys.of(pending.journal) if pending else JournalKeys()
        changes, data = parallel_map(read, [keys.changes, keys.root], place.traits.jobs)
        is_lost = changes is None or (pending and data is None)
        if (is_lost or is_interrupted) and is_overtaken():
            raise _Overtaken
        if is_lost:
            raise lost_journal_error(place.location)
        view, data = sealed_changes(place, keys, changes), data or in_place
    if data is None:
        return None
    root = _parse(place, paths.ROOT, data)
    consolidated = root.get(CONSOLIDATED)
    if not place.traits.consolidates:
        root.pop(CONSOLIDATED, None)
    copy = _check_root(place, data, root, use_consolidated)
    catalog = Catalog(view, copy or {paths.ROOT: root}, is_interrupted=is_interrupted, is_sealed=is_sealed(data))
    if catalog.is_sealed and isinstance(consolidated, dict) and isinstance(consolidated.get(COPIES), dict):
        catalog.copies = consolidated[COPIES]
    catalog.root = None if in_place is None else bytes(in_place)
    catalog.head = (catalog.root or b"")[:ROOT_HEAD_BYTES]
    catalog.seal, catalog.amendment = seal_of(data) if catalog.is_sealed else None, root.get(AMENDMENT)
    if catalog.amendment is not None:
        return catalog
    if copy is not None and (pending or not place.traits.is_local):
        return catalog
    if not place.traits.can_list:
        raise InvalidStoreError(f"{place.location} cannot be listed, so it opens only through consolidated metadata")
    walked = replace(catalog, documents={paths.ROOT: root}, versions={}, stale=set(), nested_copies=set(), orphans=[])
    walked.strays = set()
    walked.is_consolidated = copy is not None or not use_consolidated
    _walk(walked, copy, root_version if is_our_root(data) and view is place else None)
    if not is_overtaken():
        return walked
    if copy is None:
        raise _Overtaken
    return catalog


def _check_root(place: Place, data: Buffer, root: Document, use_consolidated: bool) -> dict[str, Document] | None:
    """Gives the consolidated copy, which it takes out of the root."""
    try:
        if not use_consolidated:
            root.pop(CONSOLIDATED, None)
        copy = take_consolidated(root)
    except ValueError as error:
        raise InvalidStoreError(f"cannot open {place.location}: {error}") from error
    if not is_group(root):
        raise InvalidStoreError(f"{place.location} is a single Zarr array, not a group")
    if is_damaged(data, root):
        message = f"{paths.METADATA_NAME} in {place.location} is damaged, or was edited by hand: its checksum is wrong"
        if use_consolidated:
            raise DamagedRootError(f"{message}. Mode 'r-' reads it all the same, and `hdmf-zarr verify` says more")
        warnings.warn(message, HdmfZarrWarning, stacklevel=2)
    return copy


def _walk(catalog: Catalog, copy: dict[str, Document] | None, root_version: Any) -> None:
    """Find the nodes a level at a time. Given the version of our own root, read only what ``copy`` may have wrong."""
    place, documents = catalog.place, catalog.documents
    jobs = place.traits.jobs
    catalog.versions[paths.ROOT] = root_version or place.version(paths.METADATA_NAME)
    copied_children: dict[str, set[str]] = {}
    for path in (copy or {}).keys() - {paths.ROOT}:
        parent, name = paths.split(path)
        copied_children.setdefault(parent, set()).add(name)

    def children(group: str) -> list[str]:
        prefix = paths.key_prefix(group)
        names = set(place.folders(prefix)) - {paths.CONTROL_FOLDER, paths.METADATA_NAME}
        # A node whose folder is gone stays listed, so that reading it is an error and not a silence.
        return [
            paths.join(group, name)
            for name in sorted(names | copied_children.get(group, set()))
            if paths.is_safe_key(name)
        ]

    def load(path: str) -> Document | None:
        key, copied = paths.metadata_key(path), (copy or {}).get(path)
        version: Any = place.version(key)
        catalog.versions[path] = version
        if copied and (version is None or (root_version and _looks_unchanged(copied, version, root_version))):
            return copied
        if (data := _read_document(place, key)) is None:
            names = (name[len(paths.key_prefix(path)) :] for name, _ in place.list(paths.key_prefix(path)))
            if copy is None and any(map(_NODE_CONTENT.fullmatch, names)):
                catalog.orphans.append(path)
            return None
        document = _parse(place, path, data)
        if document.pop(CONSOLIDATED, None):
            catalog.nested_copies.add(path)
        if copy is not None and (copied is None or not same_meaning(document, copied)):
            catalog.stale.add(path)
            # Other software leaves our notes as they are, or drops them.
            if catalog.is_sealed and copied and RESERVED in document["attributes"]:
                with suppress(*MALFORMED):
                    if not is_unchanged(copied, document):
                        catalog.strays.add(path)
        return document

    level = [paths.ROOT]
    for _ in range(paths.MAX_DEPTH + 1):
        found = [path for group in parallel_map(children, level, jobs) for path in group]
        loaded = {path: doc for path, doc in zip(found, parallel_map(load, found, jobs), strict=True) if doc}
        documents |= loaded
        level = [path for path, document in loaded.items() if is_group(document)]
        if not level:
            catalog.documents = paths.in_order(documents)
            return
    raise InvalidStoreError(f"{place.location} has groups nested more than {paths.MAX_DEPTH} deep")


def agrees_with_listing(catalog: Catalog) -> bool:
    """Whether a bucket has just the documents of the consolidated copy. That saves asking for each."""
    place, documents = catalog.place, catalog.documents
    if not (catalog.is_sealed and place.traits.has_stamps and place.traits.can_list):
        return False
    if count_pages(documents) > len(documents):
        return False
    listing = catalog.listing = dict(place.stamps())
    expected = {paths.metadata_key(path): encode_document(document) for path, document in documents.items()}
    expected[paths.METADATA_NAME] = catalog.root or b""
    found = {key for key in listing if paths.split(key)[1] == paths.METADATA_NAME and paths.CONTROL_PREFIX not in key}
    return found == expected.keys() and all(is_listed_as(listing, *item) for item in expected.items())


def is_listed_as(listing: Mapping[str, Hashable], key: str, data: Buffer) -> bool:
    """S3's ETag for an object that was put whole is its MD5."""
    return hashlib.md5(data, usedforsecurity=False).hexdigest() in str(listing.get(key))


def count_pages(documents: Mapping[str, Document]) -> int:
    """How many more requests than one a listing of the store takes."""
    count = len(documents)
    for document in documents.values():
        with suppress(*MALFORMED):
            count += sum(stop - start for start, stop in document["attributes"][RESERVED]["chunks"]["runs"])
    return count // 1000


def _looks_unchanged(copied: Document, version: Any, root_version: Any) -> bool:
    # The size gives away an edit whose time was lost when the store was copied.
    return bool(version.modified <= root_version.modified and version.size == len(encode_document(copied)))


def same_meaning(own: Document, copied: Document) -> bool:
    return _essence(own) == _essence(copied)


def _essence(document: Document) -> str:
    """What a document says, without the spelling that zarr-python changes when it consolidates."""
    return json.dumps(
        [document.get(key) for key in ("shape", "chunk_grid", "attributes")], sort_keys=True, default=repr
    )


def _read_document(place: Place, key: str) -> Buffer | None:
    return place.read(key, 0, MAX_DOCUMENT_BYTES + 1) if place.traits.is_local else place.read(key)


def _parse(place: Place, path: str, data: Buffer) -> Document:
    try:
        return decode_document(data)
    except ValueError as error:
        raise InvalidStoreError(f"cannot read {paths.metadata_key(path)} in {place.location}: {error}") from error


def catalog_faults(catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Where the consolidated copy and the nodes' own documents disagree, which shows other readers other content."""
    place, documents = catalog.place, catalog.documents
    nodes = sorted(documents.keys() - {paths.ROOT})
    root = decode_document(data := place.read(paths.METADATA_NAME) or b"")
    copies = take_consolidated(root) or {}
    digest = catalog.is_sealed and root["attributes"].get(RESERVED, {}).get("nodes")
    if catalog.is_interrupted:
        yield paths.ROOT, "a write was interrupted; other readers need `hdmf-zarr recover`"
    if is_damaged(data, root):
        yield paths.ROOT, "its metadata is damaged, or was edited by hand: its checksum is wrong"
    elif digest and not catalog.orphans and digest != digest_of_nodes(documents):
        yield paths.ROOT, "the metadata of its nodes is not that of the last commit"
    yield from ((path, "it has chunks or members, but no metadata") for path in catalog.orphans)
    for path, data in zip(nodes, place.read_many([paths.metadata_key(path) for path in nodes]), strict=True):
        try:
            own = decode_document(data) if data is not None else None
        except ValueError as error:
            yield path, f"its metadata is unreadable: {error}"
            continue
        if own is None:
            yield path, "its metadata is missing"
        elif path in catalog.stale or not _agree(own, documents[path], copies.get(path)):
            yield path, "the consolidated copy of its metadata is stale, or one of the two is damaged"
    if place.traits.can_list and not place.traits.is_local and (listed := read_catalog(place, use_consolidated=False)):
        for path in sorted(listed.documents.keys() - documents.keys()):
            yield path, "the consolidated metadata lacks it"


def _agree(own: Document, *others: Document | None) -> bool:
    for other in filter(None, others):
        if own["node_type"] != other["node_type"] or not same_meaning(own, other):
            return False
        if not is_group(own) and own != other:
            try:
                if not ArrayMetadata.from_document(own).same_encoding(ArrayMetadata.from_document(other)):
                    return False
            except ValueError:
                return False
    return True
