"""Rules: which arrays get a layout of their own, and which objects are left out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from hdmf_zarr.errors import RuleError
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import ArrayNode, Tree, arrays_of, attributes_of
from hdmf_zarr.model.schema import (
    TYPE_KEYS,
    Spec,
    required_datasets,
    schema_group,
    specs_by_path,
    type_of,
)
from hdmf_zarr.plan.options import LayoutOptions

#: In ``chunks`` or ``shards``, all of an axis.
WHOLE_AXIS = -1
#: A rule settles each of these as a whole, or leaves it to the rules after it.
_ASPECTS = (("compression", "level"), ("chunks", "chunk_bytes"), ("shards", "shard_bytes"))


@dataclass(frozen=True)
class Rule:
    """It takes what meets all of its conditions. What holds of a group's path or type holds of all inside it."""

    #: How messages name it. Rules that differ only in this are equal.
    label: str = field(default="the rule", compare=False, repr=False)
    path: str | None = None
    type: str | None = None
    min_bytes: int | None = None
    max_bytes: int | None = None

    exclude: bool = False
    compression: str | None = None
    level: int | None = None
    chunks: Shape | None = None
    chunk_bytes: int | None = None
    shards: Shape | None = None
    shard_bytes: int | None = None

    def settles(self, aspect: tuple[str, str]) -> bool:
        return any(getattr(self, name) is not None for name in aspect)

    def takes_size(self, nbytes: int) -> bool:
        return (self.min_bytes or 0) <= nbytes and (self.max_bytes is None or nbytes <= self.max_bytes)

    def takes_rank(self, shape: Shape) -> bool:
        return all(block is None or len(block) == len(shape) for block in (self.chunks, self.shards))


class Matcher:
    """Holds rules against one tree."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def arrays(self, rule: Rule) -> list[str]:
        """Those whose layout a rule speaks of."""
        covered = self._covered(rule)
        return [
            path
            for path, node in arrays_of(self._tree)
            if path in covered and rule.takes_size(self._sizes[path]) and rule.takes_rank(node.shape)
        ]

    def objects(self, rule: Rule) -> list[str]:
        """Those that a rule leaves out. No rule reaches the cached schemas, without which a file may not open."""
        schemas, covered = schema_group(self._tree), self._covered(rule)
        found = [path for path in covered if not (schemas and paths.is_within(path, schemas))]
        if rule.type is not None:
            typed = [path for path in found if self._has_type(path, rule.type)]
            found = [path for path in typed or found if rule.takes_size(self._sizes.get(path, 0))]
        elif (rule.min_bytes, rule.max_bytes) != (None, None):
            arrays = (path for path in found if isinstance(self._tree[path], ArrayNode))
            found = [self._whole_object(path) for path in arrays if rule.takes_size(self._sizes[path])]
        return outermost(found)

    def _whole_object(self, path: str) -> str:
        """An array, or the object that cannot do without it, as a series cannot without its data."""
        parent, name = paths.split(path)
        is_needed = name in required_datasets(self._specs.get(parent, [])) or name in ("data", "timestamps")
        return parent if is_needed and type_of(attributes_of(self._tree[parent])) else path

    def _covered(self, rule: Rule) -> set[str]:
        covered = set(self._tree)
        if rule.path is not None:
            pattern = _names(rule.path)
            covered &= self._within({path for path in self._tree if _matches(_names(path), pattern)})
        if rule.type is not None:
            covered &= self._within({path for path in self._tree if self._has_type(path, rule.type)})
        return covered

    def _within(self, roots: set[str]) -> set[str]:
        return {path for path in self._tree if paths.nearest(path, roots) in roots}

    def _has_type(self, path: str, name: str) -> bool:
        """Its own, or one that its own extends."""
        ancestry = (spec.get(f"{key}_def") for spec in self._specs.get(path, ()) for key in TYPE_KEYS)
        return type_of(attributes_of(self._tree[path])) == name or name in ancestry

    @cached_property
    def _specs(self) -> dict[str, list[Spec]]:
        return specs_by_path(self._tree)

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """The bytes of the values in each array and below each group."""
        sizes: dict[str, int] = {}
        for path, node in arrays_of(self._tree):
            sizes[path] = size = grid.nbytes(node.shape, node.dtype)
            while path != paths.ROOT:
                path = paths.split(path)[0]
                sizes[path] = sizes.get(path, 0) + size
        return sizes


def outermost(found: Iterable[str]) -> list[str]:
    """In order, and without those that lie inside another."""
    kept: list[str] = []
    for path in sorted(set(found), key=paths.order):
        if not (kept and paths.is_within(path, kept[-1])):
            kept.append(path)
    return kept


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _matches(names: list[str], pattern: list[str]) -> bool:
    """``**`` stands for any number of names, and at the end for at least one."""
    counts = {0}  # how many names the parts so far can have used up
    for position, part in enumerate(pattern, start=1):
        if part == "**":
            counts = set(range(min(counts) + (position == len(pattern)), len(names) + 1))
        else:
            counts = {n + 1 for n in counts if n < len(names) and (names[n] == part or fnmatchcase(names[n], part))}
        if not counts:
            return False
    return len(names) in counts


@dataclass
class Layouts:
    """What the rules make of a tree's arrays."""

    #: With the shapes that rules have asked for.
    tree: Tree
    #: For the arrays that a rule takes.
    options: dict[str, LayoutOptions] = field(default_factory=dict)
    #: The rules that take some array, and those among them that no earlier rule has left without a say.
    matched: set[Rule] = field(default_factory=set)
    decisive: set[Rule] = field(default_factory=set)


def apply_rules(tree: Tree, rules: Sequence[Rule], defaults: LayoutOptions) -> Layouts:
    """Compression, chunks and shards each come from the first rule that takes an array and sets them."""
    layouts, matcher = Layouts(dict(tree)), Matcher(tree)
    by_path: dict[str, list[Rule]] = {}
    for rule in rules:
        for path in () if rule.exclude else matcher.arrays(rule):
            by_path.setdefault(path, []).append(rule)
            layouts.matched.add(rule)
    for path, taking in by_path.items():
        chosen: dict[str, Any] = {}
        for aspect, rule in _first_for_each_aspect(taking):
            chosen |= {name: getattr(rule, name) for name in aspect}
            layouts.decisive.add(rule)
        chunks, shards, node = chosen.pop("chunks", None), chosen.pop("shards", None), tree[path]
        assert isinstance(node, ArrayNode)
        layouts.options[path] = options = replace(defaults, **chosen)
        if chunks or shards:
            layouts.tree[path] = _with_blocks(path, node, chunks, shards, options)
    return layouts


def _first_for_each_aspect(rules: list[Rule]) -> Iterator[tuple[tuple[str, str], Rule]]:
    for aspect in _ASPECTS:
        if rule := next((rule for rule in rules if rule.settles(aspect)), None):
            yield aspect, rule


def _with_blocks(
    path: str, node: ArrayNode, chunks: Shape | None, shards: Shape | None, options: LayoutOptions
) -> ArrayNode:
    """One rule serves arrays of many lengths, so a block is cut down to what the array can fill."""
    extent = tuple(max(1, length) for length in node.shape)

    def cut(block: Shape, limits: Shape) -> Shape:
        return tuple(limit if n == WHOLE_AXIS else min(n, limit) for n, limit in zip(block, limits, strict=True))

    if chunks:
        chunks = cut(chunks, extent)
    elif shards and node.layout.chunks and options.chunk_bytes is None and options.compression == "keep":
        fits = all(n == WHOLE_AXIS or n % step == 0 for n, step in zip(shards, node.layout.chunks, strict=True))
        chunks = node.layout.chunks if fits else None  # they can then be copied unopened
    if shards:
        # Without chunks, the plan will choose some that divide the shards.
        steps = chunks or grid.choose_chunks(node.shape, node.dtype, options.chunk_bytes)
        # A shard that holds all of an axis need not end with it.
        shards = tuple(
            -(-length // step) * step if n == length else n
            for n, step, length in zip(cut(shards, extent), steps, extent, strict=True)
        )
        if chunks and any(n % step for n, step in zip(shards, chunks, strict=True)):
            raise RuleError(
                f"the rules give {path} shards of {shards}, which are no whole number of chunks of {chunks}"
            )
    return replace(node, layout=replace(node.layout, chunks=chunks, shards=shards, is_requested=True))


def check_all_match(rules: Iterable[Rule], matched: set[Rule], where: str) -> None:
    for rule in rules:
        if rule not in matched:
            raise RuleError(f"{rule.label} matches nothing in {where}{_hint(rule)}")


def _hint(rule: Rule) -> str:
    hints = []
    if rule.path is not None and not rule.path.startswith(("/", "**")):
        hints.append(f"a path starts at the root, so write **/{rule.path} for any depth")
    if block := rule.chunks or rule.shards:
        hints.append(f"it takes only arrays with {len(block)} axes")
    return "".join(f"; {hint}" for hint in hints)
