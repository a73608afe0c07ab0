"""Comparing every node, attribute and value of a store with its source."""

from collections.abc import Callable, Collection, Container, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hdmf_zarr.edit.exclusion import Within, without
from hdmf_zarr.errors import HdmfZarrError
from hdmf_zarr.formats.notes import ORIGIN_KEY, excluded_from
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import SPEC_LOCATION, same_value
from hdmf_zarr.model.dtypes import Kind, kind_of, type_name
from hdmf_zarr.model.grid import MIB, Region
from hdmf_zarr.model.nodes import (
    ArrayNode,
    ArraySource,
    GroupNode,
    LinkNode,
    Node,
    Tree,
    subtree,
    targets_of,
)
from hdmf_zarr.model.occupancy import occupied_regions
from hdmf_zarr.model.schema import schema_group
from hdmf_zarr.plan.links import end_of, external_links, inline_links
from hdmf_zarr.runtime.display import ByteCounter
from hdmf_zarr.runtime.threads import run_parallel
from hdmf_zarr.verification.faults import Fault

_KINDS = {GroupNode: "a group", ArrayNode: "an array", LinkNode: "a link"}
_MIN_SPREAD_BYTES, _MAX_TASK_BYTES, _FEW_TASKS = 4 * MIB, 256 * MIB, 64

#: Calls a function on each item, elsewhere, and gives each item with its result or its error.
Spread = Callable[..., Iterator[tuple[Any, Any]]]
#: The first element that differs, and how many do.
_Mismatch = tuple[tuple[int, ...], int]


class _Counterpart(NamedTuple):
    """A store that a kept link leads to, and the file that the source's link does."""

    store: Snapshot
    source: Snapshot
    #: By the path there, the link that leads to it.
    links: dict[str, str]


@dataclass
class Comparison:
    jobs: int | None
    counter: ByteCounter
    spread: Spread | None = None
    #: Stores, each with its source, that need no comparing when a link leads to them.
    done: set[tuple[str, str]] = field(default_factory=set)
    #: Errors that say nothing of the store, and so are raised.
    fatal: tuple[type[Exception], ...] = ()

    def of_files(
        self, store: Snapshot, source: Snapshot, damaged: Container[str] = (), under: Collection[str] = (paths.ROOT,)
    ) -> Iterator[Fault]:
        """The nodes ``under`` some paths, and all that they lead to. The values of ``damaged`` arrays are not read."""
        yield from (Fault(path, f"it cannot be read in the source: {reason}") for path, reason in source.skipped)
        self.done.add((store.location, source.location))
        with ExitStack() as cleanup:
            others, excluded = _counterparts(store, source, cleanup), excluded_from(store)
            kept = {other.source.location: other.store.location for other in others}
            stored, _ = inline_links(store, cleanup, everything=True, destinations={at: at for at in kept.values()})
            second = source.with_tree(source.second_opinion())
            original, _ = inline_links(second, cleanup, everything=True, skip=Within(excluded), destinations=kept)
            original = without(source.with_tree(original), excluded)
            wanted = Within(_with_all_they_need(original, under))
            yield from self.of_trees(stored, original, damaged, wanted)
            for other in others:
                links = {target: link for target, link in other.links.items() if link in wanted}
                if links and (other.store.location, other.source.location) not in self.done:
                    for fault in self.of_files(other.store, other.source, under=links):
                        link = links.get(paths.nearest(fault.path, links)) or next(iter(links.values()))
                        yield Fault(link, f"it leads to {other.store.location}, and there at {fault}")
        self.done.discard((store.location, source.location))

    def of_trees(
        self, stored: Tree, original: Tree, damaged: Container[str] = (), wanted: Container[str] | None = None
    ) -> Iterator[Fault]:
        schemas = schema_group(stored)
        for path in sorted(stored.keys() - original.keys()):
            is_schema = schemas and paths.is_within(path, schemas)
            if paths.split(path)[0] in original and not is_schema and (wanted is None or path in wanted):
                yield Fault(path, "it is not in the source")
        for path, theirs in original.items():
            if wanted is not None and path not in wanted:
                continue
            if (ours := stored.get(path)) is not None:
                yield from (Fault(path, problem) for problem in self._problems(ours, theirs, path in damaged))
            elif paths.split(path)[0] in stored:
                yield Fault(path, "it is in the source, but not in the store")

    def _problems(self, ours: Node, theirs: Node, is_damaged: bool) -> Iterator[str]:
        if type(ours) is not type(theirs):
            yield f"it is {_KINDS[type(ours)]}, but {_KINDS[type(theirs)]} in the source"
        elif isinstance(ours, LinkNode) or isinstance(theirs, LinkNode):
            targets = [node.target for node in (ours, theirs) if isinstance(node, LinkNode)]
            if targets[0] != targets[1]:
                here, there = (each.path + f" in {each.source}" * each.is_external for each in targets)
                yield f"it links to {here}, but to {there} in the source"
        else:
            yield from _attribute_problems(ours.attributes, theirs.attributes)
        if isinstance(ours, ArrayNode) and isinstance(theirs, ArrayNode) and not is_damaged:
            yield from self._array_problems(ours, theirs)

    def _array_problems(self, ours: ArrayNode, theirs: ArrayNode) -> Iterator[str]:
        here, there = (f"{type_name(node.dtype)} {node.shape}" for node in (ours, theirs))
        if here != there:
            yield f"it is {here}, but {there} in the source"
            return
        found: list[_Mismatch] = []
        try:
            self._compare_values(ours, theirs, found)
        except self.fatal:
            raise
        except HdmfZarrError as error:
            yield str(error)
        if found:
            total = sum(count for _, count in found)
            yield f"{total} of its values differ from the source, the first at {list(min(found)[0])}"

    def _compare_values(self, ours: ArrayNode, theirs: ArrayNode, found: list[_Mismatch]) -> None:
        stored, original, size = ours.source, theirs.source, grid.nbytes(ours.shape, ours.dtype)
        assert stored is not None and original is not None

        def size_of(region: Region) -> int:
            return grid.nbytes(grid.region_shape(region), ours.dtype)

        def compare(region: Region) -> None:
            found.extend(_mismatches([(stored, original, region)]))
            self.counter.add(size_of(region))

        def tasks() -> Iterator[list[tuple[ArraySource, ArraySource, Region]]]:
            task, room = [], (limit := min(_MAX_TASK_BYTES, size // _FEW_TASKS))
            for region in occupied_regions(theirs, ours):
                task.append((stored, original.narrowed(region), region))
                if (room := room - size_of(region)) <= 0:
                    yield task
                    task, room = [], limit
            yield from [task] if task else ()

        if self.spread is None or size < _MIN_SPREAD_BYTES:
            run_parallel(compare, occupied_regions(theirs, ours), self.jobs if size > MIB else 1)
            return
        for task, result in self.spread(_mismatches, tasks()):
            if isinstance(result, BaseException):
                raise result
            found += result
            self.counter.add(sum(size_of(region) for *_, region in task))


def _mismatches(task: list[tuple[ArraySource, ArraySource, Region]]) -> list[_Mismatch]:
    found = []
    for ours, theirs, region in task:
        if (unequal := _unequal(ours.read(region), theirs.read(region))).any():
            first = np.unravel_index(int(unequal.argmax()), unequal.shape)
            found.append(
                (tuple(int(i) + axis.start for i, axis in zip(first, region, strict=True)), int(unequal.sum()))
            )
    return found


def _counterparts(store: Snapshot, source: Snapshot, cleanup: ExitStack) -> list[_Counterpart]:
    """Where a batch has kept links. The links themselves tell which store stands for which file."""
    found: dict[str, _Counterpart] = {}
    for path in external_links(store.tree):
        with suppress(HdmfZarrError):  # it fails again when it is followed
            ours, theirs = end_of(store, path, cleanup), end_of(source, path, cleanup)
            if not (ours and theirs and ours[1] == theirs[1] and ORIGIN_KEY in ours[0].notes()):
                continue
            if len({store.location, source.location, ours[0].location, theirs[0].location}) == 4:
                found.setdefault(theirs[0].location, _Counterpart(ours[0], theirs[0], {})).links[ours[1]] = path
    return list(found.values())


def _with_all_they_need(tree: Tree, roots: Collection[str]) -> set[str]:
    found, waiting = set[str](), list(roots)
    while waiting and paths.ROOT not in found:
        if (root := waiting.pop()) not in Within(found):
            found.add(root)
            for node in subtree(tree, root).values() if root != paths.ROOT else ():
                waiting += {target.path for target in targets_of(node) if not target.is_external}
    return found


def _attribute_problems(ours: dict[str, Any], theirs: dict[str, Any]) -> Iterator[str]:
    for name in sorted((ours.keys() | theirs.keys()) - {SPEC_LOCATION}):
        if name not in ours or name not in theirs:
            yield f"the attribute {name!r} is only in the {'store' if name in ours else 'source'}"
        elif not same_value(ours[name], theirs[name]):
            yield f"the attribute {name!r} is {ours[name]!r:.60}, but {theirs[name]!r:.60} in the source"


def _unequal(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Which elements differ. NaN equals NaN, and 0.0 is not -0.0."""
    if ours.dtype.names:
        fields = [
            _unequal(ours[name], theirs[name]).reshape(*ours.shape, -1).any(axis=-1)
            for name in ours.dtype.names
            if ours.size
        ]
        return np.asarray(np.logical_or.reduce(fields)) if fields else np.zeros(ours.shape, bool)
    if ours.dtype.kind == "O":
        is_ragged = kind_of(ours.dtype) is Kind.RAGGED or any(isinstance(item, np.ndarray) for item in ours.flat[:1])
        pairs = zip(ours.ravel().tolist(), theirs.ravel().tolist(), strict=True)
        flags = [len(a) != len(b) or _unequal(a, b).any() if is_ragged else a != b for a, b in pairs]
        return np.array(flags, bool).reshape(ours.shape)
    if ours.dtype.kind == "c":
        return np.asarray(_unequal(ours.real, theirs.real) | _unequal(ours.imag, theirs.imag))
    raw = np.dtype(f"{'u' if ours.dtype.itemsize in (1, 2, 4, 8) else 'V'}{ours.dtype.itemsize}")
    left, right = np.ascontiguousarray(ours), np.ascontiguousarray(theirs, ours.dtype)
    unequal = left.view(raw) != right.view(raw)
    if ours.dtype.kind == "f" and unequal.any():
        # A fill value keeps no NaN's payload, and a long double has bytes of padding.
        unequal = ((left != right) | (np.signbit(left) != np.signbit(right))) & ~(np.isnan(left) & np.isnan(right))
    return np.asarray(unequal).reshape(ours.shape)
