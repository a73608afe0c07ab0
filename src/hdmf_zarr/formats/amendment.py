"""An amendment: a store that holds only what differs from a base of any format. ``docs/format.md`` has its layout.

It reads as a Zarr v3 store whose documents are made from the base's nodes, and then overruled by its own. An array
with the note ``base`` takes from there every chunk that it lacks.
"""

import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.codecs.chain import CRC32C, serializer_for
from hdmf_zarr.codecs.equivalents import zstd
from hdmf_zarr.errors import ForbiddenLocationError, HdmfZarrError, InvalidStoreError, SourceError, StorageError
from hdmf_zarr.formats.existing import is_litter
from hdmf_zarr.formats.index.stamps import MAX_SUMMED_LOCAL_BYTES, Stamp
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.documents import (
    AMENDMENT,
    checked,
    encode_root,
    group_document,
    is_group,
    with_links,
    with_notes,
)
from hdmf_zarr.formats.zarr3.record import ChunkRecord
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import RESERVED, encode_attributes, map_attribute_references
from hdmf_zarr.model.dtypes import Kind, holds, kind_of
from hdmf_zarr.model.elements import blank, field_width, stored_dtype
from hdmf_zarr.model.grid import MIB, Region, Shape
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.references import NULL, Reference, map_references
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import absolute_reference, absolute_source, relative_source, stored_reference
from hdmf_zarr.places.opening import open_file
from hdmf_zarr.places.urls import is_url

VERSION = 1
# The base's own chunks are kept if they lie between these sizes.
_CHUNK_BYTES = range(1 << 14, 2 * MIB + 1)


class Base:
    """What the amendment at ``home`` builds on. It opens on first use, and only if it is still what was amended."""

    def __init__(self, home: str, source: str, stamp: dict[str, Any], access: Access) -> None:
        self.home, self.source, self.stamp, self.access = home, source, stamp, access
        self.location = absolute_source(source, home)

    @classmethod
    def of(cls, snapshot: Snapshot, home: str, access: Access) -> "Base":
        """For a new amendment."""
        if not (is_url(snapshot.location) or os.path.isabs(snapshot.location)):
            raise SourceError(f"cannot amend {snapshot.location}: it has no path or URL by which to find it again")
        access.onward(home, snapshot.location)
        base = cls(home, relative_source(snapshot.location, home), _stamp(snapshot), access)
        base.snapshot = snapshot
        return base

    @classmethod
    def named_in(cls, fields: Any, home: str, access: Access) -> "Base":
        match fields:
            case {"version": int(version)} if version > VERSION:
                raise InvalidStoreError(f"{home} is an amendment of version {version}; this release reads {VERSION}")
            case {"version": 1, "base": str(source), "stamp": dict(stamp), "removed": list(), "documents": dict()}:
                return cls(home, source, stamp, access)
        raise InvalidStoreError(f"{home} is an amendment, and what its root says of that is malformed")

    @cached_property
    def snapshot(self) -> Snapshot:
        access = replace(self.access.onward(self.home, self.location), index_source=self.access.index_source)
        try:
            snapshot: Snapshot = import_module("hdmf_zarr.formats.opening").open_snapshot(self.location, access)
        except (ForbiddenLocationError, StorageError):
            raise
        except (HdmfZarrError, RecursionError) as error:
            raise SourceError(f"{self.location}, the base of {self.home}, does not open: {error!s:.500}") from error
        if problem := _difference(snapshot, self.stamp):
            snapshot.close()
            raise SourceError(f"{self.location} has changed since {self.home} was made to amend it: {problem}")
        return snapshot

    def close(self) -> None:
        if "snapshot" in vars(self):
            self.snapshot.close()

    def address(self) -> tuple[Any, ...]:
        return self.source, self.stamp, self.access.address()

    @classmethod
    def at(cls, home: str, address: tuple[Any, ...]) -> "Base":
        return cls(home, address[0], address[1], Access.at(address[2]))

    # Documents

    @cached_property
    def documents(self) -> dict[str, Document]:
        """Those of an amendment that changes nothing. Making them reads no values."""
        snapshot = self.snapshot  # not its ``tree``, which lists every chunk and needs every array to be readable
        snapshot.prefetch(snapshot.paths)
        width = field_width(snapshot.longest_path)
        return {path: self._document(path, width) for path in sorted(snapshot.paths, key=paths.order)}

    def _document(self, path: str, reference_width: int) -> Document:
        snapshot = self.snapshot
        attributes = map_attribute_references(snapshot.attributes(path), self._as_stored)
        attributes = encode_attributes(attributes, path, warn=False)
        if snapshot.is_group(path):
            links = {
                name: replace(link, target=self._as_stored(link.target)) for name, link in snapshot.links(path).items()
            }
            return with_links(group_document(attributes), links)
        try:
            node = snapshot.node(path)
        except InvalidStoreError:
            if not snapshot.format.has_documents:
                raise
            # The base's own document fails here as it does there, when the array is used.
            unreadable = snapshot.documents[path] | {"attributes": attributes}  # type: ignore[attr-defined]
            return with_notes(unreadable, base=list(snapshot.shape(path) or ()))
        stored, chunks = stored_dtype(node.dtype, reference_width), node.layout.chunks
        if not chunks or grid.nbytes(chunks, stored) not in _CHUNK_BYTES:
            chunks = grid.choose_chunks(node.shape, stored)
        has_fill = kind_of(node.dtype) is Kind.NUMBER and node.layout.fill is not None
        fill = np.asarray(node.layout.fill, stored) if has_fill else blank((), stored)
        metadata = ArrayMetadata(
            node.shape, node.dtype, stored, chunks, [serializer_for(stored), zstd(1), CRC32C], fill
        )
        metadata = replace(metadata, record=ChunkRecord(metadata.object_grid))
        return with_notes(metadata.to_document(attributes | node.label_attribute()), base=list(node.shape))

    def _as_stored(self, reference: Reference) -> Reference:
        return stored_reference(self.allowed(reference), self.home)

    def allowed(self, reference: Reference) -> Reference:
        """One of the base's, made absolute. A remote base leads no further for being amended on a disk."""
        reference = absolute_reference(reference, self.location)
        if reference.is_external:
            self.snapshot.access.onward(self.location, reference.source)
        return reference

    def under(self, fields: dict[str, Any]) -> dict[str, Document]:
        """All documents of the amendment whose root has these fields."""
        inherited = self.documents
        try:
            removed = set(fields["removed"])
            documents = {path: document for path, document in inherited.items() if path not in removed}
            documents |= {path: checked(document) for path, document in fields["documents"].items()}
            for path in documents.keys() - {paths.ROOT}:
                if not (path[0] == "/" and paths.is_safe_key(path[1:]) and is_group(documents[paths.split(path)[0]])):
                    raise ValueError(f"{path!r:.200} is not inside a group")
        except MALFORMED as error:
            raise InvalidStoreError(f"the list of changes in {self.home} is malformed: {error}") from error
        return paths.in_order(documents)

    def root(self, documents: Mapping[str, Document]) -> bytes:
        """The inverse of ``under``."""
        own = {path: documents[path] for path in sorted(documents) if documents[path] != self.documents.get(path)}
        fields = {"must_understand": True, "version": VERSION, "base": self.source, "stamp": self.stamp}
        fields |= {"removed": sorted(self.documents.keys() - documents.keys()), "documents": own}
        return encode_root({paths.ROOT: group_document({}) | {AMENDMENT: fields}}, consolidate=False)

    def changes(self, documents: Mapping[str, Document]) -> Iterator[tuple[str, str]]:
        """Each node that was ``added``, ``changed`` or ``removed``, but for those inside one that came or went."""
        before = self.documents
        for path in sorted(before.keys() | documents.keys(), key=paths.order):
            parent = paths.split(path)[0]
            if before.get(path) != documents.get(path) and parent in before and parent in documents:
                yield path, "added" if path not in before else "changed" if path in documents else "removed"

    def inherited(self, path: str, document: Document) -> "Inherited | None":
        extent = document["attributes"].get(RESERVED, {}).get("base")
        return None if extent is None else Inherited(self, path, tuple(extent))


@dataclass(frozen=True)
class Inherited:
    """An array of the base, of which the part inside ``extent`` still counts."""

    base: Base
    path: str
    extent: Shape

    @property
    def source(self) -> ChunkedSource:
        return self.base.snapshot.array(self.path)

    def is_all_of(self, metadata: ArrayMetadata) -> bool:
        """Whether the amendment's array has just these values, as long as it has no objects."""
        return (metadata.shape, metadata.dtype) == (self.extent, self.source.dtype) and (
            self.extent == self.source.shape and not self._refers_outside
        )

    @property
    def _refers_outside(self) -> bool:
        return self.base.snapshot.format.refers_outside and holds(self.source.dtype, Kind.REFERENCE)

    def values(self, region: Region, metadata: ArrayMetadata) -> np.ndarray | None:
        """For a region of the amendment's array. ``None`` where it lies beyond the extent."""
        part = tuple(slice(axis.start, min(axis.stop, end)) for axis, end in zip(region, self.extent, strict=True))
        if any(axis.start >= axis.stop for axis in part):
            return None
        found = self.source.select(Selection.of_region(part))
        if self._refers_outside:
            found = map_references(found, found.dtype, self._absolute)
        if part == region and found.dtype == metadata.dtype:
            return found
        values = np.full(grid.region_shape(region), metadata.fill, metadata.dtype)
        grid.view_of(values, grid.relative(part, region))[...] = found
        return values

    def _absolute(self, element: str) -> str:
        return element if element == NULL else self.base.allowed(Reference.from_element(element)).to_element()

    def scan(self, metadata: ArrayMetadata) -> Iterator[np.ndarray]:
        blocks = grid.blocks(self.extent, grid.scan_shape(self.extent, metadata.dtype, metadata.chunks))
        return (found for block in blocks if (found := self.values(block, metadata)) is not None)


def _stamp(snapshot: Snapshot) -> dict[str, Any]:
    """What tells this state of a file or a store from others, and survives its being moved."""
    if snapshot.seal is not None:
        return {"seal": snapshot.seal}
    if snapshot.format.is_store and not snapshot.place.traits.is_archive:
        return {"keys": zlib.crc32(repr(sorted(_facts_of_keys(snapshot))).encode())}
    with closing(_file_of(snapshot)) as file:
        return Stamp.of(file, str(snapshot.location) if is_url(snapshot.location) else None).to_json()


def _difference(snapshot: Snapshot, stamp: dict[str, Any]) -> str | None:
    if "size" not in stamp or (snapshot.format.is_store and not snapshot.place.traits.is_archive):
        return None if _stamp(snapshot) == stamp else "its content differs"
    with closing(_file_of(snapshot)) as file:
        return Stamp.from_json(stamp).difference(file, str(snapshot.location), may_download=True)


def _file_of(snapshot: Snapshot) -> Any:
    if (file := open_file(snapshot.location, snapshot.access.storage_options, head_bytes=1)) is None:
        raise SourceError(f"{snapshot.location} is gone")
    return file


def _facts_of_keys(snapshot: Snapshot) -> Iterator[tuple[str, Any]]:
    """Of a store that has no checksum of itself. A small one is read, so that a copy of it is known too."""
    place = snapshot.place
    sizes = dict(place.list("")) if place.traits.is_local else {}
    if not place.traits.is_local:
        yield from place.stamps()
        yield from ((f"/{key}", zlib.crc32(place.read(key) or b"")) for key in (paths.METADATA_NAME, ".zmetadata"))
    is_small = sum(sizes.values()) <= MAX_SUMMED_LOCAL_BYTES
    for key in (key for key in sizes if not key.startswith(paths.CONTROL_PREFIX) and not is_litter(key)):
        version: Any = place.version(key)
        yield key, (sizes[key], zlib.crc32(place.read(key) or b"") if is_small else version.modified // 10**9)
