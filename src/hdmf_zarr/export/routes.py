"""The changes for an export, by the cheapest route that loses no edit.

A source that was only opened is copied node for node. One whose builders were read goes through them. Only one
whose containers were read is rebuilt.
"""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import h5py
from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.hdf5 import HDF5IO
from hdmf.backends.io import HDMFIO
from hdmf.build import BuildManager, DatasetBuilder, GroupBuilder, LinkBuilder
from hdmf.container import AbstractContainer

from hdmf_zarr.builders.changes import BuiltChanges, ChangeCollector
from hdmf_zarr.builders.datasets import stream_of
from hdmf_zarr.builders.guests import Guests
from hdmf_zarr.builders.iterators import Streaming
from hdmf_zarr.builders.paths import BuilderPaths, is_lent, own_path, place
from hdmf_zarr.builders.reading import StoredBuilders
from hdmf_zarr.builders.specs import namespaces_to_cache, outdated_schemas
from hdmf_zarr.builders.writer import StoreWriter
from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.export.merging import Merge, restore_file_detail
from hdmf_zarr.export.rebuild import Rebuilt, rebuild
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.formats.hdf5.snapshot import Hdf5Snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.nodes import root_of
from hdmf_zarr.model.schema import cached_namespaces, label_dimensions, schema_group
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.places.locations import canonical
from hdmf_zarr.workarounds import hdmf as workarounds
from hdmf_zarr.workarounds.hdmf import containers_of


@dataclass
class Export:
    io: HDMFIO
    #: The source's own nodes, or ``None`` if its backend is one that this package cannot read by itself.
    file: Snapshot | None
    #: The root builder, if the source has read it.
    root: GroupBuilder | None
    destination: str
    link_data: bool
    #: The paths of the iterators and reservations that the source has written, by their ``id``.
    _filled: dict[int, str] = field(default_factory=dict, init=False)
    #: The new path of each container that was read, or ``None`` if it was removed.
    _moves: dict[str, str | None] = field(default_factory=dict, init=False)

    def changes(self, container: AbstractContainer | None) -> tuple[BuiltChanges, bool]:
        """The changes, and whether hdmf built any of them."""
        self._check(container)
        if self.file is not None and self.root is None:
            changes, is_rebuilt = BuiltChanges({path: replace(node) for path, node in self.file.tree.items()}), False
        else:
            changes, is_rebuilt = self._through_builders(self.root or self.io.read_builder(), container)
            if self.file is not None and (editor := getattr(self.io, "_editor", None)):
                editor.direct.apply(changes, self.file.tree, {paths.ROOT: paths.ROOT} | self._moves)
        label_dimensions(changes.tree)
        return changes, is_rebuilt

    @property
    def _rebuilt_source(self) -> str:
        """The source of rebuilt builders. The destination's own name may be that of a store that is linked to."""
        return f"{self.destination} (export)"

    def _check(self, container: AbstractContainer | None) -> None:
        if container is None:
            return
        if self.io.manager is None:
            raise ValueError(
                "When a container is provided, src_io must have a non-None manager (BuildManager) property."
            )
        builder = self.io.manager.get_builder(container)
        if builder is None:
            raise ValueError("The provided container must have been read by the provided src_io.")
        if builder.parent is not None:
            raise ValueError(
                "The provided container must be the root of the hierarchy of the source used to read the container."
            )
        self.root = builder

    def _through_builders(self, root: GroupBuilder, container: AbstractContainer | None) -> tuple[BuiltChanges, bool]:
        manager = self.io.manager
        pairs = list(containers_of(manager)) if manager is not None else []
        container = (
            next((found for found, builder in pairs if builder is root), None) if container is None else container
        )
        places = self._places(root, manager)
        self._filled = {
            id(stream): path
            for builder, path in (places.placed if self.file else ())
            if isinstance(builder, DatasetBuilder)
            and (stream := stream_of(builder.data)) is not None
            and self.io.get_written(builder)
        }
        if container is None:
            return self._of_read_builders(places), False
        was_modified = [found for found, _ in pairs if found.modified]
        rebuilt = rebuild(container, manager, self._rebuilt_source)
        new_places = self._places(rebuilt.root, rebuilt.manager, rebuilt.guests)
        unedited = cache(self._unedited(root, places))
        moves = _moves(pairs, places, rebuilt, new_places)
        if None in moves.values() and (usual := unedited()) is not None:
            # hdmf reads some objects that it then attaches to nothing. Nobody has removed those.
            moves = {old: new for old, new in moves.items() if new is not None or old in usual.tree}
        if pending := getattr(self.io, "_pending", None):
            # Rows that were added in place hold placeholders for targets that are not in the store yet.
            for mark, target in pending.targets.items():
                if (path := _path_of(target, rebuilt, new_places)) is None:
                    raise UnsupportedDataError(f"a new row refers to {target.name!r}, which is not in the file; add it")
                moves[mark] = path
        built, self._moves = self._of_rebuilt(rebuilt, new_places, moves), moves
        if self.file is None:
            return built, True
        origins: dict[str, str | None] = {
            path: None for _, builder in containers_of(rebuilt.manager) if (path := new_places.known_path(builder))
        }
        origins |= {new: old for old, new in moves.items() if new is not None}
        modified = {_path_of(found, rebuilt, new_places) for found in was_modified} - {None}
        read = self._of_read_builders(places)
        merged = Merge(self.file, read, built, moves, unedited).run(origins, modified)  # type: ignore[arg-type]
        return merged, merged is not read

    def _places(self, root: GroupBuilder, manager: BuildManager | None, guests: Guests | None = None) -> BuilderPaths:
        homes = {self._rebuilt_source, self.io.source, *([self.file.location] if self.file else [])} - {None}

        def belongs_at(link: LinkBuilder, placed: Collection[int]) -> bool:
            target, lender = link.builder, link.builder.parent
            if is_lent(target) and lender is not None and (target.source is None or target.source in homes):
                # Links follow a dataset that was only exchanged for another.
                return id(lender) not in placed or target.name not in lender
            return guests is not None and guests.belongs_at(link)

        placed = place(root, paths.ROOT, belongs_at)
        return BuilderPaths(placed, homes, StoredBuilders(), manager, *([guests.stand_in_for] if guests else []))

    def _collector(self, places: BuilderPaths) -> ChangeCollector:
        return ChangeCollector(
            places, None, StoredBuilders(), link_data=self.link_data, exported=self.file, filled=self._filled
        )

    def _of_read_builders(self, places: BuilderPaths) -> BuiltChanges:
        changes = self._collector(places).collect()
        if self.file is not None:
            restore_file_detail(changes, self.file)
        return changes

    def _of_rebuilt(self, rebuilt: Rebuilt, places: BuilderPaths, moves: dict[str, str | None]) -> BuiltChanges:
        places.moves = _moves_of_guests(rebuilt, places) | dict.fromkeys(places.homes, moves)
        return self._collector(places).collect(rebuilt.hidden)

    def _unedited(self, root: GroupBuilder, places: BuilderPaths) -> Callable[[], BuiltChanges | None]:
        def collect() -> BuiltChanges | None:
            manager = BuildManager(self.io.manager.type_map)
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # the caller has had them all once
                    rebuilt = rebuild(manager.construct(root), manager, self._rebuilt_source)
                    new_places = self._places(rebuilt.root, rebuilt.manager, rebuilt.guests)
                    moves = _moves(list(containers_of(manager)), places, rebuilt, new_places)
                    return self._of_rebuilt(rebuilt, new_places, {old: new for old, new in moves.items() if new})
            except Exception:
                # Without it, every difference counts as an edit and nothing of the file is dropped.
                return None

        return collect


def _path_of(container: AbstractContainer, rebuilt: Rebuilt, places: BuilderPaths) -> str | None:
    builder = rebuilt.manager.get_builder(container)
    return None if builder is None else places.known_path(builder)


def _moves(
    pairs: list[tuple[Any, Any]], old: BuilderPaths, rebuilt: Rebuilt, new: BuilderPaths
) -> dict[str, str | None]:
    return {
        path: _path_of(container, rebuilt, new) for container, builder in pairs if (path := old.known_path(builder))
    }


def _moves_of_guests(rebuilt: Rebuilt, new: BuilderPaths) -> dict[str, dict[str, str | None]]:
    """As ``_moves``, by file, for the other files that lazy reference columns come from."""
    moves: dict[str, dict[str, str | None]] = {}
    location_of = cache(canonical)
    for container, stored in rebuilt.referable():
        if stored.source not in new.homes:
            known, path = moves.setdefault(location_of(stored.source), {}), own_path(stored)
            known[path] = known.get(path) or _path_of(container, rebuilt, new)
    return moves


def read_by_other_backend(io: HDMFIO, access: Access) -> tuple[Snapshot | None, GroupBuilder | None]:
    """The nodes of an export's source, where they can be read directly, and its root builder if it has read one."""
    if isinstance(io, HDF5IO):
        if not (handle := workarounds.h5py_file(io)):
            raise UnsupportedOperation(f"Cannot export from {io.source}, because it is closed.")
        if isinstance(handle.id, h5py.h5f.FileID):
            file = Hdf5File(handle)
            return Hdf5Snapshot(file, Folder(file.location), access), workarounds.cached_root(io)
    return None, None


def export_to_store(
    export: Export,
    container: AbstractContainer | None,
    writer: StoreWriter,
    streaming: Streaming,
    *,
    cache_spec: bool,
    replaces: bool = False,
) -> None:
    """With ``replaces``, what the writer has already written makes way."""
    changes, is_rebuilt = export.changes(container)
    manager = export.io.manager
    changes.replaced = writer.stored_members() if replaces else []
    if not cache_spec and (location := schema_group(changes.tree)):
        if cached_namespaces(changes.tree):
            changes.remove(location)
        root = root_of(changes.tree)
        root.attributes = {name: value for name, value in root.attributes.items() if name != SPEC_LOCATION}
    elif cache_spec and manager is not None:
        catalog = manager.namespace_catalog
        for folder in outdated_schemas(changes.tree, catalog) if is_rebuilt else ():
            changes.remove(folder)
        writer.cache_specs(changes, manager, namespaces_to_cache(changes.tree, catalog, is_rebuilt=is_rebuilt))
    writer.apply(changes, streaming, export.file, copies_links=not export.link_data)
