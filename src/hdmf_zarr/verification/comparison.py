"""Comparing every node, attribute and value of a store with its source."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from hdmf_zarr.errors import HdmfZarrError
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import SPEC_LOCATION, same_value
from hdmf_zarr.model.dtypes import Kind, kind_of, type_name
from hdmf_zarr.model.grid import Region
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, LinkNode, Node
from hdmf_zarr.model.occupancy import occupied_regions
from hdmf_zarr.model.schema import schema_group
from hdmf_zarr.plan.links import inline_links
from hdmf_zarr.runtime.display import ByteCounter
from hdmf_zarr.runtime.threads import run_parallel
from hdmf_zarr.verification.faults import Fault

_KINDS = {GroupNode: "a group", ArrayNode: "an array", LinkNode: "a link"}


def differences(
    store: Snapshot, source: Snapshot, skip: set[str], jobs: int | None, counter: ByteCounter
) -> Iterator[Fault]:
    """``skip`` names the arrays that are already known to be damaged."""
    yield from (Fault(path, f"it cannot be read in the source: {reason}") for path, reason in source.skipped)
    with ExitStack() as cleanup:
        stored, _ = inline_links(store, cleanup, everything=True)
        original, _ = inline_links(source.with_tree(source.second_opinion()), cleanup, everything=True)
        schemas = schema_group(stored)
        for path in stored.keys() - original.keys():
            if paths.split(path)[0] in original and not (schemas and paths.is_within(path, schemas)):
                yield Fault(path, "it is not in the source")
        for path, theirs in original.items():
            if (ours := stored.get(path)) is not None:
                yield from (Fault(path, problem) for problem in _problems(ours, theirs, path in skip, jobs, counter))
            elif paths.split(path)[0] in stored:
                yield Fault(path, "it is in the source, but not in the store")


def _problems(ours: Node, theirs: Node, is_damaged: bool, jobs: int | None, counter: ByteCounter) -> Iterator[str]:
    if type(ours) is not type(theirs):
        yield f"it is {_KINDS[type(ours)]}, but {_KINDS[type(theirs)]} in the source"
    elif isinstance(ours, LinkNode) or isinstance(theirs, LinkNode):
        targets = [node.target for node in (ours, theirs) if isinstance(node, LinkNode)]
        if targets[0] != targets[1]:
            yield f"it links to {targets[0].path}, but to {targets[1].path} in the source"
    else:
        yield from _attribute_problems(ours.attributes, theirs.attributes)
    if isinstance(ours, ArrayNode) and isinstance(theirs, ArrayNode) and not is_damaged:
        yield from _array_problems(ours, theirs, jobs, counter)


def _attribute_problems(ours: dict[str, Any], theirs: dict[str, Any]) -> Iterator[str]:
    for name in sorted((ours.keys() | theirs.keys()) - {SPEC_LOCATION}):
        if name not in ours or name not in theirs:
            yield f"the attribute {name!r} is only in the {'store' if name in ours else 'source'}"
        elif not same_value(ours[name], theirs[name]):
            yield f"the attribute {name!r} is {ours[name]!r:.60}, but {theirs[name]!r:.60} in the source"


def _array_problems(ours: ArrayNode, theirs: ArrayNode, jobs: int | None, counter: ByteCounter) -> Iterator[str]:
    if (ours.shape, type_name(ours.dtype)) != (theirs.shape, type_name(theirs.dtype)):
        yield f"it is {type_name(ours.dtype)} {ours.shape}, but {type_name(theirs.dtype)} {theirs.shape} in the source"
        return
    found: list[tuple[tuple[int, ...], int]] = []

    def compare(region: Region) -> None:
        assert ours.source is not None and theirs.source is not None
        if (unequal := _unequal(ours.source.read(region), theirs.source.read(region))).any():
            first = np.unravel_index(int(unequal.argmax()), unequal.shape)
            found.append(
                (tuple(int(i) + axis.start for i, axis in zip(first, region, strict=True)), int(unequal.sum()))
            )
        counter.add(grid.nbytes(grid.region_shape(region), ours.dtype))

    try:
        run_parallel(
            compare, occupied_regions(theirs, ours), jobs if grid.nbytes(ours.shape, ours.dtype) > grid.MIB else 1
        )
    except HdmfZarrError as error:
        yield str(error)
    if found:
        total = sum(count for _, count in found)
        yield f"{total} of its values differ from the source, the first at {list(min(found)[0])}"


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
