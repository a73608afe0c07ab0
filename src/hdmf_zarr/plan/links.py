"""What becomes of links and references to other files: most are replaced by copies of what they point to."""

from collections.abc import Container, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from hdmf_zarr.errors import HdmfZarrError, NotFoundError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import map_attribute_references
from hdmf_zarr.model.dtypes import Kind, holds
from hdmf_zarr.model.nodes import (
    MAX_LINK_HOPS,
    ArrayNode,
    GroupNode,
    LinkNode,
    Node,
    Tree,
    attributes_of,
    external_references,
    object_id,
    resolve,
    subtree,
)
from hdmf_zarr.model.references import Reference
from hdmf_zarr.model.schema import TYPE_KEYS, Spec, cached_namespaces, names_in, schema_group, specs_by_path
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import absolute_source
from hdmf_zarr.places.urls import is_url


def inline_links(
    source: Snapshot,
    cleanup: ExitStack,
    *,
    everything: bool = False,
    skip: Container[str] = (),
    doomed: str | None = None,
    destinations: Mapping[str, str] | None = None,
) -> tuple[Tree, list[str]]:
    """The source's tree with copies of the targets of its external links and references, and the locations read.

    Those to Zarr v3 stores stay as they are unless ``everything`` is set; no Zarr reader could follow the others.
    So do those of the nodes in ``skip``. The store at ``doomed`` is about to be replaced, and is always copied from.
    ``destinations`` says what becomes of files that are converted too, and what leads to those then leads there.
    The files stay open until ``cleanup`` ends.
    """
    tree = dict(source.tree)
    links = [path for path in external_links(tree) if path not in skip]
    holders = [path for path, node in tree.items() if path not in skip and external_references(node)]
    if not links and not holders:
        return tree, []
    linked = _Inliner(source.with_tree(tree), cleanup, everything, doomed, destinations).run(links, holders)
    return paths.in_order(tree), linked


def check_references(source: Snapshot) -> None:
    """A local copy of a remote store is trusted, so it must not take over a reference that was not allowed."""
    for node in source.tree.values() if is_url(source.location) and source.format.refers_outside else ():
        for reference in external_references(node):
            source.access.onward(source.location, absolute_source(reference.source, source.location))


def leads_outside(tree: Tree) -> bool:
    return bool(external_links(tree)) or any(map(external_references, tree.values()))


def external_links(tree: Tree) -> list[str]:
    return [path for path, node in tree.items() if isinstance(node, LinkNode) and node.target.is_external]


def outward_pointers(tree: Tree, location: str) -> Iterator[tuple[str, Reference]]:
    """Each link and reference to another file, with the path that holds it, in a tree read at ``location``."""
    for path, node in tree.items():
        for target in [node.target] if isinstance(node, LinkNode) else external_references(node):
            if target.is_external:
                yield path, replace(target, source=absolute_source(target.source, location))


def end_of(source: Snapshot, path: str, cleanup: ExitStack) -> tuple[Snapshot, str] | None:
    """The file and the path that the link at ``path`` leads to. The file stays open until ``cleanup`` ends."""
    return _Inliner(source, cleanup, False).find(Reference(path, source.location), source)


def dangles(source: Snapshot, path: str) -> bool:
    """Whether the link at ``path`` leads nowhere."""
    with ExitStack() as cleanup:
        return end_of(source, path, cleanup) is None


class _Inliner:
    def __init__(
        self,
        source: Snapshot,
        cleanup: ExitStack,
        everything: bool,
        doomed: str | None = None,
        destinations: Mapping[str, str] | None = None,
    ) -> None:
        self._doomed, self._destinations = doomed, destinations or {}
        self._own, self._tree, self._cleanup, self._everything = source, source.tree, cleanup, everything
        self._opened: dict[str, Snapshot | None] = {}
        #: Where each copied subtree went, by its file and its path there.
        self._placed: dict[str, dict[str, str]] = {}
        self._waiting: list[tuple[str, Snapshot]] = []
        #: Where those of the waiting links lead that have been followed.
        self._ends: dict[str, tuple[Snapshot, str] | None] = {}
        #: Nodes that refer to other files, and the files that they were read from.
        self._holders: list[tuple[str, Snapshot]] = []
        self._by_object_id: dict[str, str] = {}
        #: The locations that each file links or refers to.
        self._onward: dict[str, set[str]] = {}
        self._specs: dict[str, list[Spec]] = {}

    def run(self, links: list[str], holders: list[str]) -> list[str]:
        self._waiting = [(path, self._own) for path in links]
        self._by_object_id = {name: path for path, node in self._tree.items() if (name := object_id(node))}
        self._holders = [(path, self._own) for path in holders]
        # Links come first, so that a reference finds its target where a link has put it.
        while self._waiting or self._holders:
            if self._waiting:
                self._inline(*self._waiting.pop(0))
            else:
                self._bring_referenced(*self._holders.pop(0))
        return sorted(self._placed)

    def _inline(self, path: str, holder: Snapshot) -> None:
        link = self._tree[path]
        assert isinstance(link, LinkNode)
        found = self.find(link.target, holder)
        if found is None:
            self._tree[path] = LinkNode(link.target, is_dangling=True)
            return
        source, target = found
        if source is self._own:
            self._tree[path] = LinkNode(Reference(target))
        elif source.location in self._destinations:
            self._tree[path] = LinkNode(Reference(target, self._destinations[source.location]))
        elif self._stays_outside(source):
            self._tree[path] = LinkNode(Reference(target, source.location))
        elif self._copy_of(source, target) or self._must_stay_a_link(path):
            self._tree[path] = LinkNode(Reference(self._bring(source, target)))
        else:
            del self._tree[path]
            self._graft(source, target, path)

    def _stays_outside(self, source: Snapshot) -> bool:
        return source.format.is_zarr3 and not self._everything and not self._needs_doomed(source, set())

    def _needs_doomed(self, source: Snapshot, seen: set[str]) -> bool:
        """Whether it is the store that is about to be replaced, or leads there through any number of others."""
        if self._doomed in (None, source.location):
            return self._doomed is not None
        seen.add(source.location)
        if source.location not in self._onward:
            targets = [node.target for node in source.tree.values() if isinstance(node, LinkNode)]
            targets += [reference for node in source.tree.values() for reference in external_references(node)]
            self._onward[source.location] = {
                absolute_source(target.source, source.location) for target in targets if target.is_external
            }
        for location in sorted(self._onward[source.location] - seen):
            with suppress(HdmfZarrError):  # what cannot be followed now loses nothing
                if (other := self._open(location, source)) is not None and self._needs_doomed(other, seen):
                    return True
        return False

    def _bring_referenced(self, path: str, holder: Snapshot) -> None:
        def translate(reference: Reference) -> Reference:
            if not reference.is_external:
                return reference
            found = self.find(replace(reference, source=absolute_source(reference.source, holder.location)), holder)
            if found and found[0] is not self._own and found[0].location in self._destinations:
                return Reference(found[1], self._destinations[found[0].location], reference.region)
            if found is None or (found[0] is not self._own and self._stays_outside(found[0])):
                return reference
            return Reference(found[1] if found[0] is self._own else self._bring(*found), region=reference.region)

        node: Any = replace(self._tree[path])
        node.attributes = map_attribute_references(node.attributes, translate)
        if isinstance(node, ArrayNode):
            node.retarget(translate)
        self._tree[path] = node

    def find(self, reference: Reference, holder: Snapshot) -> tuple[Snapshot, str] | None:
        """The file and the path at the end of a chain of links."""
        for _ in range(MAX_LINK_HOPS):
            source = self._open(reference.source, holder)
            if source is self._own and holder is not self._own:
                source = self._as_it_was(reference.path, holder)
            found = None if source is None else resolve(source.tree, reference.path)
            if source is None or found is None:
                return None
            if not found.is_external:
                return source, found.path
            reference, holder = found, source
        return None

    def _open(self, location: str, holder: Snapshot) -> Snapshot | None:
        # Asked first: that another file was allowed to reach this one does not let this holder reach it.
        access = holder.access if location == holder.location else holder.access.onward(holder.location, location)
        # While the old store is still there, its location does not stand for the new one.
        return self._own if location == self._own.location != self._doomed else self._stored(location, access)

    def _as_it_was(self, path: str, holder: Snapshot) -> Snapshot:
        """Another file means what is stored at ``path``, which an export may have moved, removed or exchanged."""
        location = self._own.location
        stored = self._stored(location, holder.access.onward(holder.location, location))
        while stored is not None and path != paths.ROOT:
            if name := object_id(stored.tree.get(path)):
                return self._own if name == object_id(self._tree.get(path)) else stored
            path = paths.split(path)[0]
        return self._own

    def _stored(self, location: str, access: Access) -> Snapshot | None:
        if location not in self._opened:
            try:
                self._opened[location] = self._cleanup.enter_context(open_snapshot(location, access))
            except NotFoundError:
                self._opened[location] = None
        return self._opened[location]

    def _must_stay_a_link(self, path: str) -> bool:
        """Whether the schema asks for a link here, so that hdmf would not find an object in its place."""
        parent, name = paths.split(path)
        if parent not in self._specs:
            self._specs = specs_by_path(self._tree)
        return name in names_in(self._specs.get(parent, []), "links")

    def _copy_of(self, source: Snapshot, path: str) -> str | None:
        return paths.moved(path, self._placed.get(source.location, {}))

    def _bring(self, source: Snapshot, path: str) -> str:
        """The path of a copy of a node. A new one goes where it is in its own file, as far as that is free."""
        if known := self._copy_of(source, path) or self._copy_at_link(source, path) or self._twin_of(source, path):
            return known
        parent, name = paths.split(path)
        home = self._group_like(source, parent, source.tree[path])
        names = (name if number == 1 else f"{name}_{number}" for number in count(1))
        place = next(place for name in names if (place := paths.join(home, name or "root")) not in self._tree)
        self._graft(source, path, place)
        return place

    def _copy_at_link(self, source: Snapshot, path: str) -> str | None:
        """A link that is still waiting says where a node belongs. With a copy beside it, pynwb would find two."""
        for entry in list(self._waiting):
            at, holder = entry
            if at not in self._ends:
                link = self._tree[at]
                assert isinstance(link, LinkNode)
                self._ends[at] = self.find(link.target, holder)
            end = self._ends[at]
            if end and end[0] is source and paths.is_within(path, end[1]) and not self._must_stay_a_link(at):
                self._waiting.remove(entry)
                self._inline(*entry)
                return self._copy_of(source, path)
        return None

    def _twin_of(self, source: Snapshot, path: str) -> str | None:
        """The same object in this tree. Files that began as copies of one share ids, whatever was changed since."""
        twin = self._by_object_id.get(object_id(source.tree.get(path)) or "")
        if twin is None:
            return None
        pairs = (
            (node, self._tree.get(paths.rebase(inner, path, twin)))
            for inner, node in subtree(source.tree, path).items()
        )
        return twin if all(_agree(*pair) for pair in pairs) else None

    def _group_like(self, source: Snapshot, path: str, member: Node) -> str:
        ours, theirs = self._tree.get(path), source.tree.get(path)
        if isinstance(ours, GroupNode) and (path == paths.ROOT or _can_hold(ours, theirs, member)):
            return path
        if object_id(theirs) or isinstance(ours, GroupNode):
            # An empty stand-in for a typed group would be invalid, so its members go beside it.
            return self._group_like(source, paths.split(path)[0], member)
        parent = self._group_like(source, paths.split(path)[0], member)
        place = paths.join(parent, paths.split(path)[1])
        return place if isinstance(self._tree.setdefault(place, GroupNode()), GroupNode) else parent

    def _graft(self, source: Snapshot, root: str, place: str) -> None:
        source.check_whole(root)
        self._placed.setdefault(source.location, {})[root] = place
        copies = {paths.rebase(path, root, place): replace(node) for path, node in subtree(source.tree, root).items()}
        self._tree |= copies
        self._copy_schemas(source)

        def translate(reference: Reference) -> Reference:
            found = reference if reference.is_external else resolve(source.tree, reference.path)
            if found is None:
                return replace(reference, source=source.location)
            found = replace(found, region=reference.region)
            return found if found.is_external else replace(found, path=self._bring(source, found.path))

        def lent(reference: Reference) -> Reference | None:
            """Plain data, such as timestamps, means nothing without its holder. It takes the place of a link."""
            found = None if reference.is_external else resolve(source.tree, reference.path)
            if found is None or found.is_external or self._copy_of(source, found.path):
                return None
            target = source.tree[found.path]
            is_plain = isinstance(target, ArrayNode) and not object_id(target)
            return Reference(found.path, source.location) if is_plain else None

        for path, node in copies.items():
            if isinstance(node, LinkNode):
                node.target = lent(node.target) or translate(node.target)
                if node.target.is_external:
                    self._waiting.append((path, source))
            else:
                node.attributes = map_attribute_references(node.attributes, translate)
                if isinstance(node, ArrayNode):
                    node.retarget(translate)
                if external_references(node):
                    self._holders.append((path, source))

    def _copy_schemas(self, source: Snapshot) -> None:
        location = schema_group(self._tree)
        if location is None or location not in self._tree:
            return
        for name, newest in cached_namespaces(source.tree).items():
            home = paths.join(location, name)
            if home not in self._tree:
                self._tree[home], self._specs = GroupNode(), {}
                folder = paths.split(newest)[0]
                self._tree |= {
                    paths.rebase(path, folder, home): node for path, node in subtree(source.tree, newest).items()
                }


def _can_hold(group: GroupNode, model: Node | None, member: Node) -> bool:
    """Whether a group of this tree can take a member of another file's group of the same path, and mean the same."""
    if not object_id(group):
        return True
    is_alike = all(group.attributes.get(key) == attributes_of(model).get(key) for key in TYPE_KEYS)
    return is_alike and isinstance(member, GroupNode)


def _agree(theirs: Node, ours: Node | None) -> bool:
    """References and links are spelled differently in each file, so only their presence counts."""
    if not isinstance(theirs, ArrayNode) or not isinstance(ours, ArrayNode):
        return ours is not None
    if theirs.shape != ours.shape or ours.source is None:
        return False
    is_same_file = theirs.source is not None and ours.source.location == theirs.source.location is not None
    if is_same_file or holds(theirs.dtype, Kind.REFERENCE):
        return True
    return all(_same_values(values, ours.source.read(region)) for region, values in theirs.scan())


def _same_values(left: np.ndarray, right: np.ndarray) -> bool:
    if left.dtype.kind in "biufc" and right.dtype.kind in "biufc":
        return bool(np.array_equal(left, right, equal_nan=True))
    return repr(left.tolist()) == repr(right.tolist())
