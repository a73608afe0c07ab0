"""``ZarrIO``: hdmf's IO interface on a store."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import zarr
from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.io import HDMFIO
from hdmf.build import GroupBuilder, TypeMap
from hdmf.container import Container, Data
from hdmf.spec import NamespaceCatalog
from hdmf.utils import docval, get_docval
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.arrays.lazy_group import HDMFZarrGroup
from hdmf_zarr.arrays.places import place_for
from hdmf_zarr.builders import arguments
from hdmf_zarr.builders.arguments import argument
from hdmf_zarr.builders.edits import EditTracker
from hdmf_zarr.builders.html import array_html
from hdmf_zarr.builders.keywords import take_without_effect
from hdmf_zarr.builders.reading import ROOT_NAME
from hdmf_zarr.builders.references import DatasetOfReferences
from hdmf_zarr.builders.specs import load_namespaces
from hdmf_zarr.edit.modes import CREATE_MODES, open_single_array
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.export.interception import serve_hdf5_exports
from hdmf_zarr.export.routes import Export
from hdmf_zarr.export.to_store import file_of
from hdmf_zarr.facade.nodes import NodeIO
from hdmf_zarr.formats.opening import open_for_reading
from hdmf_zarr.formats.zarr3.array_metadata import REFERENCE_DTYPE
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.schema import DEFAULT_SPEC_GROUP
from hdmf_zarr.places.access import Access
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

_CATALOG = argument("namespace_catalog", (NamespaceCatalog, TypeMap), "where to load the namespaces")
_NAMESPACES = argument("namespaces", list, "the namespaces to load; by default all", None)


class ZarrIO(NodeIO):
    """Reads and writes hdmf containers in a Zarr store. It opens at once; close it, or use it in a ``with`` block."""

    @docval(*arguments.OPENING, *arguments.OPENING_EXTRAS)
    def __init__(self, **kwargs: Any) -> None:
        ignored = take_without_effect(kwargs)
        self.synchronizer, self.object_codec_class = ignored["synchronizer"], ignored["object_codec_class"]
        super().__init__(**kwargs)

    # nwbinspector and neuroconv read these private names.
    __file = NodeIO._file
    __mode = NodeIO.mode

    @staticmethod
    def can_read(path: Any) -> bool:
        """Whether ``path`` is a Zarr store, NWB or not, or a chunk index. It never raises."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                place = place_for(path)
                try:
                    open_for_reading(place, "r", Access())
                except InvalidStoreError:
                    root = open_single_array(place, paths.ROOT).documents[paths.ROOT]
                    return bool(root["node_type"] == "array")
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
            session = file.session
        else:
            access = arguments.access_from(kwargs)
            place = place_for(path if file is None else file.store, access.storage_options)
            session = open_for_reading(place, "r", access)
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
            self._stored_builders.accept_data()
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
            serve_hdf5_exports(self, partial(file_of, access=self._access))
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
    )
    def write(self, **kwargs: Any) -> None:
        """Write a container, or what has changed in it. All of it is saved, or none."""
        with self._writing():
            if self._edits is not None:
                self._edits.prepare_rebuild()
            super().write(**kwargs)
            if self.herd_path is not None:
                flatten_archive(self.herd_path)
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
                streaming=arguments.streaming_from(kwargs),
                **{name: kwargs[name] for name in ("link_data", "export_source", "cache_spec")},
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
        if unknown := kwargs["write_args"].keys() - {item["name"] for item in get_docval(self.write_builder)[1:]}:
            raise TypeError(f"unrecognized write_args: {', '.join(sorted(unknown))}")
        with self._writing() as session:
            file, root = file_of(source, self._access)
            if file is not None and file.location == session.location:
                raise UnsupportedOperation(f"Cannot export {file.location} onto itself. Export it to another place.")
            export = Export(source, file, root, session.location, options["link_data"])
            streaming = arguments.streaming_from(options)
            self._writer.add_export(export, kwargs["container"], streaming, cache_spec=options["cache_spec"])
            session.commit(consolidate=options["consolidate_metadata"])

    def _open_other(self, store: Any) -> "ZarrIO":
        return ZarrIO(store, "r+", self.manager)

    def _track(self, container: Container) -> None:
        self._container, self._edits = container, EditTracker(self.manager, self.abspath)
        self._edits.remember()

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
