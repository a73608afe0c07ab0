"""Values and chunks that are read through HDF5 itself."""

from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.errors import SourceError
from hdmf_zarr.formats.hdf5.external_data import OutsideFiles
from hdmf_zarr.formats.hdf5.file import Hdf5File, address_form, element_and_axes
from hdmf_zarr.model import grid
from hdmf_zarr.model.dtypes import Kind, fields_of, kind_of
from hdmf_zarr.model.grid import Region, Shape
from hdmf_zarr.model.nodes import ArraySource, Buffer
from hdmf_zarr.model.references import NULL, distinct_references
from hdmf_zarr.places.file import File
from hdmf_zarr.workarounds.h5py import HDF5_LOCK

HDF5_ERRORS = (OSError, RuntimeError, KeyError, TypeError, ValueError)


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
        try:
            with HDF5_LOCK:
                return self._open_and_read(region)
        except HDF5_ERRORS as error:
            raise SourceError(f"cannot read {self.path} in {self.location}: {error}") from error

    def _open_and_read(self, region: Region) -> tuple[np.ndarray, np.dtype]:
        access = self.outside.access_properties() if self.outside else None
        dataset_id = h5py.h5d.open(self.file.handle.id, self.path.encode(), access)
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
