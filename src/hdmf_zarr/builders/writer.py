"""Adding builders and exports to one open store."""

from collections.abc import Iterable
from typing import Any

from hdmf.build import Builder, BuildManager
from hdmf.container import AbstractContainer

from hdmf_zarr.builders.changes import ChangeCollector
from hdmf_zarr.builders.iterators import Streaming
from hdmf_zarr.builders.paths import BuilderPaths, walk
from hdmf_zarr.builders.reading import StoredBuilders
from hdmf_zarr.builders.specs import namespaces_to_cache, outdated_schemas, spec_nodes
from hdmf_zarr.edit.buffer import open_array
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.edit.saving import Saving, stage
from hdmf_zarr.export.routes import Export
from hdmf_zarr.formats.zarr3.snapshot import attributes_at
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import REFERENCE_FIELDS, SPEC_LOCATION
from hdmf_zarr.model.elements import MIN_REFERENCE_WIDTH, field_width
from hdmf_zarr.model.nodes import root_of
from hdmf_zarr.model.schema import DEFAULT_SPEC_GROUP, cached_namespaces, schema_group, spec_location
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import canonical, stored_reference
from hdmf_zarr.plan.changes import Changes


class StoreWriter:
    """Nothing here commits."""

    def __init__(self, session: Session, stored_builders: StoredBuilders, access: Access) -> None:
        self._session, self._stored_builders, self._access = session, stored_builders, access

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
        if not (self._session.is_replacing and path == paths.ROOT):
            homes.add(self._session.location)
        builder_paths = BuilderPaths(list(walk(builder, path)), homes, self._stored_builders, manager)
        draft = ChangeCollector(builder_paths, self._session, self._stored_builders, link_data=link_data).collect(
            {id(builder): force_data}
        )
        if cache_spec:
            self._cache_specs(draft, manager, manager.namespace_catalog.namespaces)
        self._stage(draft, Saving(self._access, streaming, is_partial=path != paths.ROOT))
        for placed, place in draft.placed:
            self._stored_builders.record(placed, place)

    def add_export(
        self, export: Export, container: AbstractContainer | None, streaming: Streaming, *, cache_spec: bool
    ) -> None:
        draft, is_rebuilt = export.draft(container)
        manager = export.io.manager
        if not cache_spec and (location := schema_group(draft.tree)):
            if cached_namespaces(draft.tree):
                draft.remove(location)
            root = root_of(draft.tree)
            root.attributes = {name: value for name, value in root.attributes.items() if name != SPEC_LOCATION}
        elif cache_spec and manager is not None:
            catalog = manager.namespace_catalog
            for folder in outdated_schemas(draft.tree, catalog) if is_rebuilt else ():
                draft.remove(folder)
            self._cache_specs(draft, manager, namespaces_to_cache(draft.tree, catalog, is_rebuilt=is_rebuilt))
        file = export.file
        saving = Saving(
            file.access if file else self._access,
            streaming,
            copies_links=not export.link_data,
            origin=file.location if file else None,
        )
        self._stage(draft, saving)

    def set_attributes(self, path: str, attributes: dict[str, Any], manager: BuildManager) -> None:
        drafter = ChangeCollector(self._builder_paths(manager), self._session, self._stored_builders, link_data=False)
        stage(Changes(attribute_changes={path: (drafter.attributes(attributes), set())}), self._session, Saving())

    def element_of(self, target: Any, manager: BuildManager) -> str | None:
        """The element for a reference to something that is in a store by now, or else ``None``."""
        builder = (
            manager.get_builder(target) if isinstance(target, AbstractContainer) else getattr(target, "builder", target)
        )
        if builder is None:
            return None
        if (
            isinstance(builder, Builder)
            and self._stored_builders.entry(builder) is None
            and builder.source in (None, self._session.location)
        ):
            return None
        return stored_reference(self._builder_paths(manager).reference_to(builder), self._session.location).to_element()

    def _builder_paths(self, manager: BuildManager) -> BuilderPaths:
        return BuilderPaths([], {self._session.location}, self._stored_builders, manager)

    def _cache_specs(self, draft: Changes, manager: BuildManager, names: Iterable[str]) -> None:
        root: Any = draft.tree.get(paths.ROOT)
        known = spec_location(attributes_at(self._session, paths.ROOT) | (root.attributes if root else {}))
        location = known or paths.join(paths.ROOT, DEFAULT_SPEC_GROUP)
        nodes = spec_nodes(
            manager.namespace_catalog, names, location, self._session.documents.keys() | draft.tree.keys()
        )
        draft.tree |= nodes
        if nodes and not known:
            if root:
                root.attributes = root.attributes | {SPEC_LOCATION: location[1:]}
            else:
                draft.attribute_changes.setdefault(paths.ROOT, ({}, set()))[0][SPEC_LOCATION] = location[1:]

    def _stage(self, draft: Changes, saving: Saving) -> None:
        session = self._session
        old = list(session.documents)
        stage(draft, session, saving)
        # hdmf-zarr 0.14 cuts a reference that it appends to the width of the field, so any path must fit.
        width = field_width(max(map(len, session.documents)))
        for path in old if width > MIN_REFERENCE_WIDTH else ():
            if session.documents.get(path, {}).get("attributes", {}).get(REFERENCE_FIELDS):
                with session.changing():
                    open_array(session, path).widen_references(width)
