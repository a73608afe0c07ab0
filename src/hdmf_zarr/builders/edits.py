"""Noticing the edits to containers that hdmf would not write.

hdmf rebuilds only containers that are marked as modified, and then keeps the data of every dataset that it has.
"""

import warnings
from collections.abc import Iterator
from datetime import date
from functools import partial
from numbers import Number
from typing import Any

import h5py
import numpy as np
from hdmf.build import Builder, BuildManager, DatasetBuilder, GroupBuilder, LinkBuilder, TypeMap
from hdmf.container import AbstractContainer, Data
from hdmf.data_utils import DataIO
from hdmf.query import HDMFDataset
from hdmf.spec import AttributeSpec, DatasetSpec
from hdmf.term_set import TermSetWrapper

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.workarounds.hdmf import containers_of, forget_builder

_DATA = object()
# A value itself, and the items of one that can change in place.
State = dict[Any, tuple[Any, list[Any]]]
# By the id of an HDF5 dataset that was closed: the same one, opened again.
Twins = dict[int, Any]


class EditTracker:
    def __init__(self, manager: BuildManager, location: str) -> None:
        self._manager, self._location = manager, location
        self._states: dict[int, State] = {}
        self._sizes: list[tuple[AbstractContainer, dict[Any, tuple[int, int]]]] = []
        self._set_aside: list[tuple[GroupBuilder, LinkBuilder]] = []

    def remember(self) -> None:
        """Take all containers as they are now to be what the store holds."""
        self._states = {id(container): _state(container) for container, _ in self._own()}
        self._sizes = [(container, _sizes(container)) for container, _ in self._own()]

    def has_additions(self) -> bool:
        """Whether rows, objects or fields are only in memory. It looks at no row, so a flush can afford to ask."""
        return any(_sizes(container) != before for container, before in self._sizes)

    def prepare_rebuild(self) -> None:
        for container, builder in self._own():
            before, now = self._states.get(id(container)), _state(container)
            changed = [] if before is None else [key for key in before | now if _differs(before.get(key), now.get(key))]
            if changed:
                container.set_modified()
            if _DATA in changed:
                forget_builder(self._manager, container)
            # A write that failed leaves its new builders behind. hdmf adds again those that are still wanted.
            if _DATA in changed or (before is None and container.modified):
                take_out(builder.parent, builder.name, builder)
            for name in changed:
                if name is not _DATA:
                    self._clear_field(container, builder, name)
        for container, builder in self._own():
            if container.modified and isinstance(builder, GroupBuilder):
                self._set_links_aside(builder)

    def _set_links_aside(self, group: GroupBuilder) -> None:
        """hdmf cannot rebuild a group in which a link stands for a plain dataset, such as a series' ``data``."""
        for link in list(group.links.values()):
            if isinstance(link.builder, DatasetBuilder) and self._manager.get_builder_dt(link.builder) is None:
                take_out(group, link.name)
                self._set_aside.append((group, link))
        for inner in group.groups.values():
            if self._manager.get_builder_dt(inner) is None:
                self._set_links_aside(inner)

    def finish_rebuild(self) -> None:
        while self._set_aside:
            group, link = self._set_aside.pop()
            take_out(group, link.name)
            group.set_link(link)

    def _own(self) -> Iterator[tuple[AbstractContainer, Builder]]:
        return (pair for pair in containers_of(self._manager) if pair[1].source == self._location)

    def _clear_field(self, container: AbstractContainer, builder: Builder, name: str) -> None:
        """Take a field's old value out of the builder, so that hdmf puts the new one in."""
        mapper = self._manager.type_map.get_map(container)
        spec = mapper.get_attr_spec(name)
        if not isinstance(spec, AttributeSpec | DatasetSpec) or spec.name is None:
            return
        route = []
        parent = spec.parent
        while parent is not None and parent is not mapper.spec and parent.name and not parent.data_type_def:
            route.append(parent.name)
            parent = parent.parent
        for step in reversed(route):
            if not isinstance(builder, GroupBuilder) or step not in builder:
                return
            if step in builder.links:  # its target keeps the old value, so it gets a dataset of its own
                return take_out(builder, step)
            builder = builder[step]
        if isinstance(spec, AttributeSpec):
            if builder.attributes.pop(spec.name, None) is not None and isinstance(builder, GroupBuilder):
                builder.obj_type.pop(spec.name, None)
        elif spec.data_type is None and container.fields.get(name) is not None:
            take_out(builder, spec.name)
        elif spec.data_type is None and isinstance(builder, GroupBuilder) and spec.name in builder:
            message = f"{name!r} of {container.name!r} stays in {self._location}; use io.remove with its path"
            warnings.warn(message, HdmfZarrWarning, stacklevel=2)


def take_out(group: Builder | None, name: str, only: Builder | None = None) -> None:
    """Remove a member from a builder, which has no method for that."""
    if isinstance(group, GroupBuilder):
        for members in group.groups, group.datasets, group.links:
            if name in members and (only is None or members[name] is only):
                del members[name], group.obj_type[name]


def differs_from(container: AbstractContainer, unedited: AbstractContainer, type_map: TypeMap, same: Twins) -> bool:
    """Whether it, or any child, holds other values than a second container that was made of the same node."""
    mapper, ours, theirs = type_map.get_map(container), _values(container), _values(unedited)
    stored = (name for name in ours | theirs if name is _DATA or mapper.get_attr_spec(name) is not None)
    if container.object_id != unedited.object_id or not all(
        _alike(ours.get(name), theirs.get(name), same) for name in stored
    ):
        return True
    twins = {child.object_id: child for child in unedited.children}
    return any(
        child.object_id not in twins or differs_from(child, twins[child.object_id], type_map, same)
        for child in container.children
    )


def twin_arrays(first: Builder, second: Builder) -> Twins:
    """Pair the arrays of two readings of one node, and of what it links to."""
    twins: Twins = {}
    waiting: list[tuple[Any, Any]] = [(first, second)]
    done = set()
    while waiting:
        ours, theirs = waiting.pop()
        if id(ours) in done or type(ours) is not type(theirs):
            continue
        done.add(id(ours))
        if isinstance(ours, LinkBuilder):
            waiting.append((ours.builder, theirs.builder))
        elif isinstance(ours, GroupBuilder):
            members = theirs.groups | theirs.datasets | theirs.links
            waiting += [(own, members.get(name)) for name, own in (ours.groups | ours.datasets | ours.links).items()]
        elif isinstance(array := _unwrapped(ours.data), h5py.Dataset):
            twins[id(array)] = _unwrapped(theirs.data)
    return twins


def _unwrapped(data: Any) -> Any:
    return data.dataset if isinstance(data, HDMFDataset) else data


def _alike(ours: Any, theirs: Any, same: Twins) -> bool:
    """Lazy arrays are the very same objects, or twins, so none is read."""
    ours = same.get(id(ours), ours)
    if ours is theirs or type(ours) is not type(theirs):
        return ours is theirs
    if isinstance(ours, AbstractContainer):
        return bool(ours.object_id == theirs.object_id)
    if isinstance(ours, HDMFDataset):
        return same.get(id(ours.dataset), ours.dataset) is theirs.dataset
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(_alike(value, theirs[key], same) for key, value in ours.items())
    if isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(map(partial(_alike, same=same), ours, theirs))
    if isinstance(ours, np.ndarray):
        return _alike(ours.tolist(), theirs.tolist(), same)
    return isinstance(ours, str | bytes | Number | np.generic | date) and repr(ours) == repr(theirs)


def _values(container: AbstractContainer) -> dict[Any, Any]:
    return {**container.fields, _DATA: container.data} if isinstance(container, Data) else dict(container.fields)


def _state(container: AbstractContainer) -> State:
    return {key: (value, _parts(value)) for key, value in _values(container).items()}


def _sizes(container: AbstractContainer) -> dict[Any, tuple[int, int]]:
    """The identity of each value, which its ``_state`` keeps alive, and the length of one that grows in memory."""

    def size(value: Any) -> tuple[int, int]:
        while isinstance(value, DataIO | TermSetWrapper):
            value = value.data if isinstance(value, DataIO) else value.value
        return id(value), len(value) if isinstance(value, list | dict) else 0

    return {key: size(value) for key, value in _values(container).items()}


def _parts(value: Any) -> list[Any]:
    """All within a value that can be exchanged while the value stays the same object."""
    if isinstance(value, DataIO | TermSetWrapper):
        inner = value.data if isinstance(value, DataIO) else value.value
        return [inner, *_parts(inner)]
    if isinstance(value, dict):  # reading a container again clears the mark that a new member gave it
        return list(value.values())
    if not isinstance(value, list):
        return []
    if not any(issubclass(kind, list) for kind in set(map(type, value))):
        return list(value)
    return [part for item in value for part in (item, *_parts(item))]


def _differs(before: tuple[Any, list[Any]] | None, now: tuple[Any, list[Any]] | None) -> bool:
    if before is None or now is None or before[0] is not now[0]:
        return True
    old, new = before[1], now[1]
    return len(old) != len(new) or any(a is not b for a, b in zip(old, new, strict=True))
