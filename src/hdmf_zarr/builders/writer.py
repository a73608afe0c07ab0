"""Adding builders to an editor."""

from collections.abc import Collection, Iterable
from typing import Any

from hdmf.build import Builder, BuildManager, LinkBuilder
from hdmf.container import AbstractContainer

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.builders.changes import BuiltChanges, ChangeCollector
from hdmf_zarr.builders.guests import Guests
from hdmf_zarr.builders.iterators import Streaming, fill_arrays
from hdmf_zarr.builders.paths import BuilderPaths, is_lent, place, walk
from hdmf_zarr.builders.reading import StoredBuilders
from hdmf_zarr.builders.specs import spec_nodes
from hdmf_zarr.edit.editor import Editor
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import REFERENCE_FIELDS, SPEC_LOCATION
from hdmf_zarr.model.elements import MIN_REFERENCE_WIDTH, field_width
from hdmf_zarr.model.nodes import external_references
from hdmf_zarr.model.schema import DEFAULT_SPEC_GROUP, spec_location
from hdmf_zarr.places.locations import canonical, stored_reference
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.planner import Changes


class StoreWriter:
    """Nothing here commits."""

    def __init__(
        self,
        editor: Editor,
        stored_builders: StoredBuilders,
        guests: Guests | None = None,
        options: LayoutOptions | None = None,
    ) -> None:
        self._options = options or LayoutOptions()
        self._editor, self._stored_builders, self._guests = editor, stored_builders, guests

    def add(
        self,
        builder: Builder,
        path: str,
        manager: BuildManager,
        *,
        streaming: Streaming,
        link_data: bool,
        export_source: str | None = None,
        cache_spec: bool = False,
        force_data: Any = None,
    ) -> None:
        homes = {export_source, canonical(export_source)} if export_source else set()
        if not (self._editor.is_replacing and path == paths.ROOT):
            homes.add(self._editor.location)
        if guests := self._guests:
            placed = place(builder, path, self._belongs_at)
            builder_paths = BuilderPaths(placed, homes, self._stored_builders, manager, guests.stand_in_for)
        else:
            builder_paths = BuilderPaths(list(walk(builder, path)), homes, self._stored_builders, manager)
        changes = ChangeCollector(builder_paths, self._editor, self._stored_builders, link_data=link_data).collect(
            {id(builder): force_data}
        )
        if cache_spec:
            self.cache_specs(changes, manager, manager.namespace_catalog.namespaces)
        changes.is_partial = path != paths.ROOT
        self.apply(changes, streaming, copies_links=not link_data and self._needs_other_files(changes))
        for written, at in changes.placed:
            self._stored_builders.record(written, at)

    def _needs_other_files(self, changes: Changes) -> bool:
        """Whether objects that are being written do. Mere links to whole objects stay links, as in HDF5."""
        if self._guests is None or not self._guests.has_any:
            return False
        return self._guests.has_taken or any(map(external_references, changes.tree.values()))

    def _belongs_at(self, link: LinkBuilder, placed: Collection[int]) -> bool:
        assert self._guests is not None
        lender = link.builder.parent
        if is_lent(link.builder) and lender is not None and id(lender) not in placed:
            # It was never added to the file, or another object has taken its name.
            return self._guests.has_built(lender) or self._stored_builders.entry(lender) is not None
        return self._guests.belongs_at(link)

    def set_attributes(self, path: str, attributes: dict[str, Any], manager: BuildManager) -> None:
        builder_paths = BuilderPaths([], {self._editor.location}, self._stored_builders, manager)
        collector = ChangeCollector(builder_paths, self._editor, self._stored_builders, link_data=False)
        self._editor.apply(Changes(attribute_changes={path: (collector.attributes(attributes), set())}))

    def stored_members(self) -> list[str]:
        """The paths of all that the store's root holds."""
        editor = self._editor
        return [*editor.members(paths.ROOT), *(paths.join(paths.ROOT, name) for name in editor.links(paths.ROOT))]

    def cache_specs(self, changes: Changes, manager: BuildManager, names: Iterable[str]) -> None:
        root: Any = changes.tree.get(paths.ROOT)
        known = spec_location(self._editor.attributes(paths.ROOT) | (root.attributes if root else {}))
        location = known or paths.join(paths.ROOT, DEFAULT_SPEC_GROUP)
        nodes = spec_nodes(
            manager.namespace_catalog, names, location, self._editor.documents.keys() | changes.tree.keys()
        )
        changes.tree |= nodes
        if nodes and not known:
            if root:
                root.attributes = root.attributes | {SPEC_LOCATION: location[1:]}
            else:
                changes.attribute_changes.setdefault(paths.ROOT, ({}, set()))[0][SPEC_LOCATION] = location[1:]

    def apply(
        self, changes: BuiltChanges, streaming: Streaming, origin: Snapshot | None = None, *, copies_links: bool = False
    ) -> None:
        editor = self._editor
        old, changes.options = list(editor.documents), self._options
        with editor.writing():
            editor.apply(changes, origin=origin, copies_links=copies_links)
            self._fill_later_arrays(changes, streaming)
        editor.direct.note_written([path for path, dataset in changes.datasets.items() if dataset.origin is None])
        # hdmf-zarr 0.14 cuts a reference that it appends to the width of the field, so any path must fit.
        width = field_width(max(map(len, editor.documents)))
        for path in old if width > MIN_REFERENCE_WIDTH else ():
            if editor.documents.get(path, {}).get("attributes", {}).get(REFERENCE_FIELDS):
                editor.buffer(path).widen_references(width)

    def _fill_later_arrays(self, changes: BuiltChanges, streaming: Streaming) -> None:
        """Those that were only reserved: for an iterator, or for the caller."""
        waiting = [
            (HDMFZarrArray.at(self._editor, path), dataset)
            for path, dataset in changes.datasets.items()
            if dataset.node.source is None
        ]
        try:
            fill_arrays(
                [(array, dataset.iterator) for array, dataset in waiting if dataset.iterator is not None], streaming
            )
        except BaseException:
            self._editor.fail()
            raise
        for array, dataset in waiting:
            if dataset.iterator is None and dataset.wrapper is not None:
                dataset.wrapper.dataset = array


def element_of(target: Any, location: str, stored_builders: StoredBuilders, manager: BuildManager) -> str | None:
    """The element for a reference to something that is in a store by now, or else ``None``."""
    builder = (
        manager.get_builder(target) if isinstance(target, AbstractContainer) else getattr(target, "builder", target)
    )
    if builder is None:
        return None
    if isinstance(builder, Builder) and stored_builders.entry(builder) is None and builder.source in (None, location):
        return None
    return stored_reference(
        BuilderPaths([], {location}, stored_builders, manager).reference_to(builder), location
    ).to_element()
