"""``ZarrIO``: hdmf's IO interface on a store."""

import os
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import zarr
from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.hdf5 import HDF5IO
from hdmf.backends.io import HDMFIO
from hdmf.build import Builder, BuildManager, DatasetBuilder, GroupBuilder, LinkBuilder, TypeMap
from hdmf.container import Container, Data
from hdmf.spec import NamespaceCatalog
from hdmf.utils import docval
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore

from hdmf_zarr import arguments, workarounds
from hdmf_zarr.arguments import argument
from hdmf_zarr.arrays.group import HDMFZarrGroup, open_node
from hdmf_zarr.arrays.html import array_html
from hdmf_zarr.arrays.lazy import HDMFZarrArray
from hdmf_zarr.arrays.pending import PendingReferences
from hdmf_zarr.arrays.references import DatasetOfReferences
from hdmf_zarr.hdf5.file import Hdf5File
from hdmf_zarr.hdf5.tree import read_tree
from hdmf_zarr.model import paths
from hdmf_zarr.model.array_metadata import REFERENCE_DTYPE
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.documents import links_of
from hdmf_zarr.model.references import Reference
from hdmf_zarr.model.schema import DEFAULT_SPEC_GROUP
from hdmf_zarr.read.builders import ROOT_NAME, BuilderReader
from hdmf_zarr.read.formats import open_for_reading
from hdmf_zarr.read.ledger import Ledger
from hdmf_zarr.read.navigation import Navigator
from hdmf_zarr.read.source import Format, Source
from hdmf_zarr.read.specs import load_namespaces
from hdmf_zarr.read.tree import session_tree
from hdmf_zarr.storage.access import Access
from hdmf_zarr.storage.locations import is_url, open_storage
from hdmf_zarr.storage.opening import CREATE_MODES, READ_MODES, open_session
from hdmf_zarr.storage.session import Session
from hdmf_zarr.write.edits import EditTracker
from hdmf_zarr.write.export import Export
from hdmf_zarr.write.iterators import Streaming
from hdmf_zarr.write.places import own_path
from hdmf_zarr.write.writer import StoreWriter

__all__ = ["ROOT_NAME", "ZarrIO"]

SPEC_LOC_ATTR = SPEC_LOCATION
DEFAULT_SPEC_LOC_DIR = DEFAULT_SPEC_GROUP
REFERENCE_DTYPE_ATTR_VALUE = REFERENCE_DTYPE
COMPOUND_DTYPE_MIN_STRING_LENGTH = 512
SUPPORTED_ZARR_STORES = (LocalStore, FsspecStore, Store)

_NODE = (zarr.Group, zarr.Array)
_PARENT = argument("parent", zarr.Group, "the group to write into")
_CATALOG = argument("namespace_catalog", (NamespaceCatalog, TypeMap), "where to load the namespaces")
_NAMESPACES = argument("namespaces", list, "the namespaces to load; by default all", None)


class ZarrIO(HDMFIO):
    """Reads and writes hdmf containers in a Zarr store. It opens at once; close it, or use it in a ``with`` block."""

    @docval(*arguments.OPENING, *arguments.OPENING_EXTRAS)
    def __init__(self, **kwargs: Any) -> None:
        self._session: Session | None = None
        path, manager = kwargs["path"], kwargs["manager"]
        for name in ("synchronizer", "object_codec_class"):
            if kwargs[name] is not None:
                warnings.warn(f"{name} has no effect on Zarr v3 stores", DeprecationWarning, stacklevel=3)
        self.synchronizer, self.object_codec_class = kwargs["synchronizer"], kwargs["object_codec_class"]
        self._access = _access_from(kwargs)
        self._storage = open_storage(path, self._access.storage_options)
        self._place = path if isinstance(path, Store) or is_url(os.fspath(path)) else self._storage.location
        self.__mode, self._force, self._has_opened = kwargs["mode"], kwargs["force_overwrite"], False
        if not isinstance(manager, BuildManager):
            manager = BuildManager(TypeMap(NamespaceCatalog()) if manager is None else manager)
        herd_path = kwargs["herd_path"]
        super().__init__(manager, herd_path=None if herd_path is None else os.fspath(herd_path))
        workarounds.set_source(self, self._storage.location)

    # The store

    @property
    def path(self) -> Any:
        """An absolute path, or the URL or ``Store`` that was given."""
        return self._place

    @property
    def abspath(self) -> str:
        return self._storage.location

    @property
    def mode(self) -> str:
        return str(self.__mode)

    @property
    def _file(self) -> HDMFZarrGroup | None:
        return None if self._session is None else HDMFZarrGroup(self._session)

    __file = _file

    def open(self) -> None:
        """Open the store, unless it is open. Opening it again never replaces it."""
        if self._session is not None:
            return
        if self.mode in READ_MODES:
            session = self._open_for_reading()
        else:
            mode = "a" if self._has_opened and self.mode in CREATE_MODES else self.mode
            session = open_session(self._storage, mode, force=self._force)
        self._session, self._has_opened = session, True
        self._pending, self._ledger = PendingReferences(), Ledger()
        self._navigator = Navigator(session, self._access)
        self._reader = BuilderReader(self._navigator, self._ledger, self)
        self._writer = StoreWriter(session, self._ledger, self._access)
        self._edits: EditTracker | None = None
        self._root: GroupBuilder | None = None
        self._container: Container | None = None
        session.owner = weakref.ref(self)
        session.guards.append(self._pending.obstacle)

    def _open_for_reading(self) -> Session:
        return open_for_reading(self._storage, self.mode, self._access)

    def close(self) -> None:
        """Save the rows and values that were changed in place, and let go of the store. Arrays stay readable."""
        session = getattr(self, "_session", None)
        if session is None:
            return
        try:
            # New rows may have come with a new column or a new target, which only a write adds.
            if session.is_dirty and not session.has_failed and self._container is not None and session.obstacle():
                self.write(self._container)
        finally:
            self._session = None
            session.close()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if kind is not None and self._session is not None:
            self._session.has_failed = True
        self.close()

    def is_open(self) -> bool:
        return getattr(self, "_session", None) is not None

    def is_remote(self) -> bool:
        return self._storage.is_remote

    def _opened(self, action: str) -> Session:
        if self._session is None:
            raise UnsupportedOperation(f"Cannot {action} {self.abspath}, because it is closed.")
        return self._session

    @staticmethod
    def can_read(path: Any) -> bool:
        """Whether there is a store at ``path`` that this class opens."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                open_for_reading(path, "r", Access())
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
            raise ValueError("Give either 'path' or 'file', and not both.")
        if isinstance(file, HDMFZarrGroup):
            session = file.session
        else:
            session = open_for_reading(path if file is None else file.store, "r", _access_from(kwargs))
        return load_namespaces(kwargs["namespace_catalog"], session, kwargs["namespaces"])

    @docval(_CATALOG, _NAMESPACES)
    def load_namespaces_io(self, **kwargs: Any) -> dict[str, Any]:
        """Load the schemas that the open store has cached, and give their dependencies."""
        return load_namespaces(kwargs["namespace_catalog"], self._opened("load namespaces from"), kwargs["namespaces"])

    # Reading

    @docval(returns="the root container", rtype=Container)
    def read(self, **kwargs: Any) -> Any:
        """Read the root container. Its arrays are read when they are indexed."""
        session = self._opened("read")
        container = super().read()
        if session.is_writable and self._container is None:
            self._ledger.accept_data()
            self._track(container)
            for column, _ in workarounds.containers_of(self.manager):
                if isinstance(column, Data) and isinstance(column.data, HDMFZarrArray | DatasetOfReferences):
                    workarounds.allow_growth(column)
        return container

    def read_builder(self) -> GroupBuilder:
        """The root builder, without the cached schemas. It is the same on every call."""
        session = self._opened("read")
        if self._root is None:
            self._root = self._reader.read(session)
        return self._root

    @docval(argument("zarr_obj", _NODE, "a group or array that has been read"))
    def get_builder(self, **kwargs: Any) -> Builder:
        """The builder of a node that has been read."""
        location, path = self._place_of(kwargs["zarr_obj"])
        builder = self._ledger.builder_at(path) if location == self.abspath else self._reader.known(location, path)
        if builder is None:
            raise ValueError(f"{path} in {location} has not been read")
        return builder

    @docval(argument("zarr_obj", _NODE, "a group or array that has been read"))
    def get_container(self, **kwargs: Any) -> Any:
        """The container of a node that has been read."""
        return self.manager.construct(self.get_builder(kwargs["zarr_obj"]))

    def resolve_ref(self, zarr_ref: Any) -> tuple[str, Any]:
        """The name and the node that a reference, given as a dict, as JSON or as a path, leads to."""
        reference = (
            Reference.from_element(zarr_ref) if isinstance(zarr_ref, str) else Reference.from_json(dict(zarr_ref))
        )
        session, path = self._navigator.follow(reference, self._navigator.home)
        return paths.split(path)[1] or ROOT_NAME, open_node(session, path)

    def _follow(self, reference: Reference, origin: str | None) -> Any:
        session, path = self._navigator.follow(reference, self._navigator.session_at(origin))
        if session is not self._navigator.home or self._ledger.builder_at(path) is None:
            self._reader.read(session, path)
        return open_node(session, path)

    def _element_of(self, target: Any) -> str | None:
        return self._writer.element_of(target, self.manager)

    def _place_of(self, node: Any) -> tuple[str, str]:
        if isinstance(node, HDMFZarrGroup | HDMFZarrArray):
            return (node.session if isinstance(node, HDMFZarrGroup) else node.stored.session).location, node.name
        return open_storage(node.store).location, paths.normalize(node.path)

    # Writing

    @docval(
        argument("container", Container, "the root container"),
        arguments.CACHE_SPEC,
        *arguments.WRITING,
        *arguments.PARALLEL,
        arguments.CONSOLIDATE,
        argument("herd", "HERD", "a HERD to add this container's references to", None),
        arguments.EXPANDABLE,
    )
    def write(self, **kwargs: Any) -> None:
        """Write a container, or what has changed in it. All of it is saved, or none."""
        with self._writing():
            if self._edits is not None:
                self._edits.prepare_rebuild()
            super().write(**kwargs)
            self._track(kwargs["container"])

    @docval(
        argument("builder", GroupBuilder, "the root builder"),
        *arguments.WRITING,
        arguments.EXPORT_SOURCE,
        arguments.CONSOLIDATE,
        arguments.CACHE_SPEC | {"default": False},
        *arguments.PARALLEL,
        arguments.EXPANDABLE,
    )
    def write_builder(self, **kwargs: Any) -> None:
        """Write a root builder and all below it."""
        with self._writing() as session:
            self._writer.add(
                kwargs["builder"],
                paths.ROOT,
                self.manager,
                streaming=_streaming(kwargs),
                **_pick(kwargs, "link_data", "export_source", "cache_spec"),
            )
            self._pending.settle(self._element_of)
            session.commit(consolidate=kwargs["consolidate_metadata"])

    @docval(
        argument("src_io", HDMFIO, "the open source"),
        argument("container", Container, "the root container that the source has read", None),
        argument("write_args", dict, "link_data=False also copies what is linked from other stores", {}),
        argument("clear_cache", bool, "accepted as for HDF5; containers are always built afresh", False),
        arguments.CACHE_SPEC,
        *arguments.PARALLEL,
        arguments.CONSOLIDATE,
    )
    def export(self, **kwargs: Any) -> None:
        """Write all that another IO holds, with any edits made in memory."""
        if self.mode not in CREATE_MODES:
            raise UnsupportedOperation(
                f"Cannot export to file {self.abspath} in mode '{self.mode}'. Please use mode 'w'."
            )
        source, options = kwargs["src_io"], {"link_data": True, "exhaust_dci": True} | kwargs | kwargs["write_args"]
        if unknown := kwargs["write_args"].keys() - {
            item["name"] for item in self.write_builder.__docval__["args"][1:]
        }:
            raise TypeError(f"unrecognized write_args: {', '.join(sorted(unknown))}")
        with self._writing() as session:
            file, root = _file_of(source, self._access)
            if file is not None and file.location == session.location:
                raise UnsupportedOperation(f"Cannot export {file.location} onto itself. Export it to another place.")
            export = Export(source, file, root, session.location, options["link_data"])
            self._writer.add_export(export, kwargs["container"], _streaming(options), cache_spec=options["cache_spec"])
            session.commit(consolidate=options["consolidate_metadata"])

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

    @docval(argument("obj", _NODE, "the group or array"), argument("attributes", dict, "the attributes to set"))
    def write_attributes(self, **kwargs: Any) -> None:
        """Set attributes of a node. Builders and containers among them become references."""
        with self._writing():
            self._writer.set_attributes(self._place_of(kwargs["obj"])[1], kwargs["attributes"], self.manager)

    def _write_part(self, kwargs: dict[str, Any]) -> Any:
        with self._writing() as session:
            builder = kwargs["builder"]
            path = paths.join(self._place_of(kwargs["parent"])[1], builder.name)
            options = _pick(kwargs, "link_data", "export_source", "force_data")
            self._writer.add(builder, path, self.manager, streaming=_streaming(kwargs), **options)
            return open_node(session, path) if path in session.documents else None

    @contextmanager
    def _writing(self) -> Iterator[Session]:
        session = self._opened("write to")
        if self.mode in READ_MODES:
            raise UnsupportedOperation(
                f"Cannot write to file {self.abspath} in mode '{self.mode}'. Please use mode 'r+', 'a' or 'w'."
            )
        try:
            yield session
        except BaseException:
            session.has_failed = True
            raise
        session.has_failed = False

    def _track(self, container: Container) -> None:
        self._container, self._edits = container, EditTracker(self.manager, self.abspath)
        self._edits.remember()

    # Builders on disk

    def get_written(self, builder: Builder, check_on_disk: bool = False) -> bool:
        """Whether this IO has written or read the builder."""
        return self._ledger.entry(builder) is not None and (
            not check_on_disk or self.get_builder_exists_on_disk(builder)
        )

    @docval(argument("builder", Builder, "the builder"))
    def get_builder_exists_on_disk(self, **kwargs: Any) -> bool:
        """Whether the store has a node at the builder's path."""
        path, documents = self._path_of(kwargs["builder"]), self._navigator.home.documents
        parent, name = paths.split(path)
        return path in documents or (parent in documents and name in links_of(documents[parent]))

    @docval(argument("builder", Builder, "the builder"), argument("filepath", str, "the store, if not this one", None))
    def get_builder_disk_path(self, **kwargs: Any) -> str:
        """The folder that the builder has, or would have."""
        return os.path.join(kwargs["filepath"] or self.abspath, self._path_of(kwargs["builder"])[1:])

    def _path_of(self, builder: Builder) -> str:
        entry = self._ledger.entry(builder)
        return entry.path if entry else own_path(builder)

    @staticmethod
    def get_zarr_parent_path(zarr_object: Any) -> str:
        """The absolute path, inside its store, of a node's parent."""
        return paths.split(paths.normalize(zarr_object.path))[0]

    @classmethod
    def get_type(cls, data: Any) -> type:
        """The type of the first element of nested data."""
        while hasattr(data, "__len__") and not isinstance(data, str | bytes) and getattr(data, "shape", None) != ():
            if not len(data):
                raise ValueError("cannot determine type for empty data")
            data = data[0]
        return type(data)

    @staticmethod
    def generate_dataset_html(dataset: Any) -> str:
        """A table that describes an array, for notebooks."""
        return array_html(dataset)


def _pick(kwargs: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: kwargs[name] for name in names if name in kwargs}


def _access_from(kwargs: dict[str, Any]) -> Access:
    options = kwargs["storage_options"]
    if kwargs["aws_region"] is not None:
        options = {"client_kwargs": {"region_name": kwargs["aws_region"]}} | (options or {})
    return Access.of(options, kwargs.get("allowed_locations"), kwargs.get("index_source"))


def _streaming(kwargs: dict[str, Any]) -> Streaming:
    jobs = kwargs.get("number_of_jobs", 1)
    processes = max(1, (os.cpu_count() or 1) + 1 + jobs) if jobs < 0 else jobs
    return Streaming(
        kwargs["exhaust_dci"], processes, kwargs.get("max_threads_per_process"), kwargs.get("multiprocessing_context")
    )


def _file_of(io: HDMFIO, access: Access) -> tuple[Source | None, GroupBuilder | None]:
    """The nodes of an export's source, where they can be read directly, and its root builder if it has read one."""
    if isinstance(io, ZarrIO):
        session = io._opened("export from")
        return Source(session.location, Format.STORE, session_tree(session), io._access), io._root
    if isinstance(io, HDF5IO):
        if not io._file:
            raise UnsupportedOperation(f"Cannot export from {io.source}, because it is closed.")
        if isinstance(io._file.id, h5py.h5f.FileID):
            file = Hdf5File(io._file)
            return Source(file.location, Format.HDF5, read_tree(file), access), workarounds.cached_root(io)
    return None, None
