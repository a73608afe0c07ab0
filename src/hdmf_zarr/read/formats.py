"""Opening a place for reading, whatever its format."""

from functools import partial

from hdmf_zarr.errors import InvalidStoreError, NotFoundError
from hdmf_zarr.hdf5.file import Hdf5File, is_hdf5
from hdmf_zarr.hdf5.tree import read_tree
from hdmf_zarr.read.source import Format, Source
from hdmf_zarr.read.tree import session_tree
from hdmf_zarr.read.tree_session import TreeSession
from hdmf_zarr.storage.access import Access
from hdmf_zarr.storage.base import Storage
from hdmf_zarr.storage.catalog import Occupant, occupant
from hdmf_zarr.storage.files import open_file
from hdmf_zarr.storage.locations import Place, open_storage
from hdmf_zarr.storage.opening import open_session
from hdmf_zarr.storage.session import Session


def open_source(place: Place, access: Access) -> Source:
    found = _open(open_storage(place, access.storage_options), "r", access)
    return found if isinstance(found, Source) else Source(found.location, Format.STORE, session_tree(found), access)


def open_for_reading(place: Place, mode: str, access: Access, *, accept_hdf5: bool = False) -> Session:
    storage = open_storage(place, access.storage_options)
    found = _open(storage, mode, access, accept_hdf5=accept_hdf5)
    return found if isinstance(found, Session) else TreeSession(found, partial(open_source, storage, access))


def _open(storage: Storage, mode: str, access: Access, *, accept_hdf5: bool = True) -> Session | Source:
    location = storage.location
    # Trying the usual case first saves a remote store a round trip.
    try:
        return open_session(storage, mode)
    except (InvalidStoreError, NotFoundError) as error:
        failure = error
    if occupant(storage) is Occupant.LEGACY_STORE:
        from hdmf_zarr.legacy.tree import read_legacy_tree

        tree, skipped = read_legacy_tree(storage)
        return Source(location, Format.LEGACY_STORE, tree, access, skipped=skipped)
    if (file := open_file(location, access.storage_options)) is None:
        raise failure
    if not is_hdf5(file):
        from hdmf_zarr.virtual.opening import open_index

        if index := open_index(file, access):
            return Source(location, Format.LINDI if index.is_lindi else Format.INDEX, index.tree, access, index.close)
        raise InvalidStoreError(f"cannot read {location}: it is not an HDF5 file, a chunk index or a Zarr store")
    if not accept_hdf5:
        raise InvalidStoreError(f"{location} is an HDF5 file, not a Zarr store; convert it or index it first")
    return _hdf5_source(location, access)


def _hdf5_source(location: str, access: Access) -> Source:
    file = Hdf5File.open(location, access.storage_options)
    try:
        return Source(location, Format.HDF5, read_tree(file), access, file.handle.close, file)
    except BaseException:
        file.handle.close()
        raise
