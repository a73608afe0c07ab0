"""An HDF5 dataset as an array node, with the quickest source that reads it right: its bytes, or HDF5 itself."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.chunks.file_sources import ChunkManifest, ContiguousSource, ManifestSource
from hdmf_zarr.codecs.chain import serializer_for
from hdmf_zarr.codecs.equivalents import core_compressors
from hdmf_zarr.errors import SourceError, UnsupportedDataError
from hdmf_zarr.formats.hdf5.calls import HDF5_ERRORS, raw_name, reading
from hdmf_zarr.formats.hdf5.chunks import counts_user_block, has_chunk_iter, list_chunks
from hdmf_zarr.formats.hdf5.external_data import OutsideFiles, external_files, virtual_files
from hdmf_zarr.formats.hdf5.file import Hdf5File, address_form, element_and_axes
from hdmf_zarr.formats.hdf5.filters import (
    Filter,
    as_codec,
    as_codecs,
    filters_of,
    is_available,
    missing_filter,
    skips_edge_chunks,
)
from hdmf_zarr.model import grid
from hdmf_zarr.model.dtypes import Kind, fields_of, holds, kind_of, logical_dtype, null_of
from hdmf_zarr.model.elements import blank, stored_dtype
from hdmf_zarr.model.grid import Region, Shape
from hdmf_zarr.model.nodes import ArrayNode, ArraySource, Buffer, Codec, Layout, MemorySource, Storage
from hdmf_zarr.model.references import NULL, distinct_references
from hdmf_zarr.model.text import as_text
from hdmf_zarr.places.file import File
from hdmf_zarr.workarounds.h5py import HDF5_LOCK


class H5pySource(ArraySource):
    """Values read through HDF5 itself, which decodes anything but works on one thread at a time."""

    def __init__(
        self,
        file: Hdf5File,
        path: str,
        occupied: tuple[Shape, np.ndarray] | None = None,
        outside: OutsideFiles | None = None,
    ) -> None:
        self.file, self.path, self._occupied = file, path, occupied
        self.location = file.location
        #: The other files that hold the values of a virtual or an external dataset.
        self.outside = outside

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        return self._occupied

    def narrowed(self, region: Region) -> ArraySource:
        return H5pySource(self.file, self.path, outside=self.outside)

    def read(self, region: Region) -> np.ndarray:
        values, dtype = self._read_addresses(region)
        return self.file.to_logical(values, dtype, self.path)

    def references(self, region: Region, dtype: np.dtype) -> Iterable[str]:
        values, _ = self._read_addresses(region)
        if values.dtype.hasobject:
            return distinct_references(self.file.to_logical(values, dtype, self.path), dtype)
        addresses = {address for column in _address_columns(values, dtype) for address in np.unique(column).tolist()}
        return {self.file.path_at(address, self.path) for address in addresses} - {NULL}

    def _read_addresses(self, region: Region) -> tuple[np.ndarray, np.dtype]:
        self.file.foresee(self.path, region)
        with reading(self.path, self.file.location), HDF5_LOCK:
            return self._open_and_read(region)

    def _open_and_read(self, region: Region) -> tuple[np.ndarray, np.dtype]:
        access = self.outside.access_properties() if self.outside else None
        dataset_id = h5py.h5d.open(self.file.handle.id, raw_name(self.path), access)
        return read_region(dataset_id, region), element_and_axes(dataset_id.dtype)[0]


def _address_columns(values: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    if kind_of(dtype) is Kind.REFERENCE:
        return [values]
    return [column for name, field in fields_of(dtype) for column in _address_columns(values[name], field)]


def read_region(dataset_id: Any, region: Region) -> np.ndarray:
    rank = dataset_id.rank
    shape = grid.region_shape(region[:rank])
    dtype, memory_type = address_form(dataset_id.dtype)
    values = np.zeros(shape, dtype)
    if values.size:
        space = dataset_id.get_space()
        if rank:
            space.select_hyperslab(tuple(axis.start for axis in region[:rank]), shape)
        dataset_id.read(h5py.h5s.create_simple(shape), space, values, mtype=memory_type)
    # An array type adds its own axes after the dataset's.
    inner: Any = (..., *region[rank:])
    return values[inner]


class DirectChunks(File):
    """Chunks through ``read_direct_chunk``, for a file whose bytes only HDF5 can reach.

    A chunk's "offset" is its number in the grid, so no two chunks may be asked for as one range.
    """

    def __init__(self, file: Hdf5File, path: str, shape: Shape, chunks: Shape) -> None:
        self.location, self._file, self._path = file.location, file, path
        self._grid, self._chunks = grid.grid_shape(shape, chunks), chunks

    def read(self, offset: int, size: int) -> Buffer:
        return self.read_ranges(np.array([offset]), np.array([size]))[0]

    def read_ranges(self, offsets: np.ndarray, sizes: np.ndarray) -> list[Buffer]:
        try:
            dataset_id = h5py.h5d.open(self._file.handle.id, self._path.encode())
            corners = (grid.unflatten(offsets, self._grid) * self._chunks).tolist()
            with HDF5_LOCK:
                return [dataset_id.read_direct_chunk(tuple(corner))[1] for corner in corners]
        except HDF5_ERRORS as error:
            raise SourceError(f"cannot read {self._path} in {self.location}: {error}") from error


def array_node(
    file: Hdf5File,
    dataset_id: Any,
    path: str,
    *,
    max_listed_chunks: int | None = None,
    some_chunks: ChunkManifest | None = None,
) -> ArrayNode:
    """A node without attributes. A dataset of more than ``max_listed_chunks`` is left to HDF5 to read.

    Given ``some_chunks``, none are listed, and the node is right for just the chunks that were looked for.
    """
    space, file_type = dataset_id.get_space(), dataset_id.get_type()
    own_shape, native = space.shape, file_type.dtype
    dtype, axes = element_and_axes(native)
    if space.get_simple_extent_type() == h5py.h5s.NULL:
        if axes:
            raise UnsupportedDataError(f"cannot store {path} of {file.location}: it has an array type, but no shape")
        return ArrayNode((0,), null_of(dtype), MemorySource(blank(0, dtype)))
    node = ArrayNode(own_shape + axes, dtype, H5pySource(file, path))
    properties = dataset_id.get_create_plist()
    storage = properties.get_layout()
    # Its bytes are what NumPy would hold: no padding bits, odd precision or foreign float.
    has_fill = (
        properties.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
        and properties.get_fill_time() != h5py.h5d.FILL_TIME_NEVER
    )
    is_number = kind_of(native) is Kind.NUMBER
    is_plain = (is_number or (_is_row_of_numbers(native) and not has_fill)) and file_type == h5py.h5t.py_create(
        native, logical=True
    )
    if has_fill and not axes:
        node.layout = Layout(fill=_fill_value(file, dataset_id, dtype, path))
    if storage == h5py.h5d.CHUNKED:
        limits = space.get_simple_extent_dims(True)
        node.maxshape = tuple(None if limit == h5py.h5s.UNLIMITED else limit for limit in limits) + axes
        node.layout = replace(node.layout, chunks=properties.get_chunk() + axes)
        is_listed = (
            max_listed_chunks is None
            or math.prod(grid.grid_shape(node.shape, node.layout.chunks or ())) <= max_listed_chunks
        )
        filters = filters_of(properties)
        _describe_chunked(file, dataset_id, path, node, filters, some_chunks, is_plain=is_plain, is_listed=is_listed)
    elif storage == h5py.h5d.VIRTUAL:
        node.source = H5pySource(file, path, outside=virtual_files(file, dataset_id, path))
    elif properties.get_external_count():
        outside = external_files(file, properties, path, math.prod(own_shape) * file_type.get_size())
        node.source = H5pySource(file, path, outside=outside)
    elif storage == h5py.h5d.CONTIGUOUS and is_plain:
        if dataset_id.get_storage_size() == 0:
            node.source = (
                H5pySource(file, path, (node.shape, np.zeros((0, len(own_shape)), np.int64)))
                if own_shape
                else node.source
            )
        elif file.raw is not None:
            node.source = ContiguousSource(file.raw, dataset_id.get_offset(), node.shape, dtype, path)
    if not node.shape and isinstance(node.source, H5pySource) and not node.source.outside:
        node.source = MemorySource(file.to_logical(read_region(dataset_id, ()), dtype, path))
    return node


def storage_of(file: Hdf5File, path: str) -> Storage:
    """Text and ragged rows lie in heaps that datasets share, and a virtual dataset's values in other files."""
    if file.is_remote:
        file.scout.index(file.directory[path].address)
    with reading(path, file.location), HDF5_LOCK:
        dataset_id = h5py.h5d.open(file.handle.id, raw_name(path))
        properties, (dtype, axes) = dataset_id.get_create_plist(), element_and_axes(dataset_id.dtype)
        layout = properties.get_layout()
        codecs = [
            as_codec(item, dtype) or {"name": item.name.partition(";")[0] or f"filter {item.code}"}
            for item in filters_of(properties)
        ]
        return Storage(
            None if dtype.hasobject or layout == h5py.h5d.VIRTUAL else dataset_id.get_storage_size(),
            properties.get_chunk() + axes if layout == h5py.h5d.CHUNKED else None,
            None,
            codecs,
        )


def _fill_value(file: Hdf5File, dataset_id: Any, dtype: np.dtype, path: str) -> Any:
    """``None`` where h5py cannot read it: for references, ragged rows, and text of any length within a compound."""
    if kind_of(dtype) is Kind.TEXT:
        return as_text(h5py.Dataset(dataset_id).fillvalue or "") or None
    if dataset_id.dtype.hasobject or holds(dtype, Kind.OPAQUE):
        return None
    fill = np.zeros(1, dataset_id.dtype)
    dataset_id.get_create_plist().get_fill_value(fill)
    return file.to_logical(fill, dtype, path)[0]


def _is_row_of_numbers(dtype: np.dtype) -> bool:
    """Whether this is a compound whose bytes are those that a store would hold."""
    return bool(dtype.names) and not dtype.hasobject and stored_dtype(logical_dtype(dtype)) == dtype


def _describe_chunked(
    file: Hdf5File,
    dataset_id: Any,
    path: str,
    node: ArrayNode,
    filters: list[Filter],
    some_chunks: ChunkManifest | None,
    *,
    is_plain: bool,
    is_listed: bool,
) -> None:
    chunks = node.layout.chunks
    assert chunks is not None
    codecs = as_codecs(filters, node.dtype)
    # Compounds with text are mostly padding once stored, which the default codec handles best.
    if codecs and not (node.dtype.names and node.dtype.hasobject):
        node.layout = replace(node.layout, compressors=core_compressors(codecs, stored_dtype(node.dtype)) or None)
    manifest = None
    if is_listed and is_plain and (codecs is not None or has_chunk_iter(dataset_id)):
        manifest = list_chunks(dataset_id, path, node.shape, chunks) if some_chunks is None else some_chunks
    if manifest is not None and codecs is not None:
        node.source = _manifest_source(file, dataset_id, path, node, codecs, manifest)
        return
    for position, item in enumerate(filters):
        is_used = manifest is None or not (manifest.masks >> position & 1).all()
        if is_used and 0 not in node.shape and not is_available(item):
            raise missing_filter(item, path, file.location)
    if manifest is not None:
        node.source = H5pySource(
            file, path, (chunks, grid.unflatten(manifest.numbers, grid.grid_shape(node.shape, chunks)))
        )


def _manifest_source(
    file: Hdf5File, dataset_id: Any, path: str, node: ArrayNode, codecs: list[Codec], manifest: ChunkManifest
) -> ArraySource:
    chunks = node.layout.chunks
    assert chunks is not None
    grid_shape = grid.grid_shape(node.shape, chunks)
    if codecs:
        raw_sized = manifest.take((manifest.sizes == math.prod(chunks) * node.dtype.itemsize) & (manifest.masks == 0))
        is_suspect = ((grid.unflatten(raw_sized.numbers, grid_shape) + 1) * chunks > node.shape).any()
        if (
            is_suspect
            and all(map(is_available, filters_of(dataset_id.get_create_plist())))
            and skips_edge_chunks(dataset_id)
        ):
            return H5pySource(file, path, (chunks, grid.unflatten(manifest.numbers, grid_shape)))
    raw, offsets = file.raw, manifest.offsets
    if raw is None:
        raw, offsets = DirectChunks(file, path, node.shape, chunks), manifest.numbers
    elif file.handle.userblock_size and not counts_user_block():
        offsets = offsets + file.handle.userblock_size
    fill = 0 if node.layout.fill is None else node.layout.fill
    chain = [serializer_for(node.dtype), *codecs]
    return ManifestSource(raw, path, node.shape, node.dtype, chunks, chain, fill, replace(manifest, offsets=offsets))
