"""A draft: the nodes to add to a store, and the changes to those that it has."""

from dataclasses import dataclass, field
from typing import Any

from hdmf.build import Builder

from hdmf_zarr.builders.datasets import Dataset
from hdmf_zarr.model import paths
from hdmf_zarr.model.nodes import Tree


@dataclass
class Changes:
    tree: Tree = field(default_factory=dict)
    datasets: dict[str, Dataset] = field(default_factory=dict)
    #: Nodes of the store that make way for new ones.
    replaced: list[str] = field(default_factory=list)
    #: For nodes that stay: the attributes to set, and the names of those to remove.
    attribute_changes: dict[str, tuple[dict[str, Any], set[str]]] = field(default_factory=dict)
    placed: list[tuple[Builder, str]] = field(default_factory=list)

    def replaces(self, path: str) -> bool:
        return any(paths.is_within(path, gone) for gone in self.replaced)

    def remove(self, root: str) -> None:
        self.tree = {path: node for path, node in self.tree.items() if not paths.is_within(path, root)}
