"""A store as lines of text."""

from collections import Counter
from collections.abc import Iterator

from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.dtypes import type_name
from hdmf_zarr.model.nodes import ArrayNode, LinkNode, Node, arrays_of
from hdmf_zarr.model.schema import cached_namespaces, schema_group, type_of
from hdmf_zarr.runtime.display import format_size


def outline(snapshot: Snapshot, depth: int | None = None) -> Iterator[str]:
    tree, stored = snapshot.browse(), _stored_sizes(snapshot)
    total = sum(grid.nbytes(node.shape, node.dtype) for _, node in arrays_of(tree))
    on_disk = f", {format_size(sum(stored.values()))} stored" if stored else ""
    yield f"{snapshot.location}  {snapshot.format.name}, {format_size(total)} of values{on_disk}"
    if namespaces := cached_namespaces(tree):
        yield "schemas: " + ", ".join(f"{name} {paths.split(path)[1]}" for name, path in namespaces.items())
    if snapshot.base:
        yield f"amends {snapshot.base.location}"
        yield from (f"  {how} {path}" for path, how in snapshot.base.changes(snapshot.documents))  # type: ignore[attr-defined]
    schemas = schema_group(tree)
    for path in sorted(tree, key=paths.order):
        level = path.count("/") if path != paths.ROOT else 0
        if (depth is None or level <= depth) and not (schemas and paths.is_within(path, schemas)):
            yield "  " * level + paths.split(path)[1] + _describe(tree[path], stored.get(path))


def _describe(node: Node, stored: int | None) -> str:
    if isinstance(node, LinkNode):
        return f" -> {node.target.path}" + (f" in {node.target.source}" if node.target.is_external else "")
    kind = f"  [{name}]" if (name := type_of(node.attributes)) else ""
    if not isinstance(node, ArrayNode):
        return f"/{kind}"
    sizes = [] if node.dtype.kind == "O" else [format_size(grid.nbytes(node.shape, node.dtype))]
    sizes += [f"{format_size(stored)} stored"] if stored else []
    return f"  {node.shape or 'scalar'} {type_name(node.dtype)}  {', '.join(sizes)}".rstrip() + kind


def _stored_sizes(snapshot: Snapshot) -> Counter[str]:
    """The bytes that each node takes, where the store can be listed."""
    sizes: Counter[str] = Counter()
    for key, size in snapshot.place.list("") if snapshot.format.is_store and snapshot.place.traits.can_list else ():
        sizes[paths.nearest("/" + key, snapshot.tree)] += size
    return sizes
