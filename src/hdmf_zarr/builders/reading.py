"""A snapshot as hdmf builders, and what each builder held when it was last read or written."""

import copy
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import h5py
import numpy as np
from hdmf.backends.warnings import BrokenLinkWarning
from hdmf.build import Builder, DatasetBuilder, GroupBuilder, LinkBuilder, ReferenceBuilder

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.builders.references import (
    BuilderZarrReferenceDataset,
    BuilderZarrTableDataset,
    ResolvingIO,
    field_type_names,
)
from hdmf_zarr.errors import ForbiddenLocationError, InvalidStoreError
from hdmf_zarr.formats.links import BrokenLinkError, LinkResolver
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import SPEC_LOCATION, FixedText, NoValue
from hdmf_zarr.model.dtypes import Kind, holds, kind_of, tags
from hdmf_zarr.model.references import NULL, Reference, map_references
from hdmf_zarr.model.schema import spec_location
from hdmf_zarr.runtime.gc_pause import gc_paused
from hdmf_zarr.workarounds.hdmf import add_member, new_dataset_builder, new_group_builder, set_attribute


@dataclass
class Entry:
    builder: Builder
    path: str
    attributes: dict[str, Any]
    data: Any


class StoredBuilders:
    def __init__(self) -> None:
        self._entries: dict[int, Entry] = {}
        self._by_path: dict[str, Builder] = {}

    def record(self, builder: Builder, path: str) -> None:
        attributes = {} if isinstance(builder, LinkBuilder) else builder.attributes
        frozen = {name: _frozen(value) for name, value in attributes.items()}
        data = builder.data if isinstance(builder, DatasetBuilder) else None
        self._entries[id(builder)] = Entry(builder, path, frozen, data)
        if not isinstance(builder, LinkBuilder):
            self._by_path[path] = builder

    def entry(self, builder: Builder) -> Entry | None:
        return self._entries.get(id(builder))

    def builder_at(self, path: str) -> Builder | None:
        return self._by_path.get(path)

    def forget(self, path: str) -> None:
        """The store no longer has this node, nor those below it."""
        self._entries = {key: each for key, each in self._entries.items() if not paths.is_within(each.path, path)}
        self._by_path = {at: builder for at, builder in self._by_path.items() if not paths.is_within(at, path)}

    def accept_data(self) -> None:
        """Take each builder's present data as unchanged. Constructing containers unwraps arrays of one element."""
        for entry in self._entries.values():
            if isinstance(entry.builder, DatasetBuilder):
                entry.data = entry.builder.data


def _frozen(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, list | np.ndarray | set) else value


ROOT_NAME = "root"


class BuilderReader:
    """Makes one builder per node, in the home store and in those that it links to."""

    def __init__(self, resolver: LinkResolver, stored_builders: StoredBuilders, io: ResolvingIO) -> None:
        self._resolver, self._stored_builders, self._io = resolver, stored_builders, io
        self._builders: dict[tuple[str, str], Builder] = {}
        # Links and references are filled in last, because they may point at nodes that come later.
        self._later: deque[Callable[[], None]] = deque()

    def known(self, location: str, path: str) -> Builder | None:
        return self._builders.get((location, path))

    def read(self, snapshot: Snapshot, path: str = paths.ROOT) -> Builder:
        before = len(self._builders)
        try:
            with gc_paused():  # it would go through the growing tree again and again
                builder = self._subtree(snapshot, path)
            while self._later:
                self._later.popleft()()
        except BaseException:
            self._builders = dict(list(self._builders.items())[:before])
            self._later.clear()
            raise
        for (location, place), made in list(self._builders.items())[before:]:
            if location == self._resolver.home.location:
                self._stored_builders.record(made, place)
        return builder

    def _subtree(self, snapshot: Snapshot, path: str) -> Builder:
        if (snapshot.location, path) not in self._builders:
            snapshot.prefetch(
                (p for p in snapshot.paths if paths.is_within(p, path)) if snapshot.is_group(path) else [path]
            )
        return self._node(snapshot, path)

    def _node(self, snapshot: Snapshot, path: str) -> Builder:
        if (builder := self._builders.get((snapshot.location, path))) is not None:
            return builder
        parent, name = paths.split(path)
        attributes = snapshot.attributes(path)
        if snapshot.is_group(path):
            builder = new_group_builder(name or ROOT_NAME, snapshot.location)
            self._fill_group(snapshot, path, builder, spec_location(attributes) if path == paths.ROOT else None)
        else:
            builder = self._dataset(snapshot, path, name)
        builder.location = parent
        self._builders[snapshot.location, path] = builder
        if path == paths.ROOT:
            attributes.pop(SPEC_LOCATION, None)
        for key, value in attributes.items():
            if type(value) in (str, float):
                set_attribute(builder, key, value)
            elif isinstance(value, Reference) or (isinstance(value, np.ndarray) and holds(value.dtype, Kind.REFERENCE)):
                self._later.append(partial(self._set_reference, snapshot, path, builder, key, value))
            elif isinstance(value, FixedText) or (isinstance(value, np.ndarray) and not value.ndim):
                set_attribute(builder, key, str(value) if isinstance(value, str) else value[()])
            else:
                set_attribute(builder, key, h5py.Empty(value.dtype or "f8") if isinstance(value, NoValue) else value)
        return builder

    def _fill_group(self, snapshot: Snapshot, path: str, builder: GroupBuilder, hidden: str | None) -> None:
        for member in snapshot.members(path):
            if member != hidden:
                add_member(builder, self._node(snapshot, member))
        for name, link in snapshot.links(path).items():
            self._later.append(partial(self._set_link, snapshot, paths.join(path, name), builder, link.target))

    def _dataset(self, snapshot: Snapshot, path: str, name: str) -> DatasetBuilder:
        array = HDMFZarrArray.at(snapshot, path)
        try:
            has_references = holds(array.dtype, Kind.REFERENCE)
            scalar = None if array.shape else array[...]
        except InvalidStoreError:
            # It fails when it is used. Left out, it could be taken for absent, and a default put in its place.
            builder = DatasetBuilder(name, maxshape=snapshot.shape(path), source=snapshot.location)
            builder["data"] = array
            return builder
        dtype = _builder_dtype(array.dtype)
        data: Any = array
        if scalar is not None:
            data = scalar if array.dtype.names or has_references else scalar[()]
        elif has_references:
            data = (BuilderZarrTableDataset if array.dtype.names else BuilderZarrReferenceDataset)(array, self._io)
        builder = new_dataset_builder(name, snapshot.location, data, dtype, array.shape, snapshot.labels(path))
        if has_references and not array.shape:
            self._later.append(partial(self._set_scalar_reference, snapshot, path, builder))
        return builder

    def _target(self, snapshot: Snapshot, holder: str, reference: Reference) -> Builder | None:
        try:
            return self._subtree(*self._resolver.follow(reference, snapshot))
        except (BrokenLinkError, ForbiddenLocationError) as error:
            warnings.warn(f"{holder} in {snapshot.location} is left out: {error}", BrokenLinkWarning, stacklevel=2)
            return None

    def _resolved(self, snapshot: Snapshot, holder: str, values: np.ndarray) -> np.ndarray:
        def resolve(element: str) -> Builder | None:
            return None if element == NULL else self._target(snapshot, holder, Reference.from_element(element))

        return map_references(values, values.dtype, resolve)

    def _set_link(self, snapshot: Snapshot, path: str, group: GroupBuilder, target: Reference) -> None:
        if (found := self._target(snapshot, f"the link {path}", target)) is not None:
            link = LinkBuilder(found, paths.split(path)[1], source=snapshot.location)
            link.location = paths.split(path)[0]
            group.set_link(link)
            if snapshot is self._resolver.home:
                self._stored_builders.record(link, path)

    def _set_reference(self, snapshot: Snapshot, path: str, builder: Builder, name: str, value: Any) -> None:
        holder = f"the attribute {name!r} of {path}"
        found = (
            self._target(snapshot, holder, value)
            if isinstance(value, Reference)
            else self._resolved(snapshot, holder, value)[()]
        )
        if found is not None:
            builder.set_attribute(name, found)

    def _set_scalar_reference(self, snapshot: Snapshot, path: str, builder: DatasetBuilder) -> None:
        values = self._resolved(snapshot, f"the reference in {path}", builder.data)
        target = values if values.dtype.names else values.item()
        builder["data"] = ReferenceBuilder(target) if isinstance(target, Builder) else target


def _builder_dtype(dtype: np.dtype) -> Any:
    if dtype.names:
        return [{"name": name, "dtype": kind} for name, kind in zip(dtype.names, field_type_names(dtype), strict=True)]
    if kind_of(dtype) is Kind.TEXT:
        return "ascii" if tags(dtype).get("vlen") is bytes else "utf8"
    return "object" if kind_of(dtype) is Kind.REFERENCE else dtype
