"""What a file holds and what that takes in storage: as plain data, and as lines of text."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

from hdmf_zarr.errors import StorageError
from hdmf_zarr.formats.layout_words import codec_names, layout_words
from hdmf_zarr.formats.notes import excluded_from
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.dtypes import type_name
from hdmf_zarr.model.nodes import ArrayNode, LinkNode, Node, Storage, tree_bytes
from hdmf_zarr.model.schema import cached_namespaces, schema_group, type_of
from hdmf_zarr.places.opening import open_file
from hdmf_zarr.runtime.display import format_size


def describe(snapshot: Snapshot, depth: int | None = None) -> dict[str, Any]:
    """Fit for JSON. ``None`` stands for what cannot be told. The totals cover all levels."""
    tree = snapshot.browse()
    sizes, schemas = _Sizes(snapshot), schema_group(tree)
    nbytes = tree_bytes(tree)
    stored = sizes.total()
    # The values of an index and of an amendment lie in other files.
    holds_all = not (snapshot.base or snapshot.format.is_index)
    changes = snapshot.base.changes(snapshot.documents) if snapshot.base else ()  # type: ignore[attr-defined]
    return {
        "location": str(snapshot.location),
        "format": snapshot.format.name,
        "nbytes": nbytes,
        "stored_bytes": stored,
        "ratio": _ratio(nbytes, stored) if holds_all else None,
        "schemas": {name: paths.split(path)[1] for name, path in cached_namespaces(tree).items()},
        "base": str(snapshot.base.location) if snapshot.base else None,
        "changes": dict(changes),
        "excluded": excluded_from(snapshot),
        "nodes": [
            {"path": path} | _node(path, tree[path], sizes)
            for path in sorted(tree, key=paths.order)
            if (depth is None or _level(path) <= depth) and not (schemas and paths.is_within(path, schemas))
        ],
    }


class _Sizes:
    """One listing serves all arrays of a store."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot: Any = snapshot

    @cached_property
    def _listed(self) -> Counter[str]:
        snapshot, sizes = self._snapshot, Counter[str]()
        with suppress(StorageError):
            if snapshot.format.is_store and snapshot.place.traits.can_list:
                for key, size in list(snapshot.place.list("")):
                    sizes[paths.nearest("/" + key, snapshot.paths)] += size
        return sizes

    @cached_property
    def _of_base(self) -> "_Sizes":
        return _Sizes(self._snapshot.base.snapshot)

    def total(self) -> int | None:
        snapshot = self._snapshot
        if snapshot.format.is_store and not snapshot.place.traits.is_archive:
            return self._listed.total() or None
        if (file := open_file(snapshot.location, snapshot.access.storage_options, head_bytes=1)) is None:
            return None
        with closing(file):
            return file.size

    def of(self, path: str) -> Storage:
        """An amended array is told as its base has it, with the amendment's chunks added to the size."""
        if self._snapshot.base and self._snapshot.inherited(path):
            found = self._of_base.of(path)
            return found._replace(nbytes=None if found.nbytes is None else found.nbytes + self._listed[path])
        found = self._snapshot.storage(path)
        return found._replace(nbytes=self._listed[path]) if self._listed else found


def _level(path: str) -> int:
    return path.count("/") if path != paths.ROOT else 0


def _ratio(nbytes: int | None, stored: int | None) -> float | None:
    return round(nbytes / stored, 3) if nbytes and stored else None


def _node(path: str, node: Node, sizes: _Sizes) -> dict[str, Any]:
    if isinstance(node, LinkNode):
        target = node.target
        return {"kind": "link", "target": target.path, "source": str(target.source) if target.is_external else None}
    if not isinstance(node, ArrayNode):
        return {"kind": "group", "type": type_of(node.attributes)}
    storage = sizes.of(path)
    nbytes = None if node.dtype.hasobject else grid.nbytes(node.shape, node.dtype)
    return {
        "kind": "array",
        "type": type_of(node.attributes),
        "shape": list(node.shape),
        "dtype": type_name(node.dtype),
        "nbytes": nbytes,
        "stored_bytes": storage.nbytes,
        "ratio": _ratio(nbytes, storage.nbytes),
        "chunks": list(storage.chunks) if storage.chunks and node.shape else None,
        "shards": list(storage.shards) if storage.shards else None,
        "codecs": None if storage.codecs is None else codec_names(storage.codecs),
    }


def outline(snapshot: Snapshot, depth: int | None = None) -> Iterator[str]:
    found = describe(snapshot, depth)
    facts = [found["format"], f"{format_size(found['nbytes'])} of values", *_stored(found)]
    yield f"{found['location']}  {', '.join(facts)}"
    if found["schemas"]:
        yield "schemas: " + ", ".join(f"{name} {version}" for name, version in found["schemas"].items())
    yield from (f"converted without {path}" for path in found["excluded"])
    if found["base"]:
        yield f"amends {found['base']}"
        yield from (f"  {how} {path}" for path, how in found["changes"].items())
    for node in found["nodes"]:
        yield "  " * _level(node["path"]) + paths.split(node["path"])[1] + _words(node)


def _stored(found: dict[str, Any]) -> Iterator[str]:
    if found["ratio"]:
        yield f"ratio {found['ratio']:.2f}"
    if found["stored_bytes"] is not None:
        yield f"{format_size(found['stored_bytes'])} stored"


def _words(node: dict[str, Any]) -> str:
    if node["kind"] == "link":
        return f" -> {node['target']}" + (f" in {node['source']}" if node["source"] else "")
    kind = f"  [{node['type']}]" if node["type"] else ""
    if node["kind"] == "group":
        return f"/{kind}"
    size = "" if node["nbytes"] is None else format_size(node["nbytes"])
    if not node["shape"]:  # its layout says nothing
        return f"  scalar {node['dtype']}  {size}".rstrip() + kind
    facts = filter(None, [size, layout_words(node["chunks"], node["shards"], node["codecs"]), *_stored(node)])
    return f"  {tuple(node['shape'])} {node['dtype']}  {', '.join(facts)}".rstrip() + kind
