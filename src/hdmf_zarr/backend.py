"""``ZarrIO``: hdmf's IO interface on a store."""

import os
import warnings
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import zarr
from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.io import HDMFIO
from hdmf.build import Builder, BuildManager, DatasetBuilder, GroupBuilder, LinkBuilder, TypeMap
from hdmf.common import HERD
from hdmf.container import AbstractContainer, Container, Data
from hdmf.spec import NamespaceCatalog
from hdmf.utils import docval, get_docval
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore

from hdmf_zarr.arrays.attributes import NodeAttributes
from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.arrays.lazy_group import HDMFZarrGroup, open_node
from hdmf_zarr.arrays.store import place_for, whereabouts_of
from hdmf_zarr.builders import arguments
from hdmf_zarr.builders.arguments import argument, take_without_effect
from hdmf_zarr.builders.edits import EditTracker
from hdmf_zarr.builders.guests import Guests
from hdmf_zarr.builders.html import array_html
from hdmf_zarr.builders.paths import own_path
from hdmf_zarr.builders.reading import ROOT_NAME, BuilderReader, StoredBuilders
from hdmf_zarr.builders.references import DatasetOfReferences, PendingReferences
from hdmf_zarr.builders.removal import forget
from hdmf_zarr.builders.revisions import check_revision, note_revision
from hdmf_zarr.builders.specs import load_namespaces
from hdmf_zarr.builders.writer import StoreWriter, element_of
from hdmf_zarr.edit.direct import DirectChanges
from hdmf_zarr.edit.editor import Editor
from hdmf_zarr.edit.modes import CREATE_MODES, READ_MODES, open_editor
from hdmf_zarr.errors import InvalidStoreError, NotFoundError, ReadOnlyError
from hdmf_zarr.export.interception import serve_hdf5_exports
from hdmf_zarr.export.routes import Export, export_to_store, read_by_other_backend
from hdmf_zarr.formats.links import BrokenLinkError, LinkResolver
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.array_metadata import REFERENCE_DTYPE
from hdmf_zarr.formats.zarr3.snapshot import open_single_array
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.references import Reference
from hdmf_zarr.model.schema import DEFAULT_SPEC_GROUP
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import absolute_reference
from hdmf_zarr.runtime.gc_pause import gc_paused
from hdmf_zarr.workarounds import hdmf as workarounds
from hdmf_zarr.workarounds.hdmf import flatten_archive

__all__ = [
    "COMPOUND_DTYPE_MIN_STRING_LENGTH",
    "DEFAULT_SPEC_LOC_DIR",
    "REFERENCE_DTYPE_ATTR_VALUE",
    "ROOT_NAME",
    "SPEC_LOC_ATTR",
    "SUPPORTED_ZARR_STORES",
    "ZarrIO",
]

SPEC_LOC_ATTR = SPEC_LOCATION
DEFAULT_SPEC_LOC_DIR = DEFAULT_SPEC_GROUP
REFERENCE_DTYPE_ATTR_VALUE = REFERENCE_DTYPE
#: hdmf-zarr 0.14's width for text in compounds. Fields here are as wide as their values need.
COMPOUND_DTYPE_MIN_STRING_LENGTH = 512
SUPPORTED_ZARR_STORES = (LocalStore, FsspecStore, Store)

_NODE = (zarr.Group, zarr.Array)
_PARENT = argument("parent", zarr.Group, "the group to write into")
_CATALOG = argument("namespace_catalog", (NamespaceCatalog, TypeMap), "where to load the namespaces")
_NAMESPACES = argument("namespaces", list, "the namespaces to load; by default all", None)


class ZarrIO(HDMFIO):
    """Reads and writes hdmf containers in a Zarr store. It opens at once; close it, or use it in a ``with`` block.

    It holds one snapshot, which in a mode for writing is an editor, and passes all work on to that.
    """

    @docval(*arguments.OPENING, *arguments.OPENING_EXTRAS)
    def __init__(self, **kwargs: Any) -> None:
        ignored = take_without_effect(kwargs)
        self.synchronizer, self.object_codec_class = ignored["synchronizer"], ignored["object_codec_class"]
        self._snapshot: Snapshot | None = None
        self._editor: Editor | None = None
        path, manager, herd_path = kwargs["path"], kwargs["manager"], kwargs["herd_path"]
        self._mode, self._force, self._has_opened = kwargs["mode"], kwargs["force_overwrite"], False
        self._access = arguments.access_from(kwargs)
        self._place = place_for(path, self._access.storage_options)
        is_folder = (
            isinstance(path, str | os.PathLike) and "://" not in os.fsdecode(path) and self._place.traits.is_local
        )
        self._given = self._place.location if is_folder else path
        if getattr(path, "read_only", False) and self._mode not in READ_MODES:
            raise ReadOnlyError(
                f"the Store for {self.abspath} is read-only, so it cannot be opened in mode {self._mode!r}"
            )
        if not isinstance(manager, BuildManager):
            manager = BuildManager(TypeMap(NamespaceCatalog()) if manager is None else manager)
        super().__init__(manager, herd_path=None if herd_path is None else os.path.expanduser(herd_path))
        workarounds.set_source(self, self._place.location)

    @property
    def path(self) -> Any:
        """An absolute path, or the URL or ``Store`` that was given."""
        return self._given

    @property
    def abspath(self) -> str:
        """The store's one name, however its path was spelled."""
        return self._place.location

    @property
    def mode(self) -> str:
        return str(self._mode)

    @property
    def _file(self) -> HDMFZarrGroup | None:
        return None if self._snapshot is None else self._root_group

    def is_open(self) -> bool:
        return getattr(self, "_snapshot", None) is not None

    def is_remote(self) -> bool:
        return self._place.traits.is_remote

    def open(self) -> None:
        """Open the store, unless it is open. Opening it again never replaces it."""
        if self._snapshot is not None:
            return
        self._pending, self._has_flushed = PendingReferences(), False
        if self.mode in READ_MODES:
            snapshot = self._open_for_reading()
        else:
            snapshot = self._editor = self._open_for_writing()
            self._editor.owner = weakref.ref(self)
            self._editor.guards += self._pending.why_uncommittable, partial(_why_unreadable, weakref.ref(self))
        self._snapshot, self._has_opened, self._root_group = snapshot, True, HDMFZarrGroup(snapshot)
        self._resolver = LinkResolver(snapshot)
        self._forget_builders()

    def _forget_builders(self) -> None:
        self._stored_builders = StoredBuilders()
        self._reader = BuilderReader(self._resolver, self._stored_builders, self)
        self._edits: EditTracker | None = None
        self._root: GroupBuilder | None = None
        self._container: Container | None = None
        self._saved_over: Container | None = None
        self._last_read: Container | None = None
        self._guests = Guests(self.manager)

    def _open_for_reading(self) -> Snapshot:
        return open_snapshot(self._place, self._access, use_consolidated=self.mode == "r", wants_zarr=True)

    def _open_for_writing(self) -> Editor:
        mode = "a" if self._has_opened and self.mode in CREATE_MODES else self.mode
        return open_editor(self._place, mode, self._access, force=self._force)

    def flush(self) -> None:
        """Save what was appended, assigned or added, and stay open. What is flushed survives a kill."""
        self._opened("flush")
        if (editor := self._editor) is None or editor.is_new:
            return
        self._has_flushed = True
        if self._has_additions():
            editor.fit_to_flushes()
            self.write(self._container)
        if not editor.commit_live(if_whole=self._container is not None):
            self.write(self._container)  # as on closing, new rows may need a new column or a new target

    def _has_additions(self) -> bool:
        return self._edits is not None and self._edits.has_additions()

    def refresh(self) -> bool:
        """Move a reader to the newest commit, and say whether there was one. The arrays that it has given out grow.

        If objects, attributes or scalars have changed, the next ``read`` gives new containers that have them.
        """
        old: Any = self._opened("refresh")
        if self._editor is not None:
            raise UnsupportedOperation(f"Cannot refresh {self.abspath} in mode '{self.mode}'. Please use mode 'r'.")
        if (snapshot := old.refreshed()) is old:
            return False
        self._snapshot, self._root_group = snapshot, HDMFZarrGroup(snapshot)
        self._resolver.move_home(snapshot)
        if not snapshot.has_same_nodes(old):
            self._forget_builders()
        elif self._last_read is not None:
            note_revision(self._last_read, snapshot)
        return snapshot.seal is None or snapshot.seal != old.seal  # a commit shows twice: as it counts, and in place

    @docval(argument("obj", (str, AbstractContainer), "a path, such as /acquisition/raw, or a container that was read"))
    def remove(self, **kwargs: Any) -> None:
        """Remove an object with the next commit, which frees its space. It is refused if the rest needs the object."""
        self._opened("remove from")
        if (editor := self._editor) is None:
            raise UnsupportedOperation(
                f"Cannot remove from {self.abspath} in mode '{self.mode}'. Please use mode 'r+'."
            )
        if isinstance(target := kwargs["obj"], str):
            path = paths.normalize(target)
        elif entry := self._stored_builders.entry(self.manager.get_builder(target)):
            path = entry.path
        else:
            raise NotFoundError(f"{target.name!r} was not read from {self.abspath}, nor written there")
        for gone in editor.remove_object(path, partial(_hdmfs_objection, self, before=editor.with_tree(editor.tree))):
            forget(gone, self.manager, self._stored_builders)

    def close(self) -> None:
        """Save the rows and values that were changed in place, and let go of the store. Arrays stay readable."""
        if (snapshot := getattr(self, "_snapshot", None)) is None:
            return
        try:
            # New rows may have come with a new column or a new target, which only a write adds.
            editor = self._editor
            if editor and editor.is_writable and not editor.has_failed and self._container is not None:
                # The end of a recording is saved as all before it was.
                is_flush_due = self._has_flushed and self._has_additions()
                if is_flush_due or (editor.is_dirty and editor.why_uncommittable()):
                    self.write(self._container)
        finally:
            with closing(self._resolver):
                try:
                    snapshot.close()
                finally:
                    self._snapshot = self._editor = None

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        # hdmf's own calls close() after an exception too, and that must commit nothing.
        if kind is not None and self._editor:
            self._editor.discard()
        self.close()

    def _opened(self, action: str) -> Snapshot:
        if self._snapshot is None:
            raise UnsupportedOperation(f"Cannot {action} closed Zarr file '{self.abspath}'")
        return self._snapshot

    @contextmanager
    def _writing(self) -> Iterator[Editor]:
        self._opened("write to")
        if (editor := self._editor) is None:
            raise UnsupportedOperation(
                f"Cannot write to file {self.abspath} in mode '{self.mode}'. Please use mode 'r+', 'a' or 'w'."
            )
        try:
            yield editor
        except BaseException:
            editor.has_failed = True
            raise
        editor.has_failed = False

    # nwbinspector and neuroconv read these private names.
    __file = _file
    __mode = mode

    @staticmethod
    def can_read(path: Any) -> bool:
        """Whether ``path`` is a Zarr store, NWB or not, or a chunk index. It never raises."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                place = place_for(path)
                try:
                    open_snapshot(place, Access(), wants_zarr=True).close()
                except InvalidStoreError:
                    return not open_single_array(place, paths.ROOT).is_group(paths.ROOT)
        except Exception:
            return False
        return True

    # Schemas

    @classmethod
    @docval(
        _CATALOG,
        argument("path", arguments.PLACE, "the store", None),
        argument("file", zarr.Group, "the open root group of the store", None),
        arguments.STORAGE_OPTIONS,
        _NAMESPACES,
        *arguments.HDF5_ONLY,
    )
    def load_namespaces(cls, **kwargs: Any) -> dict[str, Any]:
        """Load the schemas that a store has cached, and give their dependencies."""
        path, file = kwargs["path"], kwargs["file"]
        if (path is None) == (file is None):
            raise ValueError("Only one of 'path' and 'file' must be provided.")
        if isinstance(file, HDMFZarrGroup):
            snapshot = file.snapshot
        else:
            access = arguments.access_from(kwargs)
            place = place_for(path if file is None else file.store, access.storage_options)
            snapshot = open_snapshot(place, access, wants_zarr=True)
        return load_namespaces(kwargs["namespace_catalog"], snapshot, kwargs["namespaces"])

    @docval(_CATALOG, _NAMESPACES)
    def load_namespaces_io(self, **kwargs: Any) -> dict[str, Any]:
        """Load the schemas that the open store has cached, and give their dependencies."""
        return load_namespaces(kwargs["namespace_catalog"], self._opened("load namespaces from"), kwargs["namespaces"])

    # Reading

    @docval(returns="the root container", rtype=Container)
    def read(self, **kwargs: Any) -> Any:
        """Read the root container. Its arrays are read when they are indexed."""
        snapshot = self._opened("read")
        with gc_paused(), workarounds.remembering_types(self.manager):
            container = super().read()
        if container is not self._last_read:
            note_revision(container, snapshot)
            self._last_read = container
        if snapshot.is_writable and self._container is None:
            self._stored_builders.accept_data()
            self._track(container)
            for column, _ in workarounds.containers_of(self.manager):
                if isinstance(column, Data) and isinstance(column.data, HDMFZarrArray | DatasetOfReferences):
                    workarounds.allow_growth(column)
        return container

    def read_builder(self) -> GroupBuilder:
        """The root builder, without the cached schemas. It is the same on every call."""
        snapshot = self._opened("read")
        if self._root is None:
            self._root = self._reader.read(snapshot)
            if self._editor:
                self._editor.direct = DirectChanges()
            serve_hdf5_exports(self, partial(_read_by, access=self._access))
        return self._root

    # Writing

    @docval(
        argument("container", Container, "the root container"),
        arguments.CACHE_SPEC,
        *arguments.WRITING,
        *arguments.PARALLEL,
        arguments.CONSOLIDATE,
        argument("herd", "HERD", "a HERD to add this container's references to", None),
        arguments.EXPANDABLE,
        arguments.FLUSH_EVERY,
        arguments.COMPRESSION,
    )
    def write(self, **kwargs: Any) -> None:
        """Write a container, or what has changed in it. All of it is saved, or none."""
        container = kwargs["container"]
        with self._writing() as editor:
            if (editor.is_new or container is self._saved_over) and self._was_read_here(container):
                self._save_over(editor, container, kwargs)
            else:
                if not editor.is_new and container is not self._container:
                    check_revision(container, editor.committed(), keeps_values=True)
                self._build_and_write(editor, container, kwargs)
            note_revision(container, editor)
            if self.herd_path is not None:
                flatten_archive(self.herd_path)

    def _build_and_write(self, editor: Editor, container: Container, options: dict[str, Any]) -> None:
        if self._edits is not None:
            self._edits.prepare_rebuild()
        try:
            with self._guests.received(container, self.source, is_new=editor.is_new):
                super().write(**options)
        finally:
            if self._edits is not None:
                self._edits.finish_rebuild()
        self._track(container)

    def _was_read_here(self, container: Container) -> bool:
        """Whether another IO has read it from the store at this place, and still knows what it read."""
        reader = container.read_io
        is_other = isinstance(reader, ZarrIO) and reader is not self and reader.abspath == self.abspath
        return is_other and reader.manager.get_builder(container) is not None

    def _save_over(self, editor: Editor, container: Container, options: dict[str, Any]) -> None:
        """hdmf would write only what is marked as modified, so this is an export from the store as it was read."""
        reader = container.read_io
        check_revision(container, editor.newest(paths.ROOT), keeps_values=False)
        if self.herd_path is not None:
            herd = HERD(type_map=self.manager.type_map) if options["herd"] is None else options["herd"]
            herd.add_ref_container(container)
            herd.to_zip(path=self.herd_path)
        export = Export(reader, _nodes_of(reader._resolver.home), reader._root, editor.location, options["link_data"])
        export_to_store(
            export,
            container,
            StoreWriter(editor, self._stored_builders, options=arguments.layout_from(options)),
            arguments.streaming_from(options),
            cache_spec=options["cache_spec"],
            replaces=not editor.is_new,
        )
        editor.commit(consolidate=options["consolidate_metadata"])
        self._saved_over = container

    @docval(
        argument("builder", GroupBuilder, "the root builder"),
        *arguments.WRITING,
        arguments.EXPORT_SOURCE,
        arguments.CONSOLIDATE,
        arguments.CACHE_SPEC | {"default": False},
        *arguments.PARALLEL,
        arguments.EXPANDABLE,
        arguments.FLUSH_EVERY,
        arguments.COMPRESSION,
    )
    def write_builder(self, **kwargs: Any) -> None:
        """Write a root builder and all below it."""
        with self._writing() as editor:
            if self._edits is not None:
                self._edits.finish_rebuild()
            StoreWriter(editor, self._stored_builders, self._guests, arguments.layout_from(kwargs)).add(
                kwargs["builder"],
                paths.ROOT,
                self.manager,
                streaming=arguments.streaming_from(kwargs),
                **{name: kwargs[name] for name in ("link_data", "export_source", "cache_spec")},
            )
            self._pending.settle(self._element_of)
            editor.commit(consolidate=kwargs["consolidate_metadata"])

    @docval(
        argument("src_io", HDMFIO, "the open source"),
        argument("container", Container, "the root container that the source has read", None),
        argument("write_args", dict, "link_data=False also copies what is linked from other stores", {}),
        argument("clear_cache", bool, "accepted as for HDF5; containers are always built afresh", False),
        arguments.CACHE_SPEC,
        *arguments.PARALLEL,
        arguments.CONSOLIDATE,
        arguments.COMPRESSION,
    )
    def export(self, **kwargs: Any) -> None:
        """Write all that another IO holds, with any edits made in memory."""
        if self.mode not in CREATE_MODES:
            raise UnsupportedOperation(
                f"Cannot export to file {self.abspath} in mode '{self.mode}'. Please use mode 'w'."
            )
        source, options = kwargs["src_io"], {"link_data": True, "exhaust_dci": True} | kwargs | kwargs["write_args"]
        if unknown := kwargs["write_args"].keys() - {item["name"] for item in get_docval(self.write_builder)[1:]}:
            raise TypeError(f"unrecognized write_args: {', '.join(sorted(unknown))}")
        with self._writing() as editor:
            file, root = _read_by(source, self._access)
            if file is not None and file.location == editor.location:
                raise UnsupportedOperation(f"Cannot export {file.location} onto itself. Export it to another place.")
            export = Export(source, file, root, editor.location, options["link_data"])
            streaming = arguments.streaming_from(options)
            export_to_store(
                export,
                kwargs["container"],
                StoreWriter(editor, self._stored_builders, options=arguments.layout_from(options)),
                streaming,
                cache_spec=options["cache_spec"],
            )
            editor.commit(consolidate=options["consolidate_metadata"])

    def _track(self, container: Container) -> None:
        self._container, self._edits = container, EditTracker(self.manager, self.abspath)
        self._edits.remember()

    # From nodes to builders

    @docval(argument("zarr_obj", _NODE, "a group or array that has been read"))
    def get_builder(self, **kwargs: Any) -> Builder:
        """The builder of a node that has been read."""
        location, path = whereabouts_of(kwargs["zarr_obj"])
        builder = (
            self._stored_builders.builder_at(path) if location == self.abspath else self._reader.known(location, path)
        )
        if builder is None:
            raise ValueError(f"{path} has not been built")
        return builder

    @docval(argument("zarr_obj", _NODE, "a group or array that has been read"))
    def get_container(self, **kwargs: Any) -> Any:
        """The container of a node that has been read."""
        return self.manager.construct(self.get_builder(kwargs["zarr_obj"]))

    def resolve_ref(self, zarr_ref: Any) -> tuple[str, Any]:
        """The name and the node that a reference, given as a dict, as JSON or as a path, leads to."""
        if isinstance(zarr_ref, np.ndarray):
            zarr_ref = zarr_ref.item()
        if isinstance(zarr_ref, str):
            reference = Reference.from_element(zarr_ref)
        else:
            reference = Reference.from_json({**zarr_ref, "path": zarr_ref.get("path") or paths.ROOT})
        try:
            snapshot, path = self._resolver.follow(reference, self._resolver.home)
        except BrokenLinkError as error:
            location = absolute_reference(reference, self.abspath).source if reference.is_external else self.abspath
            raise ValueError(f"Found bad link to object {reference.path} in file {location}") from error
        return paths.split(path)[1] or ROOT_NAME, open_node(snapshot, path)

    def _follow(self, reference: Reference, origin: str | None) -> Any:
        snapshot, path = self._resolver.follow(reference, self._resolver.snapshot_at(origin))
        if snapshot is not self._resolver.home or self._stored_builders.builder_at(path) is None:
            self._reader.read(snapshot, path)
        return open_node(snapshot, path)

    def _element_of(self, target: Any) -> str | None:
        return element_of(target, self.abspath, self._stored_builders, self.manager)

    @staticmethod
    def get_zarr_parent_path(zarr_object: Any) -> str:
        """The absolute path, inside its store, of a node's parent."""
        return paths.split(paths.normalize(zarr_object.path))[0]

    # From builders to nodes

    def get_written(self, builder: Builder, check_on_disk: bool = False) -> bool:
        """Whether this IO has written or read the builder."""
        is_known = self._stored_builders.entry(builder) is not None
        return is_known and (not check_on_disk or self.get_builder_exists_on_disk(builder))

    @docval(argument("builder", Builder, "the builder"))
    def get_builder_exists_on_disk(self, **kwargs: Any) -> bool:
        """Whether the store has a node at the builder's path now, or will have with the next commit."""
        path, home = self._path_of(kwargs["builder"]), self._resolver.home
        parent, name = paths.split(path)
        is_link = parent in home.paths and home.is_group(parent) and name in home.links(parent)
        if path not in home.paths and not is_link:
            return False
        saved = self._editor.committed() if self._editor else home
        holder = parent if is_link else path
        is_unsaved = home.is_new or holder not in saved.paths
        return is_unsaved or saved.still_has(holder)

    @docval(argument("builder", Builder, "the builder"), argument("filepath", str, "the store, if not this one", None))
    def get_builder_disk_path(self, **kwargs: Any) -> str:
        """The folder that the builder has, or would have."""
        return os.path.join(kwargs["filepath"] or self.abspath, self._path_of(kwargs["builder"])[1:])

    def _path_of(self, builder: Builder) -> str:
        entry = self._stored_builders.entry(builder)
        return entry.path if entry else own_path(builder)

    # Writing one node. What these write is saved by the next ``write`` or by ``close``.

    @docval(_PARENT, argument("builder", GroupBuilder, "the group"), *arguments.WRITING, arguments.EXPORT_SOURCE)
    def write_group(self, **kwargs: Any) -> Any:
        """Write a group and all below it, and give the zarr group."""
        return self._write_part(kwargs)

    @docval(
        _PARENT,
        argument("builder", DatasetBuilder, "the dataset"),
        *arguments.WRITING,
        argument("force_data", None, "data to write in place of the builder's", None),
        arguments.EXPORT_SOURCE,
    )
    def write_dataset(self, **kwargs: Any) -> Any:
        """Write a dataset, and give the array, or ``None`` if it became a link or was written before."""
        return None if self.get_written(kwargs["builder"]) else self._write_part(kwargs)

    @docval(_PARENT, argument("builder", LinkBuilder, "the link"), arguments.EXPORT_SOURCE)
    def write_link(self, **kwargs: Any) -> None:
        """Write a soft or external link."""
        self._write_part({"link_data": True, "exhaust_dci": True} | kwargs)

    @docval(argument("obj", _NODE, "the group or array"), argument("attributes", dict, "what to set"))
    def write_attributes(self, **kwargs: Any) -> None:
        """Set attributes of a node. Builders and containers among them become references."""
        node, values = kwargs["obj"], dict(kwargs["attributes"])
        values |= {name: tuple(value) for name, value in values.items() if isinstance(value, set)}
        with self._writing_to(node) as (io, editor, path):
            editor.note_direct_change(path, is_risky=False)
            StoreWriter(editor, io._stored_builders).set_attributes(path, values, self.manager)
            if isinstance(node.attrs, NodeAttributes):
                node.attrs.tuples.update(values)
            else:
                node.metadata.attributes.update(editor.documents[path]["attributes"])

    def _write_part(self, kwargs: dict[str, Any]) -> Any:
        builder = kwargs["builder"]
        options = {name: kwargs[name] for name in ("link_data", "export_source", "force_data") if name in kwargs}
        with self._writing_to(kwargs["parent"]) as (io, editor, parent):
            paths.check_name(parent, builder.name)
            path = paths.join(parent, builder.name)
            editor.note_direct_change(path, is_risky=False)
            StoreWriter(editor, io._stored_builders).add(
                builder, path, self.manager, streaming=arguments.streaming_from(kwargs), **options
            )
            return open_node(editor, path) if path in editor.documents else None

    @contextmanager
    def _writing_to(self, node: Any) -> Iterator[tuple["ZarrIO", Editor, str]]:
        """The IO, the editor and the path for a node. A node of another store is written there, and saved at once."""
        location, path = whereabouts_of(node)
        with nullcontext(self) if location == self.abspath else ZarrIO(node.store, "r+", self.manager) as io:
            if path not in io._opened("write to").paths:
                raise NotFoundError(
                    f"there is no {path} in {location} as it was opened; take nodes from the IO's _file"
                )
            with io._writing() as editor:
                yield io, editor, path

    # Describing data

    @classmethod
    def get_type(cls, data: Any) -> type:
        """The type of the first element of nested data. Bytes count as ``str``, because they are stored as text."""
        while hasattr(data, "__len__") and not isinstance(data, str | bytes | np.generic):
            if getattr(data, "shape", None) == ():
                data = np.asarray(data).item()
            elif len(data):
                data = data[0]
            else:
                raise ValueError("cannot determine type for empty data")
        return str if isinstance(data, str | bytes) else type(data)

    @staticmethod
    def generate_dataset_html(dataset: Any) -> str:
        """A table that describes an array, for notebooks."""
        return array_html(dataset)


class _Trial(ZarrIO):
    """Reads a snapshot that is at hand."""

    def __init__(self, snapshot: Snapshot, type_map: TypeMap) -> None:
        self._open_for_reading = lambda: snapshot  # type: ignore[method-assign]
        super().__init__(snapshot.location, "r", BuildManager(type_map))


def _why_unreadable(owner: "weakref.ref[ZarrIO]") -> str | None:
    """After a node or an attribute was changed by hand, only hdmf can tell whether it still makes containers of it."""
    if (io := owner()) is None or (editor := io._editor) is None or not editor.at_risk or editor.is_new:
        return None
    return _hdmfs_objection(io, editor.with_tree(editor.tree), editor.committed())


def _hdmfs_objection(io: ZarrIO, after: Snapshot, before: Snapshot) -> str | None:
    def failure(snapshot: Snapshot) -> Exception | None:
        try:
            with warnings.catch_warnings(action="ignore"), _Trial(snapshot, io.manager.type_map) as trial:
                trial.read()
        except Exception as error:
            return error
        return None

    if (error := failure(after)) is None or failure(before):
        return None
    return f"hdmf could no longer read it: {(error.__cause__ or error)!s:.300}"


def _read_by(io: HDMFIO, access: Access) -> tuple[Snapshot | None, GroupBuilder | None]:
    """The nodes of an export's source as they are now, and its root builder if it has read one."""
    if not isinstance(io, ZarrIO):
        return read_by_other_backend(io, access)
    return _nodes_of(io._opened("export from")), io._root


def _nodes_of(snapshot: Snapshot) -> Snapshot:
    snapshot.check_whole()
    return snapshot.with_tree(snapshot.tree)
