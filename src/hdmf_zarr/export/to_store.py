"""What an export needs to know about the IO that it reads."""

import h5py
from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.hdf5 import HDF5IO
from hdmf.backends.io import HDMFIO
from hdmf.build import GroupBuilder

from hdmf_zarr.arrays.zarr_view import TreeSession
from hdmf_zarr.facade.lifecycle import StoreIO
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.formats.hdf5.snapshot import read_tree
from hdmf_zarr.formats.snapshot import Format, Source
from hdmf_zarr.formats.zarr3.snapshot import session_tree
from hdmf_zarr.places.access import Access
from hdmf_zarr.workarounds import hdmf as workarounds


def file_of(io: HDMFIO, access: Access) -> tuple[Source | None, GroupBuilder | None]:
    """The nodes of an export's source, where they can be read directly, and its root builder if it has read one."""
    if isinstance(io, StoreIO):
        session = io._opened("export from")
        if isinstance(session, TreeSession):
            session.source.check_whole()
        return Source(session.location, Format.STORE, session_tree(session), io._access), io._root
    if isinstance(io, HDF5IO):
        if not (handle := workarounds.h5py_file(io)):
            raise UnsupportedOperation(f"Cannot export from {io.source}, because it is closed.")
        if isinstance(handle.id, h5py.h5f.FileID):
            file = Hdf5File(handle)
            return Source(file.location, Format.HDF5, read_tree(file), access), workarounds.cached_root(io)
    return None, None
