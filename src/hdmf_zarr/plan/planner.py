"""The plan for a tree: every document, and every object to write. Making it changes nothing."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from hdmf_zarr.errors import HdmfZarrError, HdmfZarrWarning, UnsupportedDataError
from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.documents import group_document, is_group, links_of, with_links
from hdmf_zarr.formats.zarr3.record import MAX_OBJECTS, ChunkRecord
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import encode_attributes, map_attribute_references, update_attributes
from hdmf_zarr.model.elements import MIN_REFERENCE_WIDTH, field_width
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, LinkNode, Tree, resolve
from hdmf_zarr.model.occupancy import occupied_blocks
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.locations import absolute_source, stored_reference
from hdmf_zarr.plan.layout import plan_layout
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.tasks import ArrayPlan


@dataclass
class Plan:
    documents: dict[str, Document] = field(default_factory=dict)
    jobs: list[ArrayPlan] = field(default_factory=list)
    #: What reference fields must be able to hold.
    reference_width: int = MIN_REFERENCE_WIDTH

    def objects(self) -> Iterator[tuple[ArrayPlan, Shape]]:
        for job in self.jobs:
            assert job.metadata.record is not None
            if job.occupied is None:
                yield from ((job, coords) for coords in grid.positions(grid.whole(job.metadata.object_grid)))
            else:
                yield from ((job, tuple(coords)) for coords in job.metadata.record.coords().tolist())


def plan_tree(
    tree: Tree,
    location: str,
    options: LayoutOptions | None = None,
    existing: Mapping[str, Document] | None = None,
    *,
    is_partial: bool = False,
) -> Plan:
    """Plan to add ``tree`` to the store at ``location``, whose documents are ``existing``.

    A group that exists gains the attributes and links of its node. Any other node must be new.
    With ``is_partial``, more is to come, so the targets of links and references need not be there yet.
    """
    planner = _Planner(tree, location, options or LayoutOptions(), existing or {}, is_partial)
    for path, node in tree.items():
        try:
            planner.add(path, node)
        except HdmfZarrError:
            raise
        except ValueError as error:
            raise UnsupportedDataError(f"cannot store {path}: {error}") from error
    return planner.finish()


class _Planner:
    def __init__(
        self, tree: Tree, location: str, options: LayoutOptions, existing: Mapping[str, Document], is_partial: bool
    ) -> None:
        self._location, self._options, self._existing, self._is_partial = location, options, existing, is_partial
        self._links: dict[str, dict[str, LinkNode]] = {}
        self._everything: Tree = {}
        for path, document in existing.items():
            self._everything[path] = GroupNode()
            self._everything |= {paths.join(path, name): link for name, link in links_of(document).items()}
        self._taken = dict(self._everything)
        self._everything |= tree
        self._plan = Plan(reference_width=field_width(max(map(len, self._everything))))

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
                self._plan.documents[path] = old | {
                    "attributes": update_attributes(old["attributes"], self._attributes(path, node), set(), path)
                }
        elif path in self._taken or isinstance(node, LinkNode):
            raise ValueError(f"{self._location} already has something by that name")
        elif isinstance(node, GroupNode):
            self._plan.documents[path] = group_document(encode_attributes(self._attributes(path, node), path))
        else:
            self._add_array(path, node)

    def finish(self) -> Plan:
        documents = self._plan.documents
        for path, links in self._links.items():
            document = documents.get(path) or self._existing[path]
            if (linked := with_links(document, links_of(document) | links)) != document:
                documents[path] = linked
        return self._plan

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
        width = self._plan.reference_width
        if node.dtype.hasobject and node.source is not None:
            origin = node.source.location
            node = replace(node)
            elements = node.retarget(lambda reference: self._reference(path, reference, origin))
            width = max(width, field_width(max(map(len, elements), default=0)))
        metadata = plan_layout(node, self._options, width)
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
            metadata = replace(metadata, record=record)
            self._plan.jobs.append(ArrayPlan(path, metadata, node.source, occupied))
        else:
            metadata = replace(metadata, record=record)
        attributes = encode_attributes(self._attributes(path, node), path) | node.label_attribute()
        self._plan.documents[path] = metadata.to_document(attributes)
