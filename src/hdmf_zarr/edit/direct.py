"""Changes that go past hdmf, through arrays, groups and their ``attrs``. An export has to hold them too."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import same_value
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, Tree, attributes_of, subtree
from hdmf_zarr.plan.planner import Changes


@dataclass
class DirectChanges:
    """All paths are those in the store, which has the changes themselves."""

    added: set[str] = field(default_factory=set)
    #: Nodes that were deleted, and perhaps made anew.
    replaced: set[str] = field(default_factory=set)
    #: Arrays whose builders hold values of their own, because they were written from those.
    in_memory: set[str] = field(default_factory=set)
    #: Those of them, and the scalars, whose values in the store have changed since.
    assigned: set[str] = field(default_factory=set)
    attributes_before: dict[str, dict[str, Any]] = field(default_factory=dict)

    def note_written(self, arrays: Collection[str]) -> None:
        self.in_memory.update(arrays)
        self.assigned.difference_update(arrays)

    def apply(self, changes: Changes, store: Tree, moves: Mapping[str, str | None]) -> None:
        """Bring changes that were made of older builders up to date. What was edited in those stays as it is."""
        tree = changes.tree
        for old in sorted(self.added | self.replaced, key=paths.order):
            if (path := paths.moved(old, moves)) is None:
                continue
            if old in self.replaced and path in tree:
                changes.remove(path)
            if old in store and path not in tree and paths.split(path)[0] in tree:
                tree |= {paths.rebase(each, old, path): replace(node) for each, node in subtree(store, old).items()}
        for old in self.assigned:
            path, stored = paths.moved(old, moves) or "", store.get(old)
            if isinstance(stored, ArrayNode) and isinstance(node := tree.get(path), ArrayNode):
                tree[path] = replace(stored, attributes=node.attributes)
        for old, before in self.attributes_before.items():
            node = tree.get(paths.moved(old, moves) or "")
            if old in store and isinstance(node, GroupNode | ArrayNode):
                node.attributes = _merged(before, attributes_of(store[old]), node.attributes)


def _merged(before: dict[str, Any], stored: dict[str, Any], built: dict[str, Any]) -> dict[str, Any]:
    def is_unchanged(name: str, attributes: dict[str, Any]) -> bool:
        if name in before and name in attributes:
            return same_value(before[name], attributes[name])
        return name not in before and name not in attributes

    direct = {name for name in before | stored if not is_unchanged(name, stored) and is_unchanged(name, built)}
    kept = {name: value for name, value in built.items() if name not in direct}
    return kept | {name: value for name, value in stored.items() if name in direct}
