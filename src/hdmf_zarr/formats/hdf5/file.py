"""An open HDF5 file, with what reading it in bulk needs: its bytes, the path at each address, and its elements."""

import functools
import io
import os
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.errors import (
    HdmfZarrError,
    NotFoundError,
    SourceError,
    StorageError,
    StoreChangedError,
    UnsupportedDataError,
)
from hdmf_zarr.formats.hdf5.calls import address_of, reading
from hdmf_zarr.formats.hdf5.directory import Directory
from hdmf_zarr.formats.hdf5.scout.errands import Scout
from hdmf_zarr.formats.table import HDF5_SIGNATURE
from hdmf_zarr.model import paths
from hdmf_zarr.model.dtypes import REGION, Kind, fields_of, kind_of, logical_dtype, tags
from hdmf_zarr.model.grid import Region
from hdmf_zarr.model.references import NULL, Reference
from hdmf_zarr.model.text import object_array, text_array
from hdmf_zarr.places.block_cache import BlockCache, BlockReader
from hdmf_zarr.places.file import File, LocalFile, read_ranges
from hdmf_zarr.places.locations import canonical
from hdmf_zarr.places.opening import open_file
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.workarounds.h5py import HDF5_LOCK

_CHUNK_CACHE_BYTES = 32 << 20


def is_hdf5(file: File, *, after_user_block: bool = True) -> bool:
    """Whether the signature is at the start, or after a user block."""
    if file.size >= 8 and bytes(file.read(0, 8)) == HDF5_SIGNATURE:
        return True
    if not after_user_block:
        return False
    offsets = np.array([512 << power for power in range(40) if (512 << power) + 8 <= file.size], np.int64)
    return any(
        bytes(data) == HDF5_SIGNATURE
        for data in read_ranges(file.read, offsets, np.full(len(offsets), 8), gap=0, jobs=file.concurrency)
    )


def wants_swmr(error: OSError) -> bool:
    """Whether HDF5 may have refused a file only because a writer in SWMR mode has it open, or died with it open."""
    return "already open for write" in str(error) or "SWMR read access flag" in str(error)


def _open_handle(source: Any, *, swmr: bool = False) -> h5py.File:
    """Not as a SWMR reader from the start, because HDF5 then overlooks that a file is truncated."""
    try:
        return h5py.File(source, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES, swmr=swmr)
    except OSError as error:
        if swmr or not wants_swmr(error):
            raise
    return _open_handle(source, swmr=True)


class _Handle:
    """HDF5's handle of a file. Once it is closed, the next use opens it again, if it is still the same file."""

    def __init__(self, opened: h5py.File, location: str, raw: File | None, reader: BlockReader | None) -> None:
        self._opened: h5py.File | None = opened
        self._location, self._raw, self._reader = location, raw, reader

    def get(self) -> h5py.File:
        if (opened := self._opened) is None:
            with HDF5_LOCK:
                opened = self._opened = self._opened or self._open_again()
        return opened

    def root(self) -> Any:
        return h5py.h5g.open(self.get().id, b"/")

    def _open_again(self) -> h5py.File:
        if self._raw is None:
            raise SourceError(f"cannot read {self._location}: it has been closed")
        if self._reader is None:
            self._raw.read(0, 1)  # which refuses a file that has changed
        with reading(paths.ROOT, self._location):
            return _open_handle(self._reader or self._location)

    def close(self) -> None:
        with HDF5_LOCK:
            opened, self._opened = self._opened, None
            if opened is not None:
                opened.close()
        if self._raw is not None:
            self._raw.close()


class Hdf5File:
    def __init__(
        self,
        handle: h5py.File,
        location: str | None = None,
        raw: File | None = None,
        reader: BlockReader | None = None,
        scout: Scout | None = None,
    ) -> None:
        self.location = location or canonical(handle.filename)
        if handle.mode != "r":
            handle.flush()
        #: The file's bytes, where they can be read without HDF5 and its global lock.
        self.raw = raw or _same_file_on_disk(handle, self.location)
        #: What HDF5 reads a remote file through, and what fetches ahead of that.
        self.reader, self.scout = reader, scout or Scout()
        self._handle = _Handle(handle, self.location, self.raw, reader)
        self.open_root, self.close = self._handle.root, self._handle.close
        self.directory = Directory(self.open_root, self.location, self.scout)

    @property
    def handle(self) -> h5py.File:
        return self._handle.get()

    @property
    def is_swmr(self) -> bool:
        return bool(self.handle.swmr_mode)

    def foresee(self, path: str, region: Region) -> None:
        """Fetch together what HDF5 needs to read a region of a remote dataset. Call it before taking the lock."""
        if self.is_remote and (found := self.directory.find(path)):
            self.scout.values(found.address, region)

    @property
    def is_remote(self) -> bool:
        """Then HDF5 must not be left to open any other file that this one names."""
        return is_url(self.location)

    @classmethod
    def open(cls, location: str, storage_options: dict[str, Any] | None = None) -> "Hdf5File":
        file = open_file(location, storage_options)
        if file is None and (is_url(location) or not os.path.exists(location)):
            raise NotFoundError(f"{canonical(location)} does not exist")
        if file is None:
            raise SourceError(f"cannot read {location}: it is not an HDF5 file")
        return cls.of(file)

    @classmethod
    def of(cls, file: File) -> "Hdf5File":
        """HDF5 reads a remote file's metadata through a cache of blocks."""
        location, cache, reader, scout = file.location, None, None, None
        if is_url(location):
            cache = file if isinstance(file, BlockCache) else BlockCache(file)
            reader, scout = BlockReader(cache), Scout(cache)
            scout.root()
        try:
            handle = _open_handle(reader or location)
        except HdmfZarrError:
            raise
        except OSError as error:
            cause = str(error).partition("(")[2].rpartition(")")[0] or str(error)
            cause = "it is not an HDF5 file" if "signature not found" in cause else cause
            raise SourceError(f"cannot read {location}: {cause}") from error
        return cls(handle, location, cache, reader, scout)

    def __reduce__(self) -> Any:
        return (Hdf5File.open, (self.location,)) if self.raw is None else (Hdf5File.of, (self.raw,))

    def path_at(self, address: int, holder: str) -> str:
        if address in (0, 2**64 - 1):
            return NULL
        if (path := self.directory.path_at(address, holder or paths.ROOT)) is None:
            raise UnsupportedDataError(
                f"{holder} in {self.location} has a reference to an object that no longer exists"
            )
        return path

    def element_for(self, reference: h5py.Reference, holder: str) -> str:
        if not reference:
            return NULL
        try:
            target = h5py.h5r.dereference(reference, self.handle.id)
            path = self.path_at(address_of(target), holder)
        except (StorageError, StoreChangedError):
            raise
        except (KeyError, ValueError, OSError, RuntimeError):
            return self.path_at(-1, holder)
        if not isinstance(reference, h5py.RegionReference):
            return path
        return Reference(path, region=_describe_region(h5py.h5r.get_region(reference, self.handle.id))).to_element()

    def to_logical(self, values: np.ndarray, dtype: np.dtype, holder: str) -> np.ndarray:
        """Values as h5py reads them, or with addresses in place of references, as values of ``dtype``."""
        kind = kind_of(dtype)
        if not dtype.hasobject and (dtype.names is None or values.dtype == dtype):
            return values.astype(dtype.base, copy=False)
        if kind is Kind.TEXT:
            return text_array(values)
        if kind is Kind.SUBARRAY:
            return self.to_logical(values, dtype.base, holder)
        if kind is Kind.COMPOUND:
            rows = np.empty(values.shape, dtype)
            for name, field in fields_of(dtype):
                rows[name] = self.to_logical(values[name], field, holder)
            return rows
        if kind is Kind.RAGGED:
            element = tags(dtype)["vlen"]
            return object_array(
                [self.to_logical(ragged_row(row, element), element, holder) for row in values.flat], values.shape
            )
        if values.dtype.kind == "O":
            return object_array([self.element_for(item, holder) for item in values.flat], values.shape)
        addresses, rows = np.unique(values, return_inverse=True)
        targets = object_array([self.path_at(address, holder) for address in addresses.tolist()], (-1,))
        return targets[rows.ravel()].reshape(values.shape)


def _describe_region(space: Any) -> dict[str, Any]:
    kind = space.get_select_type()
    if kind == h5py.h5s.SEL_HYPERSLABS:
        return {"blocks": space.get_select_hyper_blocklist().tolist()}
    if kind == h5py.h5s.SEL_POINTS:
        return {"points": space.get_select_elem_pointlist().tolist()}
    return {"all": True} if kind == h5py.h5s.SEL_ALL else {"blocks": []}


def _same_file_on_disk(handle: h5py.File, location: str) -> LocalFile | None:
    if handle.driver != "sec2":
        return None
    try:
        file = LocalFile(location)
        return file if os.path.samestat(file.status, os.fstat(handle.id.get_vfd_handle())) else None
    except OSError:
        return None


def address_form(dtype: np.dtype) -> tuple[np.dtype, Any]:
    """A NumPy type and an HDF5 memory type that read object references as the integers that they are."""
    if dtype.names is None:
        is_reference = kind_of(logical := logical_dtype(dtype)) is Kind.REFERENCE and logical is not REGION
        return (np.dtype(np.uint64), h5py.h5t.STD_REF_OBJ) if is_reference else (dtype, h5py.h5t.py_create(dtype))
    forms = {name: address_form(field) for name, field in fields_of(dtype)}
    packed = np.dtype([(name, field) for name, (field, _) in forms.items()])
    memory_type = h5py.h5t.create(h5py.h5t.COMPOUND, packed.itemsize)
    for name, (_, field_type) in forms.items():
        memory_type.insert(name.encode(), packed.fields[name][1], field_type)  # type: ignore[index]
    return packed, memory_type


def element_and_axes(native: np.dtype) -> tuple[np.dtype, tuple[int, ...]]:
    """The element type within h5py's dtype, and the axes that an array type adds. Array types can nest."""
    axes: tuple[int, ...] = ()
    while native.subdtype is not None:
        native, axes = native.base, axes + native.shape
    if native.names is None:
        return logical_dtype(native), axes
    return np.dtype([(name, *element_and_axes(field)) for name, field in fields_of(native)]), axes


def ragged_row(row: Any, element: np.dtype) -> np.ndarray:
    """One row of a ragged type as h5py reads it, with the byte order that its bytes really have."""
    values = np.asarray(row)
    is_suspect = element.kind in "iufc" and not element.isnative and values.dtype.isnative
    return values.view(element) if is_suspect and _mislabels_byte_order() else values


@functools.cache
def _mislabels_byte_order() -> bool:
    """Whether h5py hands over a ragged row's bytes as they are in the file, but calls them native."""
    foreign = np.dtype(np.int16).newbyteorder()
    with h5py.File(io.BytesIO(), "w") as scratch:
        dataset = scratch.create_dataset("trial", (1,), h5py.vlen_dtype(foreign))
        dataset[0] = np.array([1, 2], foreign)
        return bool(dataset[0][0] != 1)
