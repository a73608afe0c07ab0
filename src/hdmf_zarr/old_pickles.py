"""What the names in earlier releases' pickles stand for now. Their state is turned into snapshots and places."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from hdmf_zarr.arrays.attributes import NodeAttributes
from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.arrays.lazy_group import HDMFZarrGroup
from hdmf_zarr.arrays.store import SnapshotStore
from hdmf_zarr.builders.dataio import ZarrDataIO
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.snapshot import StoreSnapshot
from hdmf_zarr.indexing.index_store import IndexStore
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import File, LocalFile
from hdmf_zarr.places.folder import FileVersion, Folder
from hdmf_zarr.places.fsspec_files import FsspecFile
from hdmf_zarr.places.opening import open_file
from hdmf_zarr.places.remote.file import RemoteFile
from hdmf_zarr.places.remote.objects import ObjectInfo
from hdmf_zarr.places.remote.options import Connection
from hdmf_zarr.places.remote.place import RemotePlace
from hdmf_zarr.places.remote.service import Service
from hdmf_zarr.places.urls import Url
from hdmf_zarr.places.zarr_store import ZarrStorePlace
from hdmf_zarr.places.zip import ZipPlace
from hdmf_zarr.query.clocks import RegularClock, StampedClock
from hdmf_zarr.runtime.forks import PerProcess
from hdmf_zarr.utils import ZarrReference


class _State(SimpleNamespace):
    """The attributes of an object whose class is gone, for the function that gets it as an argument."""


def _snapshot_of(excerpt: tuple[Any, Any, int | None]) -> Snapshot:
    base, catalog, folder = excerpt
    if isinstance(base, Snapshot):  # of another format
        return base
    journal = catalog.storage if isinstance(catalog.storage, _State) else None
    revision = {"documents": catalog.documents, "versions": catalog.versions, "folder": folder}
    return StoreSnapshot.at(base, revision | {"journal": journal and (journal.written, journal.deleted)})


def _reopened(reopen: Callable[[], Snapshot]) -> SimpleNamespace:
    return SimpleNamespace(base=reopen())


def _zip_place(location: str, opener: partial[Any], file: File | None) -> ZipPlace:
    return ZipPlace(location, open_file, opener.args[1], file)


class _NodeAttributes(NodeAttributes):
    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__init__(state["_session"].base, state["_path"], state["tuples"])


class _ZarrStorePlace(ZarrStorePlace):
    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__init__(state["store"], state["location"])


NAMES = {
    "arrays.dataio.ZarrDataIO": ZarrDataIO,
    "arrays.group._group_in": lambda store, path: HDMFZarrGroup(store.snapshot, path),
    "arrays.lazy.HDMFZarrArray": HDMFZarrArray,
    "arrays.node_attributes.NodeAttributes": _NodeAttributes,
    "arrays.store_view._from_excerpt": lambda excerpt: SnapshotStore(_snapshot_of(excerpt)),
    "arrays.stored._from_excerpt": lambda excerpt, path: HDMFZarrArray.at(_snapshot_of(excerpt), path),
    "facade.reference.ZarrReference": ZarrReference,
    "indexing.store._of_session": lambda session: IndexStore.of(session.base),
    "read.formats.open_source": open_snapshot,
    "read.node_array._array_of": lambda session, path: HDMFZarrArray.at(session.base, path),
    "read.tree_session._reopened": _reopened,
    "samples.clocks.RegularClock": RegularClock,
    "samples.clocks.StampedClock": StampedClock,
    "samples.handles.PerProcess": PerProcess,
    "storage.access.Access": Access,
    "storage.base.Prefixed": _State,
    "storage.byte_ranges.LocalFile": LocalFile,
    "storage.catalog.Catalog": _State,
    "storage.files.open_file": open_file,
    "storage.fsspec_files.FsspecFile": FsspecFile,
    "storage.journal.Overlay": _State,
    "storage.local.FileVersion": FileVersion,
    "storage.local.LocalStorage": Folder,
    "storage.remote.RemoteStorage": RemotePlace,
    "storage.remote_file.RemoteFile": RemoteFile,
    "storage.service.Service": Service,
    "storage.service_options.Connection": Connection,
    "storage.transport.Entry": ObjectInfo,
    "storage.urls.Url": Url,
    "storage.zarr_store.ZarrStoreStorage": _ZarrStorePlace,
    "storage.zipped.ZipStorage": _zip_place,
}
