"""A copy that leaves objects out, and why some cannot be."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from hdmf_zarr.edit.consistency import missing_parts, removal
from hdmf_zarr.errors import RuleError, UnsupportedDataError
from hdmf_zarr.formats.notes import excluded_from
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.nodes import GroupNode, LinkNode, Tree, attributes_of, references_of, resolve, subtree
from hdmf_zarr.model.schema import TYPE_KEYS, Spec, names_in, specs_by_path, type_of
from hdmf_zarr.plan.rules import outermost


@dataclass(frozen=True)
class Within:
    """All paths at or below some roots."""

    roots: Collection[str]

    def __contains__(self, path: object) -> bool:
        return paths.nearest(str(path), self.roots) in self.roots


def without(source: Snapshot, excluded: Collection[str]) -> Tree:
    """A column takes its index and its entry in the table along. A plain group that the schema names is emptied."""
    tree, specs = source.tree, specs_by_path(source.tree) if excluded else {}
    gone, emptied = set[str](), set[str]()
    for path in outermost(excluded):
        if path == paths.ROOT:
            raise RuleError(f"cannot leave out the root of {source.location}, which is all of it")
        parent, name = paths.split(path)
        if path not in tree:
            continue
        if attributes_of(tree[parent]).keys() & {"colnames", "categories"}:
            try:
                tree = removal(source.with_tree(tree), path)[1].tree
            except UnsupportedDataError:
                raise RuleError(
                    f"cannot leave out {path} of {source.location}: it is the index of a column that stays"
                ) from None
            continue
        gone.add(path)
        is_plain = isinstance(tree[path], GroupNode) and not type_of(attributes_of(tree[path]))
        if is_plain and name in names_in(specs.get(parent, []), "groups"):
            emptied |= {each for each in subtree(tree, path) if _is_required_group(each, path, specs)}
    left_out = Within(gone)
    return {path: node for path, node in tree.items() if path in emptied or path not in left_out}


def still_lacking(copy: Snapshot, tree: Tree) -> set[str]:
    """What was left out when ``copy`` was made, and is not back in ``tree``, which is its own or made from that."""

    def is_empty(path: str) -> bool:
        return all(isinstance(node, GroupNode) and not node.attributes for node in subtree(tree, path).values())

    return {path for path in excluded_from(copy) if path not in tree or is_empty(path)}


def _is_required_group(path: str, root: str, specs: dict[str, list[Spec]]) -> bool:
    """Whether the schema asks for a plain group here, and for each that leads to it from ``root``."""
    parent, name = paths.split(path)
    named = _required(specs.get(parent, []), name)
    is_required = named is not None and not any(f"{key}_{how}" in named for key in TYPE_KEYS for how in ("def", "inc"))
    return is_required and (path == root or _is_required_group(parent, root, specs))


def _required(specs: list[Spec], name: str) -> Spec | None:
    """That of the group or the link of this name, if a group with these specs must have it."""
    members = (each for spec in specs for section in ("groups", "links") for each in spec.get(section) or ())
    named = next((each for each in members if each.get("name") == name), None)
    return named if named and named.get("quantity", 1) == 1 else None


def check_nothing_needs(source: Snapshot, left: Tree) -> None:
    """Refuse a tree that has lost what its other nodes count on."""
    problems = list(dict.fromkeys(_needs(source, left)))
    if problems:
        more = f"; and {len(problems) - 5} more" if problems[5:] else ""
        raise RuleError(f"cannot leave that out of {source.location}: {'; '.join(problems[:5])}{more}")


def _needs(source: Snapshot, left: Tree) -> Iterator[str]:
    tree = source.tree
    for path, node in left.items():
        verb, targets = ("links", [node.target]) if isinstance(node, LinkNode) else ("refers", references_of(node))
        for target in sorted({target.path for target in targets if not target.is_external}):
            if resolve(left, target) is None and resolve(tree, target) is not None:
                yield f"{path} {verb} to {target}"
    for path, problem in sorted(set(missing_parts(source.with_tree(left))) - set(missing_parts(source))):
        yield f"{path} would not open, as {problem}, so leave out all of it or none"
    specs = specs_by_path(tree)
    for path in sorted(tree.keys() - left.keys()):
        parent, name = paths.split(path)
        if parent in left and _required(specs.get(parent, []), name):
            yield f"the schema of {parent} asks for {path}"
