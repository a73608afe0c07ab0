"""Changes, and the plan for them: every document, and every object to write."""

import sys
import unicodedata
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hdmf_zarr.codecs.chain import is_for_signals, is_native
from hdmf_zarr.errors import (
    CompatibilityWarning,
    DestinationError,
    HdmfZarrError,
    HdmfZarrWarning,
    UnsupportedDataError,
)
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.documents import group_document, is_group, links_of, with_links, with_notes
from hdmf_zarr.formats.zarr3.record import MAX_OBJECTS, ChunkRecord
from hdmf_zarr.formats.zarr3.snapshot import StoreSnapshot
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import encode_attributes, map_attribute_references, update_attributes
from hdmf_zarr.model.elements import field_width
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import ArrayNode, Codec, GroupNode, LinkNode, Tree, object_id, references_of, resolve
from hdmf_zarr.model.occupancy import occupied_blocks
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.locations import absolute_source, contains, stored_reference
from hdmf_zarr.plan.layout import plan_layout
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.tasks import ArrayPlan, Receipt
from hdmf_zarr.runtime.display import printable


@dataclass
class Changes:
    """What a write is to do to a store, in no format."""

    #: The nodes to add. A group that exists gains the attributes and links of its node. Any other must be new.
    tree: Tree = field(default_factory=dict)
    #: Nodes of the store that make way for new ones.
    replaced: list[str] = field(default_factory=list)
    #: For nodes that stay: the attributes to set, and the names of those to remove.
    attribute_changes: dict[str, tuple[dict[str, Any], set[str]]] = field(default_factory=dict)
    #: More is to come, so the targets of links and references need not be there yet.
    is_partial: bool = False
    #: For arrays that are not laid out by the options of the whole job.
    layouts: Mapping[str, LayoutOptions] = field(default_factory=dict)
    #: How the new arrays are laid out.
    options: LayoutOptions = field(default_factory=LayoutOptions)

    def replaces(self, path: str) -> bool:
        return any(paths.is_within(path, gone) for gone in self.replaced)

    def remove(self, root: str) -> None:
        self.tree = {path: node for path, node in self.tree.items() if not paths.is_within(path, root)}


@dataclass
class Plan:
    """All that a write will do. Every check that needs no bulk data has passed, and nothing has been changed."""

    documents: dict[str, Document] = field(default_factory=dict)
    arrays: list[ArrayPlan] = field(default_factory=list)
    #: Nodes that go first, with all below them.
    removed: list[str] = field(default_factory=list)

    def objects(self) -> Iterator[tuple[ArrayPlan, Shape]]:
        return ((array, coords) for array in self.arrays for coords in _objects_of(array))

    def documents_after(self, receipts: Iterable[Receipt]) -> dict[str, Document]:
        """The documents, once they have been given the checksums of what the tasks have written."""
        documents, checksums = self.documents, {receipt.key: receipt.checksum for receipt in receipts}
        for array in self.arrays:
            metadata: Any = array.metadata
            record = metadata.record.with_checksums([checksums[array.key(coords)] for coords in _objects_of(array)])
            fields = record.to_json(metadata.object_shape, metadata.shape)
            documents[array.path] = with_notes(documents[array.path], chunks=fields)
        return documents

    def check_sources_survive(self, replaced: str) -> None:
        """Refuse to replace a place that holds a file that the plan reads, other than the store itself."""
        for source in {array.source.location for array in self.arrays}:
            if source and source != replaced and contains(replaced, source):
                raise UnsupportedDataError(
                    f"cannot replace {replaced}: that would delete {source}, which is being read"
                )

    def check_names(self, base: StoreSnapshot) -> None:
        """Refuse names that the disk cannot hold, and warn of those that Windows or macOS could not."""
        new = [path for path in self.documents if path not in base.documents]
        seen = {_folded(path): path for path in base.documents} if new else {}
        problems = []
        for path in new:
            if (twin := seen.setdefault(_folded(path), path)) != path:
                if base.view.ignores_case():
                    raise UnsupportedDataError(
                        f"cannot store both {twin} and {path}: the disk of {base.location} ignores case"
                    )
                problems.append(f"Windows and macOS take {twin} and {path} for one name")
            if objection := paths.windows_objection(paths.split(path)[1]):
                if sys.platform == "win32" and base.place.traits.is_local:
                    raise UnsupportedDataError(f"cannot store the name of {path} on Windows: {objection}")
                problems.append(f"Windows refuses the name of {path}, because {objection}")
        if problems:
            more = f" (and {len(problems) - 1} more such names)" if problems[1:] else ""
            message = (
                f"{base.location} cannot be copied whole to every system, unless it is zipped: {problems[0]}{more}"
            )
            warnings.warn(printable(message), CompatibilityWarning, stacklevel=2)


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _objects_of(array: ArrayPlan) -> Iterable[Shape]:
    assert array.metadata.record is not None
    if array.occupied is None:
        return grid.positions(grid.whole(array.metadata.object_grid))
    return map(tuple, array.metadata.record.coords().tolist())


def plan_changes(
    changes: Changes, location: str, base: StoreSnapshot | None = None, options: LayoutOptions | None = None
) -> Plan:
    """``base`` is the store at ``location``, if there is one to build on."""
    existing = _documents_after(changes, base) if base else {}
    options = options or replace(changes.options, separator=base.place.traits.separator if base else ".")
    planner = _Planner(changes, location, options, existing)
    if base:
        _check_replaced_targets(changes, base)
        planner.plan.removed = [path for path in changes.replaced if path in base.documents]
        planner.plan.documents = {path: new for path, new in existing.items() if new is not base.documents[path]}
    for path, node in changes.tree.items():
        try:
            planner.add(path, node)
        except HdmfZarrError:
            raise
        except ValueError as error:
            raise UnsupportedDataError(f"cannot store {path}: {error}") from error
    return planner.finish()


def _documents_after(changes: Changes, base: StoreSnapshot) -> dict[str, Document]:
    """The store's documents, less what is replaced and with attributes changed."""
    documents = {path: document for path, document in base.documents.items() if not changes.replaces(path)}
    for parent, name in map(paths.split, changes.replaced):
        links = links_of(documents[parent])
        if links.pop(name, None):
            documents[parent] = with_links(documents[parent], links)
    for path, (given, removed) in changes.attribute_changes.items():
        given = map_attribute_references(given, lambda reference: stored_reference(reference, base.location))
        attributes = update_attributes(documents[path]["attributes"], given, removed, path)
        if attributes != documents[path]["attributes"]:
            documents[path] = documents[path] | {"attributes": attributes}
    return documents


def _check_replaced_targets(changes: Changes, base: StoreSnapshot) -> None:
    """Links and references are paths, so those to an object that moves would pass to what takes its place."""
    places = {object_id(node): path for path, node in changes.tree.items() if changes.replaced and object_id(node)}
    ousted = [
        path
        for path, document in (base.documents.items() if places else ())
        if changes.replaces(path) and places.get(document["attributes"].get("object_id"), path) != path
    ]
    for holder, node in base.tree.items() if ousted else ():
        if changes.replaces(holder):
            continue
        for reference in [node.target] if isinstance(node, LinkNode) else references_of(node):
            if not reference.is_external and any(paths.is_within(reference.path, path) for path in ousted):
                raise DestinationError(
                    f"cannot put another object at {reference.path} in {base.location}, because {holder} refers to "
                    "the one that is there; moving an object takes an export"
                )


def _warn_of_plugins(path: str, codecs: list[Codec]) -> None:
    if is_native(codecs) or is_for_signals(codecs):
        return
    from hdmf_zarr.codecs.plugins import unknown_to_plain_zarr

    for name in unknown_to_plain_zarr(codecs):
        message = f"{path} keeps the codec {name}, so plain zarr cannot open the store; compression='small' replaces it"
        warnings.warn(printable(message), CompatibilityWarning, stacklevel=2)


class _Planner:
    def __init__(
        self, changes: Changes, location: str, options: LayoutOptions, existing: Mapping[str, Document]
    ) -> None:
        self._location, self._options, self._existing, self._is_partial = (
            location,
            options,
            existing,
            changes.is_partial,
        )
        self._layouts = changes.layouts
        self._links: dict[str, dict[str, LinkNode]] = {}
        self._everything: Tree = {}
        for path, document in existing.items():
            self._everything[path] = GroupNode()
            self._everything |= {paths.join(path, name): link for name, link in links_of(document).items()}
        self._taken = dict(self._everything)
        self._everything |= changes.tree
        #: What reference fields must be able to hold.
        self._reference_width = field_width(max(map(len, self._everything)))
        self.plan = Plan()
        self._forms: dict[Hashable, ArrayMetadata] = {}

    def add(self, path: str, node: GroupNode | ArrayNode | LinkNode) -> None:
        parent, name = paths.split(path)
        if path != paths.ROOT:
            paths.check_name(parent, name)
            if not self._is_group(parent):
                raise ValueError(f"{parent} is not a group")
        old = self._existing.get(path)
        if isinstance(node, LinkNode) and old is None:
            self._links.setdefault(parent, {})[name] = self._link(path, node)
        elif isinstance(node, GroupNode) and old is not None and is_group(old):
            if node.attributes:
                self.plan.documents[path] = old | {
                    "attributes": update_attributes(old["attributes"], self._attributes(path, node), set(), path)
                }
        elif path in self._taken or isinstance(node, LinkNode):
            raise ValueError(f"{self._location} already has something by that name")
        elif isinstance(node, GroupNode):
            self.plan.documents[path] = group_document(encode_attributes(self._attributes(path, node), path))
        else:
            self._add_array(path, node)

    def finish(self) -> Plan:
        documents = self.plan.documents
        for path, links in self._links.items():
            document = documents.get(path) or self._existing[path]
            if (linked := with_links(document, links_of(document) | links)) != document:
                documents[path] = linked
        return self.plan

    def _is_group(self, path: str) -> bool:
        document = self._existing.get(path)
        return isinstance(self._everything.get(path), GroupNode) and (document is None or is_group(document))

    def _is_missing(self, path: str) -> bool:
        return not self._is_partial and resolve(self._everything, path) is None

    def _link(self, path: str, link: LinkNode) -> LinkNode:
        target = stored_reference(link.target, self._location)
        is_dangling = link.is_dangling if target.is_external else self._is_missing(target.path)
        if is_dangling:
            where = f" in {link.target.source}" if target.is_external else ""
            warnings.warn(
                f"the link {path} is kept, but its target {target.path}{where} is missing",
                HdmfZarrWarning,
                stacklevel=2,
            )
        return LinkNode(target, is_dangling)

    def _reference(self, holder: str, reference: Reference, origin: str | None = None) -> Reference:
        if reference.is_external and origin:
            reference = replace(reference, source=absolute_source(reference.source, origin))
        reference = stored_reference(reference, self._location)
        if not reference.is_external and self._is_missing(reference.path):
            raise UnsupportedDataError(f"cannot store {holder}: it refers to {reference.path}, which is not there")
        return reference

    def _attributes(self, path: str, node: GroupNode | ArrayNode) -> dict[str, object]:
        return map_attribute_references(node.attributes, lambda reference: self._reference(path, reference))

    def _add_array(self, path: str, node: ArrayNode) -> None:
        width = self._reference_width
        if node.dtype.hasobject and node.source is not None:
            origin = node.source.location
            node = replace(node)
            elements = node.retarget(lambda reference: self._reference(path, reference, origin))
            width = max(width, field_width(max(map(len, elements), default=0)))
        metadata = replace(
            plan_layout(node, self._layouts.get(path, self._options), width), separator=self._options.separator
        )
        if node.layout.inherits_codecs:
            _warn_of_plugins(path, metadata.codecs)
        record = ChunkRecord(metadata.object_grid)
        if node.source is not None and 0 not in node.shape:
            occupied = occupied_blocks(node, metadata.chunks, metadata.fill)
            if occupied is None:
                record = ChunkRecord.full(metadata.object_grid)
            else:
                coords = grid.unflatten(occupied, grid.grid_shape(node.shape, metadata.chunks))
                record = ChunkRecord.of(
                    coords // metadata.sharding.grid if metadata.sharding else coords, metadata.object_grid
                )
            if record.count > MAX_OBJECTS:
                raise ValueError(f"it would take more than {MAX_OBJECTS} files; use larger chunks or shards")
            metadata = self._shared(metadata, record)
            self.plan.arrays.append(ArrayPlan(path, metadata, node.source, occupied))
        else:
            metadata = replace(metadata, record=record)
        attributes = encode_attributes(self._attributes(path, node), path) | node.label_attribute()
        self.plan.documents[path] = metadata.to_document(attributes)

    def _shared(self, metadata: ArrayMetadata, record: ChunkRecord) -> ArrayMetadata:
        """Thousands of small arrays are alike, and one object for all of them keeps one chain of codecs."""
        if metadata.dtype.kind not in "biufc" or metadata.dtype.metadata or metadata.sharding:
            return replace(metadata, record=record)
        form = metadata.shape, metadata.dtype, metadata.stored, metadata.chunks, metadata.chunks_are_pinned
        key = form, repr(metadata.codecs), metadata.stored_fill.tobytes(), record
        return self._forms.get(key) or self._forms.setdefault(key, replace(metadata, record=record))
