"""The schemas that a store has cached: loading them, and making their nodes."""

import json
import warnings
from collections.abc import Container, Iterable
from typing import Any

import numpy as np
from hdmf.backends.utils import NamespaceToBuilderHelper
from hdmf.build import TypeMap
from hdmf.spec import NamespaceCatalog, SpecReader, SpecWriter

from hdmf_zarr.errors import InvalidStoreError, UnsafePickleCodecError
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.dtypes import TEXT
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, MemorySource, Tree, attributes_of
from hdmf_zarr.model.schema import cached_namespaces, newest_versions, spec_location

NAMESPACE_NAME = "namespace"


class CachedSpecReader(SpecReader):
    """Reads the documents of one version of one namespace, which lie in the group at ``path``."""

    def __init__(self, snapshot: Snapshot, path: str) -> None:
        super().__init__(source=f"{snapshot.location}:{path}")
        self._snapshot, self._path = snapshot, path

    def read_spec(self, spec_path: str) -> Any:
        path = paths.normalize(f"{self._path}/{spec_path}")
        try:
            if path not in self._snapshot.paths:
                raise ValueError("it is missing")
            array = self._snapshot.array(path)
            return json.loads(array.read(tuple(slice(0, 1) for _ in array.shape)).item())
        except UnsafePickleCodecError:
            raise
        except (ValueError, TypeError, RecursionError) as error:
            raise InvalidStoreError(f"cannot read the schema {path} in {self._snapshot.location}: {error}") from error

    def read_namespace(self, ns_path: str) -> Any:
        return self.read_spec(ns_path)["namespaces"]


def namespaces_in(snapshot: Snapshot) -> dict[str, str]:
    """The path of the newest cached version of each namespace."""
    return newest_versions(spec_location(snapshot.attributes(paths.ROOT)), filter(snapshot.is_group, snapshot.paths))


def load_namespaces(catalog: NamespaceCatalog | TypeMap, snapshot: Snapshot, names: list[str] | None) -> dict[str, Any]:
    # The small arrays that reading will need come in the same round trip.
    snapshot.prefetch(snapshot.paths)
    cached = namespaces_in(snapshot)
    if not cached:
        warnings.warn(f"No cached namespaces found in {snapshot.location}", stacklevel=3)
        return {}
    if missing := [name for name in names or () if name not in cached]:
        raise ValueError(f"{snapshot.location} has not cached the namespace {missing[0]!r}")
    folders = {name: cached[name] for name in (cached if names is None else names)}
    readers = {name: CachedSpecReader(snapshot, folder) for name, folder in folders.items()}
    return dict(catalog.load_namespaces(NAMESPACE_NAME, reader=readers))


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


def outdated_schemas(tree: Tree, catalog: NamespaceCatalog) -> list[str]:
    """The cached versions that a file which hdmf has built again must drop, because a reader could pick them."""
    cached = cached_namespaces(tree)
    wanted = {
        paths.split(cached[name])[0]: catalog.get_namespace(name).version
        for name in catalog.namespaces
        if name in cached
    }
    places = map(paths.split, tree)
    return [paths.join(home, version) for home, version in places if home in wanted and version != wanted[home]]


def namespaces_to_cache(tree: Tree, catalog: NamespaceCatalog, *, is_rebuilt: bool) -> list[str]:
    """A file that nobody has changed keeps the schemas that it was written with, and gains only those that it lacks."""
    cached = cached_namespaces(tree)
    if is_rebuilt or not cached:
        return list(catalog.namespaces)
    used = {name for node in tree.values() if isinstance(name := attributes_of(node).get("namespace"), str)}
    return [name for name in catalog.namespaces if name in used and name not in cached]
