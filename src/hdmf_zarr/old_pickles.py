"""What the names in earlier releases' pickles stand for now."""

from hdmf_zarr.arrays import store
from hdmf_zarr.arrays.attributes import NodeAttributes
from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.arrays.lazy_group import _group_in
from hdmf_zarr.arrays.zarr_view import _reopened
from hdmf_zarr.builders.dataio import ZarrDataIO
from hdmf_zarr.chunks.source import _array_of
from hdmf_zarr.formats.opening import open_source
from hdmf_zarr.formats.zarr3 import array
from hdmf_zarr.formats.zarr3.catalog import Catalog
from hdmf_zarr.formats.zarr3.journal import JournalView
from hdmf_zarr.indexing.index_store import _of_session
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import LocalFile
from hdmf_zarr.places.folder import FileVersion, Folder
from hdmf_zarr.places.fsspec_files import FsspecFile
from hdmf_zarr.places.opening import open_file
from hdmf_zarr.places.place import Prefixed
from hdmf_zarr.places.remote.file import RemoteFile
from hdmf_zarr.places.remote.options import Connection
from hdmf_zarr.places.remote.place import RemotePlace
from hdmf_zarr.places.remote.service import Service
from hdmf_zarr.places.remote.transport import Entry
from hdmf_zarr.places.urls import Url
from hdmf_zarr.places.zarr_store import ZarrStorePlace
from hdmf_zarr.places.zip import ZipPlace
from hdmf_zarr.query.clocks import RegularClock, StampedClock
from hdmf_zarr.runtime.forks import PerProcess
from hdmf_zarr.utils import ZarrReference

NAMES = {
    "arrays.store_view._from_excerpt": store._from_excerpt,
    "arrays.stored._from_excerpt": array._from_excerpt,
    "arrays.dataio.ZarrDataIO": ZarrDataIO,
    "arrays.group._group_in": _group_in,
    "arrays.lazy.HDMFZarrArray": HDMFZarrArray,
    "arrays.node_attributes.NodeAttributes": NodeAttributes,
    "facade.reference.ZarrReference": ZarrReference,
    "indexing.store._of_session": _of_session,
    "read.formats.open_source": open_source,
    "read.node_array._array_of": _array_of,
    "read.tree_session._reopened": _reopened,
    "samples.clocks.RegularClock": RegularClock,
    "samples.clocks.StampedClock": StampedClock,
    "samples.handles.PerProcess": PerProcess,
    "storage.access.Access": Access,
    "storage.base.Prefixed": Prefixed,
    "storage.byte_ranges.LocalFile": LocalFile,
    "storage.catalog.Catalog": Catalog,
    "storage.files.open_file": open_file,
    "storage.fsspec_files.FsspecFile": FsspecFile,
    "storage.journal.Overlay": JournalView,
    "storage.local.FileVersion": FileVersion,
    "storage.local.LocalStorage": Folder,
    "storage.remote.RemoteStorage": RemotePlace,
    "storage.remote_file.RemoteFile": RemoteFile,
    "storage.service.Service": Service,
    "storage.service_options.Connection": Connection,
    "storage.transport.Entry": Entry,
    "storage.urls.Url": Url,
    "storage.zarr_store.ZarrStoreStorage": ZarrStorePlace,
    "storage.zipped.ZipStorage": ZipPlace,
}
