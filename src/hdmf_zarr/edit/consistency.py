"""What keeps a store from opening although each of its nodes is sound: parts that others count on and that are gone."""

from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np

from hdmf_zarr.edit.tables import names_listed
from hdmf_zarr.errors import HdmfZarrError, InvalidStoreError, NotFoundError, UnsupportedDataError
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.nodes import GroupNode, attributes_of, resolve, targets_of
from hdmf_zarr.model.schema import Spec, names_in, required_datasets, spec_location, specs_by_path
from hdmf_zarr.plan.planner import Changes


def missing_parts(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """The path of each group that lacks one of its columns, or a dataset that its schema requires, and which."""
    specs: dict[str, list[Spec]] = {}
    with suppress(HdmfZarrError):  # what cannot be read is a fault of its own
        specs = specs_by_path(snapshot.tree)
    for group in filter(snapshot.is_group, list(snapshot.paths)):
        with suppress(HdmfZarrError):
            members = {*(paths.split(path)[1] for path in snapshot.members(group)), *snapshot.links(group)}
            for name in names_listed(snapshot, group, "colnames") or ():
                if name not in members:
                    yield group, f"its column {name!r} is missing"
            for name in required_datasets(specs.get(group, [])) - members:
                yield group, f"its dataset {name!r} is missing"
            declared = names_in(specs.get(group, []), "datasets")
            if {"timestamps", "starting_time"} <= declared - members:
                yield group, "its 'timestamps' or its 'starting_time' is missing"


def new_flaw(before: Snapshot, after: Snapshot, changed: Collection[str]) -> str | None:
    """Something that is wrong after these nodes were changed or removed, and was not before."""
    if flaws := set(_flaws(after, changed)):
        flaws -= set(_flaws(before, changed) if before.paths else ())
    return min((f"{path} would not open: {problem}" for path, problem in flaws), default=None)


def _flaws(snapshot: Snapshot, changed: Collection[str]) -> Iterator[tuple[str, str]]:
    for path in filter(snapshot.paths.__contains__, changed):
        try:
            snapshot.attributes(path)
            snapshot.links(path) if snapshot.is_group(path) else snapshot.node(path)
        except InvalidStoreError as error:
            yield path, str(error)
    yield from missing_parts(snapshot)
    with suppress(HdmfZarrError):
        tree = snapshot.tree
        for path, node in tree.items():
            for reference in targets_of(node):
                if not reference.is_external and resolve(tree, reference.path) is None:
                    yield path, f"it refers to {reference.path}, which is not there"


def removal(snapshot: Snapshot, path: str) -> tuple[Changes, Snapshot]:
    """The changes that remove a node or a link, and what would be left."""
    tree, (parent, name) = snapshot.tree, paths.split(path)
    if path == paths.ROOT:
        raise UnsupportedDataError(f"the root of {snapshot.location} cannot be removed")
    if path not in tree:
        raise NotFoundError(f"there is no {path} in {snapshot.location}")
    specs = spec_location(attributes_of(tree[paths.ROOT]))
    if specs and (paths.is_within(path, specs) or paths.is_within(specs, path)):
        raise UnsupportedDataError(f"cannot remove {path} from {snapshot.location}: readers need the cached schemas")
    changes, columns = Changes(replaced=[path]), names_listed(snapshot, parent, "colnames")
    if columns is not None and name not in columns and "target" in attributes_of(tree[path]):
        raise UnsupportedDataError(f"cannot remove {path} from {snapshot.location}: remove its column instead")
    if name in (columns or ()):
        while "target" in attributes_of(tree.get(index := f"{changes.replaced[-1]}_index")):
            changes.replaced.append(index)
    left = {each: node for each, node in tree.items() if not changes.replaces(each)}
    for listing in "colnames", "categories":
        if name in (names := names_listed(snapshot, parent, listing) or []):
            rest = {listing: np.array([other for other in names if other != name], object)}
            changes.attribute_changes[parent] = rest, set()
            left[parent] = GroupNode(attributes_of(tree[parent]) | rest)
    return changes, snapshot.with_tree(left)
