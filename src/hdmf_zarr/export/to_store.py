"""Writing an export into a store."""

import h5py
from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.hdf5 import HDF5IO
from hdmf.backends.io import HDMFIO
from hdmf.build import GroupBuilder
from hdmf.container import AbstractContainer

from hdmf_zarr.builders.iterators import Streaming
from hdmf_zarr.builders.specs import namespaces_to_cache, outdated_schemas
from hdmf_zarr.builders.writer import StoreWriter
from hdmf_zarr.export.routes import Export
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.formats.hdf5.snapshot import Hdf5Snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.nodes import root_of
from hdmf_zarr.model.schema import cached_namespaces, schema_group
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.workarounds import hdmf as workarounds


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
    export: Export, container: AbstractContainer | None, writer: StoreWriter, streaming: Streaming, *, cache_spec: bool
) -> None:
    changes, is_rebuilt = export.changes(container)
    manager = export.io.manager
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
