"""Joining what hdmf has built with the file that it read.

Reading and rebuilding alter things that nobody edited: types are widened, dates respelled, and whatever the schema
does not know is dropped. So the file's own node is used wherever the two agree.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hdmf_zarr.builders.changes import BuiltChanges
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import SPEC_LOCATION, map_attribute_references, same_value
from hdmf_zarr.model.dtypes import type_name
from hdmf_zarr.model.nodes import (
    ArrayNode,
    LinkNode,
    MemorySource,
    Node,
    Tree,
    attributes_of,
    resolve,
    root_of,
    subtree,
)
from hdmf_zarr.model.references import Reference
from hdmf_zarr.model.schema import TYPE_KEYS, schema_group
from hdmf_zarr.plan.links import dangles

_ABSENT = object()


class Merge:
    """Three versions of a file, and a fourth on demand.

    ``file`` is what is on disk, ``read`` its builders with any edits to them, and ``built`` its containers rebuilt.
    ``unedited`` rebuilds a second, untouched set of containers, which shows what differences are hdmf's own doing.
    ``moves`` gives the new path of each container that was read, or ``None`` if it was removed.
    """

    def __init__(
        self,
        file: Snapshot,
        read: BuiltChanges,
        built: BuiltChanges,
        moves: dict[str, str | None],
        unedited: Callable[[], BuiltChanges | None],
    ) -> None:
        self._file, self._read, self._built, self._moves = file, read, built, moves
        self._unedited = unedited
        self._has_edits = False
        versions = (root_of(tree).attributes.get("nwb_version") for tree in (file.tree, built.tree))
        #: The result will claim a newer schema than the file's, so it needs that schema's shapes and types.
        self._is_upgrade = not _same(*versions)

    def run(self, origins: dict[str, str | None], modified: set[str]) -> BuiltChanges:
        """``origins`` gives the old path of each built container, and ``modified`` the new paths of those so marked."""
        built = self._built
        self._has_edits = bool(modified) or any(old != new for old, new in self._moves.items())
        tree: Tree = {}
        for path in built.tree:
            old = paths.moved(path, origins)
            if old is None or type(self._file.tree.get(old)) is not type(built.tree[path]):
                self._has_edits = self._has_edits or not self._is_hdmfs_doing(path)
                tree[path] = built.tree[path]
            elif old in self._read.tree:
                tree[path] = self._merged(path, old, is_modified=path in modified)
        self._add_unbuilt(tree)
        if not self._has_edits:
            return self._as_read()
        datasets = {path: dataset for path, dataset in built.datasets.items() if path in tree}
        return replace(built, tree=tree, datasets=datasets)

    def _add_unbuilt(self, tree: Tree) -> None:
        """Add the nodes that hdmf does not know of. Those that it knows of and has not built were removed."""
        for old in self._read.tree:
            path = paths.moved(old, self._moves)
            if path is not None and path not in tree and paths.split(path)[0] in tree:
                if old in self._file.tree and self._is_rebuilt(old):
                    self._has_edits = True
                else:
                    tree[path] = self._carried(old, path)
                    self._drop_renamed_twin(tree, path)

    def _as_read(self) -> BuiltChanges:
        """The file's builders, without the newer types that pynwb gives some objects of older files."""
        for path, node in self._read.tree.items():
            stored, attributes = attributes_of(self._file.tree.get(path)), attributes_of(node)
            attributes |= {name: stored[name] for name in (*TYPE_KEYS, "namespace") if name in stored}
        return self._read

    def _drop_renamed_twin(self, tree: Tree, path: str) -> None:
        """hdmf names some links after their targets when it rebuilds them."""
        link = tree[path]
        if isinstance(link, LinkNode):
            twin = paths.join(paths.split(path)[0], paths.split(link.target.path)[1])
            if twin != path and twin not in self._file.tree and getattr(tree.get(twin), "target", None) == link.target:
                del tree[twin]

    def _merged(self, path: str, old: str, *, is_modified: bool) -> Node:
        node, stored, read = self._built.tree[path], self._file.tree[old], self._read.tree[old]
        if isinstance(node, LinkNode) or isinstance(stored, LinkNode) or isinstance(read, LinkNode):
            if isinstance(node, LinkNode) and isinstance(read, LinkNode) and node.target != self._moved(read.target):
                self._has_edits = self._has_edits or not self._is_hdmfs_doing(path)
            return node
        attributes = self._attributes(path, old, is_modified=is_modified)
        if isinstance(node, ArrayNode):
            if holds_unchanged(self._built, path, stored, (self._file.location, old)) or self._is_hdmfs_doing(path):
                if self._is_upgrade and isinstance(stored, ArrayNode) and _form(node) != _form(stored):
                    return replace(node, attributes=attributes)
                carried = self._carried(old, path)
                if isinstance(carried, ArrayNode):
                    carried.attributes, carried.labels = attributes, carried.labels or node.labels
                return carried
            self._has_edits = True
        return replace(node, attributes=attributes)

    def _attributes(self, path: str, old: str, *, is_modified: bool) -> dict[str, Any]:
        built = attributes_of(self._built.tree[path])
        stored, read = (
            map_attribute_references(attributes_of(tree[old]), self._moved)
            for tree in (self._file.tree, self._read.tree)
        )
        merged = {}
        for name in built | read:
            value = built.get(name, _ABSENT)
            if _same(value, stored.get(name, _ABSENT)):
                value = read.get(name, _ABSENT)
            elif name == "object_id" and name not in stored:
                pass  # hdmf makes one up for each object of a file that has none
            elif not _same(value, self._unedited_attribute(path, old, name)):
                self._has_edits = True
            elif name in read and (value is _ABSENT or not is_modified):
                value = read[name]
            if value is not _ABSENT:
                merged[name] = value
        return merged

    def _unedited_attribute(self, path: str, old: str, name: str) -> Any:
        if name == SPEC_LOCATION or (unedited := self._unedited()) is None:
            return _ABSENT
        return attributes_of(unedited.tree.get(old) or unedited.tree.get(path)).get(name, _ABSENT)

    def _is_rebuilt(self, old: str) -> bool:
        """Whether hdmf would have built this node, had nothing been edited."""
        schemas = schema_group(self._file.tree)
        if schemas and paths.is_within(old, schemas):
            return False
        unedited = self._unedited()
        return unedited is not None and old in unedited.tree

    def _is_hdmfs_doing(self, path: str) -> bool:
        node = self._built.tree[path]
        if self._has_edits and path not in self._file.tree:
            return False
        unedited = self._unedited()
        other = unedited.tree.get(path) if unedited else None
        if unedited is None or type(other) is not type(node):
            return False
        if isinstance(node, LinkNode):
            return isinstance(other, LinkNode) and other.target == node.target
        if path not in self._file.tree:
            ours, theirs = node.attributes, attributes_of(other)
            if not all(
                _same(ours.get(name, _ABSENT), theirs.get(name, _ABSENT))
                for name in (ours | theirs).keys() - {"object_id"}
            ):
                return False
        return not isinstance(node, ArrayNode) or holds_unchanged(
            self._built, path, other, unedited.datasets[path].origin
        )

    def _moved(self, reference: Reference) -> Reference:
        """A reference in the file, as it is after the edits. One whose target is gone then equals no other."""
        if reference.is_external:
            return reference
        found = resolve(self._file.tree, reference.path) or reference
        if found.is_external:
            return found
        return replace(reference, path=paths.moved(found.path, self._moves) or f"{found.path} (removed)")

    def _carried(self, old: str, path: str) -> Node:
        """A node of the file for its new path, with its references pointing to where their targets now are."""
        node = self._read.tree[old]
        if old in self._read.datasets:
            self._built.datasets[path] = self._read.datasets[old]
        if isinstance(node, LinkNode):
            lent = None if node.target.is_external else node.target.path
            if lent and isinstance(self._read.tree.get(lent), ArrayNode) and paths.moved(lent, self._moves) is None:
                return self._carried(lent, path)  # its lender was removed
            return replace(node, target=self._moved(node.target))
        node = replace(node, attributes=map_attribute_references(node.attributes, self._moved))
        if isinstance(node, ArrayNode):
            node.retarget(self._moved)
        return node


def _form(node: ArrayNode) -> tuple[Any, ...]:
    return node.shape, type_name(node.dtype)


def _same(left: Any, right: Any) -> bool:
    return left is right if left is _ABSENT or right is _ABSENT else same_value(left, right)


def restore_file_detail(changes: BuiltChanges, file: Snapshot) -> None:
    """Give the changes made of a file's own builders what reading left out: exact types, schemas and dangling links."""
    for path, node in changes.tree.items():
        original = file.tree.get(path)
        if isinstance(node, LinkNode) or type(original) is not type(node) or isinstance(original, LinkNode | None):
            continue
        stored = original.attributes
        node.attributes = {
            name: stored[name] if name in stored and same_value(value, stored[name]) else value
            for name, value in node.attributes.items()
        }
        if (
            isinstance(original, ArrayNode)
            and not _is_lazy(changes, path)
            and holds_unchanged(changes, path, original, (file.location, path))
        ):
            changes.tree[path] = replace(original, attributes=node.attributes)
    if (schemas := schema_group(file.tree)) and schemas in file.tree and schemas not in changes.tree:
        changes.tree |= subtree(file.tree, schemas)
        root_of(changes.tree).attributes[SPEC_LOCATION] = schemas[1:]
    for path, node in file.tree.items():
        is_unread = isinstance(node, LinkNode) and path not in changes.tree and paths.split(path)[0] in changes.tree
        if is_unread and dangles(file, path):
            changes.tree[path] = node


def _is_lazy(changes: BuiltChanges, path: str) -> bool:
    return path in changes.datasets and changes.datasets[path].origin is not None


def holds_unchanged(changes: BuiltChanges, path: str, other: Node | None, origin: tuple[str, str] | None) -> bool:
    """Whether the array at ``path`` has the values of ``other``, which is at ``origin``, and no new layout."""
    node, dataset = changes.tree[path], changes.datasets.get(path)
    if (
        not isinstance(node, ArrayNode)
        or not isinstance(other, ArrayNode)
        or dataset is None
        or dataset.wrapper is not None
    ):
        return False
    if dataset.origin is not None:
        return dataset.origin == origin
    # hdmf reads an array of one element as a scalar.
    fits = node.shape == other.shape or {node.shape, other.shape} <= {(), (1,)}
    if not fits or not isinstance(node.source, MemorySource) or other.source is None:
        return False
    ours, theirs = node.values().ravel(), other.values().ravel()
    if ours.dtype.kind in "biufc" and theirs.dtype.kind in "biufc":
        return bool(np.array_equal(ours, theirs, equal_nan=True)) and (
            ours.dtype.kind == theirs.dtype.kind or ours.tolist() == theirs.tolist()
        )
    return bool(repr(ours.tolist()) == repr(theirs.tolist()))
