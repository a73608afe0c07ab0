"""hdmf builders as changes to a store."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np
from hdmf.build import Builder, DatasetBuilder, LinkBuilder, ReferenceBuilder
from hdmf.data_utils import DataIO
from hdmf.query import HDMFDataset
from hdmf.term_set import TermSetWrapper

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.builders.dataio import rewrapped
from hdmf_zarr.builders.datasets import TARGETS, Dataset, DatasetMaker
from hdmf_zarr.builders.paths import BuilderPaths, is_lent
from hdmf_zarr.builders.reading import Entry, StoredBuilders
from hdmf_zarr.errors import DestinationError, HdmfZarrError, UnsupportedDataError
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import NoValue, references_in, same_value
from hdmf_zarr.model.casting import as_values, first_leaf
from hdmf_zarr.model.dtypes import REFERENCE, Kind, holds
from hdmf_zarr.model.nodes import GroupNode, LinkNode
from hdmf_zarr.model.references import Reference
from hdmf_zarr.plan.planner import Changes


@dataclass
class BuiltChanges(Changes):
    """Changes, with what they were made from."""

    datasets: dict[str, Dataset] = field(default_factory=dict)
    placed: list[tuple[Builder, str]] = field(default_factory=list)


class ChangeCollector:
    """``base`` is the store that is added to, or ``None`` for a tree that stands alone."""

    def __init__(
        self,
        builder_paths: BuilderPaths,
        base: Snapshot | None,
        stored_builders: StoredBuilders,
        *,
        link_data: bool,
        exported: Snapshot | None = None,
        filled: Mapping[int, str] | None = None,
    ) -> None:
        self._paths, self._base, self._stored_builders = builder_paths, base, stored_builders
        self._link_data, self._exported = link_data, exported
        self._maker = DatasetMaker(builder_paths.element_of, exported, filled)
        self._changes = BuiltChanges(placed=builder_paths.placed)
        self._known_groups: set[str] = set()
        self._placed = {path: builder for builder, path in reversed(builder_paths.placed)}

    def collect(self, data_for: Mapping[int, Any] | None = None) -> BuiltChanges:
        """``data_for`` gives data, by a builder's ``id``, to write in place of the builder's own."""
        given = {key: data for key, data in (data_for or {}).items() if data is not None}
        data_for = rewrapped(self._paths.manager) | given
        for builder, path in self._paths.placed:
            try:
                self._add(builder, path, data_for.get(id(builder)))
            except HdmfZarrError:
                raise
            except (ValueError, TypeError, OverflowError) as error:
                raise UnsupportedDataError(f"cannot store {path}: {error}") from error
        return self._changes

    def attributes(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value if type(value) is str else self._attribute(value) for name, value in values.items()}

    def _add(self, builder: Builder, path: str, data: Any) -> None:
        exists, entry = self._exists(path), self._stored_builders.entry(builder)
        if isinstance(builder, LinkBuilder):
            if not (exists and entry) or self._has_passed_on(builder.builder):
                self._add_link(path, self._paths.reference_to(builder.builder))
        elif (
            exists
            and entry
            and entry.path == path
            and not (isinstance(builder, DatasetBuilder) and builder.data is not entry.data)
        ):
            self._known_groups.add(path)
            self._note_changes(entry)
        elif isinstance(builder, DatasetBuilder):
            self._add_dataset(builder, path, builder.data if data is None else data)
        else:
            self._add_group(builder, path)

    def _has_passed_on(self, target: Builder) -> bool:
        """Whether shared data goes to one of its borrowers in this write."""
        entry = self._stored_builders.entry(target)
        return entry is not None and is_lent(target) and self._paths.known_path(target) != entry.path

    def _exists(self, path: str) -> bool:
        if self._base is None or self._changes.replaces(path):
            return False
        return path in self._base.paths or self._stored_link(path) is not None

    def _stored_link(self, path: str) -> LinkNode | None:
        parent, name = paths.split(path)
        return self._base.links(parent).get(name) if self._base and parent in self._base.paths else None

    def _make_way(self, path: str) -> None:
        """Replace what is at ``path``, if the builders that are being written have seen it."""
        if self._exists(path):
            if paths.split(path)[0] not in self._known_groups or path == paths.ROOT:
                assert self._base is not None
                raise DestinationError(
                    f"{self._base.location} already has other content at {path}; "
                    "read it and add to that, or open it in mode 'w' to replace it"
                )
            self._changes.replaced.append(path)

    def _note_changes(self, entry: Entry) -> None:
        now, before = entry.builder.attributes, entry.attributes
        changed = {
            name: value for name, value in now.items() if name not in before or not self._is_same(value, before[name])
        }
        if changed or before.keys() - now.keys():
            self._changes.attribute_changes[entry.path] = self.attributes(changed), before.keys() - now.keys()

    def _is_same(self, value: Any, before: Any) -> bool:
        ours, theirs = (item.builder if isinstance(item, ReferenceBuilder) else item for item in (value, before))
        return ours is theirs or same_value(self._attribute(ours), self._attribute(theirs))

    def _add_link(self, path: str, target: Reference) -> None:
        stored = self._stored_link(path) if self._exists(path) else None
        if stored is None or stored.target != target:
            self._make_way(path)
            self._changes.tree[path] = LinkNode(target)

    def _add_group(self, builder: Builder, path: str) -> None:
        base = self._base
        is_group = base is not None and self._exists(path) and path in base.paths and base.is_group(path)
        stored_id = base.attributes(path).get("object_id") if base and is_group else None
        if not is_group or stored_id not in (None, builder.attributes.get("object_id")):
            self._make_way(path)
        elif stored_id or paths.split(path)[0] in self._known_groups:
            self._known_groups.add(path)
        self._changes.tree[path] = GroupNode(self.attributes(builder.attributes))

    def _add_dataset(self, builder: DatasetBuilder, path: str, data: Any) -> None:
        dataset, attributes = self._maker.make(data, builder.dtype), self.attributes(builder.attributes)
        stored = dataset.stored
        if (
            stored is not None
            and stored.snapshot is self._base
            and stored.name == path
            and not dataset.wrapper
            and self._exists(path)
        ):
            self._changes.attribute_changes[path] = attributes, set()
        elif target := self._link_target(dataset, path, attributes):
            self._add_link(path, target)
        else:
            self._make_way(path)
            node = dataset.node
            node.attributes = attributes
            node.labels = tuple(builder.dimension_labels) if builder.dimension_labels else node.labels
            if dataset.origin and holds(node.dtype, Kind.REFERENCE):
                self._retarget(dataset)
            self._changes.tree[path], self._changes.datasets[path] = node, dataset

    def _link_target(self, dataset: Dataset, path: str, attributes: dict[str, Any]) -> Reference | None:
        """The stored array to link to, where that is wanted and says all that a copy would."""
        stored = dataset.stored
        is_wanted = getattr(dataset.wrapper, "link_data", False) if dataset.wrapper else self._link_data
        if stored is None or not is_wanted or stored.name == paths.ROOT:
            return None
        if not stored.snapshot.format.is_zarr3 and stored.snapshot is not self._base:
            return None
        # Through a link, its references would lead to the other file's objects, also to those that have moved here.
        if holds(dataset.node.dtype, Kind.REFERENCE) or any(references_in(attributes)):
            return None
        # A column that has moved here must be able to grow with its table.
        if "object_id" in attributes and not dataset.wrapper:
            return None
        found, location = stored.snapshot.attributes(stored.name), stored.snapshot.location
        if not all(name in found and same_value(value, found[name]) for name, value in attributes.items()):
            return None
        if stored.snapshot is self._base:
            before = self._stored_builders.builder_at(stored.name)
            is_kept = stored.name != path and self._placed.get(stored.name, before) is before
            return Reference(stored.name) if is_kept else None
        if self._exported and location == self._exported.location:
            return self._exported_owner(stored, path, attributes)
        can_be_reopened = stored.snapshot.place.traits.is_shared
        return Reference(stored.name, location) if can_be_reopened and location not in self._paths.homes else None

    def _exported_owner(self, stored: HDMFZarrArray, path: str, attributes: dict[str, Any]) -> Reference | None:
        """Where an array of the export's source is going, if that is elsewhere, and it still says the same there."""
        moved = paths.moved(stored.name, self._paths.moves.get(stored.snapshot.location, {}))
        owner = self._placed.get(moved) if moved and moved != path else None
        if not isinstance(owner, DatasetBuilder) or getattr(owner.data, "source", None) is not stored.source:
            return None
        own = self.attributes(owner.attributes)
        is_same = all(name in own and same_value(value, own[name]) for name, value in attributes.items())
        return Reference(moved) if moved and is_same and isinstance(owner.data, HDMFZarrArray) else None

    def _retarget(self, dataset: Dataset) -> None:
        """Point a lazy array's references, which are paths in its own file, at where their targets are going."""
        assert dataset.origin is not None
        location = dataset.origin[0]
        if dataset.stored is not None and dataset.stored.snapshot is self._base:
            return
        dataset.node.retarget(lambda reference: self._paths.translate(reference, location))

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, TermSetWrapper):
            value = value.value
        if isinstance(value, TARGETS):
            return self._paths.reference_to(value)
        if isinstance(value, h5py.Empty):
            return NoValue(value.dtype)
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if isinstance(value, set | frozenset):
            value = sorted(value, key=repr)
        elif isinstance(value, DataIO | HDMFDataset | h5py.Dataset | range):
            value = np.asarray(value[:])
        if isinstance(first_leaf(value), TARGETS):
            return as_values(value, REFERENCE, self._paths.element_of)
        return value
