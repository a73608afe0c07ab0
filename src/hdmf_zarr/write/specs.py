"""Schemas as the nodes that cache them in a store."""

import json
from collections.abc import Container, Iterable
from typing import Any

import numpy as np
from hdmf.backends.utils import NamespaceToBuilderHelper
from hdmf.spec import NamespaceCatalog, SpecWriter

from hdmf_zarr.model import paths
from hdmf_zarr.model.dtypes import TEXT
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, MemorySource, Tree
from hdmf_zarr.read.specs import NAMESPACE_NAME


def spec_text(spec: Any) -> str:
    return json.dumps(spec, separators=(",", ":"))


def text_node(text: str) -> ArrayNode:
    return ArrayNode((), TEXT, MemorySource(np.array(text, TEXT)))


class _NodeWriter(SpecWriter):
    def __init__(self, tree: Tree, folder: str) -> None:
        self._tree, self._folder = tree, folder

    def write_spec(self, spec: Any, path: str) -> None:
        self._tree[paths.join(self._folder, path)] = text_node(spec_text(spec))

    def write_namespace(self, namespace: Any, path: str) -> None:
        self.write_spec({"namespaces": [namespace]}, path)


def spec_nodes(catalog: NamespaceCatalog, names: Iterable[str], location: str, existing: Container[str]) -> Tree:
    """The nodes under ``location`` for those versions of these namespaces that do not yet exist."""
    tree: Tree = {}
    for name in names:
        home = paths.join(location, name)
        folder = paths.join(home, catalog.get_namespace(name).version)
        if folder not in existing:
            tree |= {path: GroupNode() for path in (location, home, folder) if path not in existing}
            builder = NamespaceToBuilderHelper.convert_namespace(catalog, name)
            builder.export(NAMESPACE_NAME, writer=_NodeWriter(tree, folder))
    return tree
