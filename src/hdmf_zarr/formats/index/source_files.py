"""The files that an index points into, and the arrays in them that it leaves to HDF5 to read."""

import os
import threading
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.errors import HdmfZarrError, NotFoundError, SourceError, StoreChangedError
from hdmf_zarr.formats.hdf5.datasets import HDF5_ERRORS, array_node, storage_of
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.formats.index.stamps import Stamp
from hdmf_zarr.model.dtypes import type_name
from hdmf_zarr.model.grid import Region, Shape
from hdmf_zarr.model.nodes import ArraySource, Buffer, Storage
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import File
from hdmf_zarr.places.locations import without_credentials
from hdmf_zarr.places.opening import open_file
from hdmf_zarr.places.urls import is_url


class SourceFile(File):
    """A file that is watched for changes while it is read, and opened with HDF5 only if that is needed."""

    def __init__(self, file: File) -> None:
        self.raw = file
        self.location, self.size, self.etag, self.stamp = file.location, file.size, file.etag, file.stamp
        self.gap, self.concurrency, self.cached = file.gap, file.concurrency, file.cached
        self._hdf5: Hdf5File | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> Any:
        return SourceFile, (self.raw,)

    def read(self, offset: int, size: int) -> Buffer:
        try:
            return self.raw.read(offset, size)
        finally:
            self.check_unchanged()

    def read_ranges(self, offsets: np.ndarray, sizes: np.ndarray) -> list[Buffer]:
        try:
            return self.raw.read_ranges(offsets, sizes)
        finally:
            self.check_unchanged()

    def check_unchanged(self) -> None:
        """A remote file sees to this itself, with each reply."""
        if (then := self.raw.status) is None:
            return
        try:
            now = os.stat(self.location)
        except OSError:
            raise StoreChangedError(f"{self.location} has gone since its index was opened") from None
        if (now.st_ino, now.st_size, now.st_mtime_ns) != (then.st_ino, then.st_size, then.st_mtime_ns):
            raise StoreChangedError(f"{self.location} has changed since its index was opened")

    def hdf5(self) -> Hdf5File:
        with self._lock:
            self.check_unchanged()
            if self._hdf5 is None:
                self._hdf5 = Hdf5File.of(self.raw)
            return self._hdf5

    def close(self) -> None:
        """Let go of the file, and of HDF5's lock on it. Reading takes that again."""
        self.raw.close()
        with self._lock:
            if self._hdf5 is not None:
                self._hdf5.handle.close()
            self._hdf5 = None


def open_source_file(
    candidates: list[str], index: str, access: Access, stamp: Stamp | None, *, is_main: bool
) -> SourceFile:
    """The first of these locations that has a file. For the main source, the caller's choice overrides them."""
    given = access.index_source if is_main else None
    for location in [given] if given else candidates:
        options = (access if given else access.onward(index, location)).storage_options
        if (file := open_file(location, options)) is not None:
            if stamp:
                stamp.check(file, public_url(location), index, is_vouched_for=access.index_source is not None)
            return SourceFile(file)
    advice = "; if it has moved, give its location as index_source (--index-source)" if is_main and not given else ""
    raise NotFoundError(f"{without_credentials(given or candidates[0])}, a source of {index}, does not exist{advice}")


def public_url(location: str) -> str | None:
    return without_credentials(location) if is_url(location) else None


class DeferredH5pySource(ArraySource):
    """The dataset at ``path`` in an HDF5 file, which is not opened before the first read."""

    def __init__(self, file: SourceFile, path: str, shape: Shape, dtype: np.dtype) -> None:
        self._file, self._path, self._shape, self._dtype = file, path, shape, dtype
        self.location = file.location
        self._opened: tuple[Hdf5File, ArraySource] | None = None

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_opened": None}

    def read(self, region: Region) -> np.ndarray:
        hdf5 = self._file.hdf5()
        if self._opened is None or self._opened[0] is not hdf5:
            self._opened = hdf5, self._open(hdf5, max_listed_chunks=0)
        values = self._opened[1].read(region)
        self._file.check_unchanged()
        return values.astype(self._dtype, copy=False)

    def storage(self) -> Storage:
        hdf5 = self._file.hdf5()
        self._open(hdf5, max_listed_chunks=0)  # which refuses a path that may lead to another file
        return storage_of(hdf5, self._path)

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        return self.listed().occupied()

    def listed(self) -> ArraySource:
        """The dataset as it is when its file is opened directly, with its chunks listed."""
        return self._open(self._file.hdf5(), max_listed_chunks=None)

    def _open(self, hdf5: Hdf5File, max_listed_chunks: int | None) -> ArraySource:
        try:
            if hdf5.is_remote and not is_hard_linked(hdf5, self._path):
                raise ValueError("it is missing, or behind a link that could lead to another file")
            dataset_id = h5py.h5d.open(hdf5.handle.id, self._path.encode())
            node = array_node(hdf5, dataset_id, self._path, max_listed_chunks=max_listed_chunks)
        except HdmfZarrError:
            raise
        except HDF5_ERRORS as error:
            raise SourceError(f"cannot read {self._path} in {self.location}: {error}") from error
        found, due = (
            f"{type_name(dtype)} {shape}" for dtype, shape in [(node.dtype, node.shape), (self._dtype, self._shape)]
        )
        if found != due:
            raise SourceError(f"{self._path} in {self.location} is {found}, but {due} in its index. Index it again")
        assert node.source is not None
        return node.source


def is_hard_linked(hdf5: Hdf5File, path: str) -> bool:
    """Whether there is an object at this path, with no soft or external link on the way."""
    group = hdf5.handle
    for name in filter(None, path.split("/")):
        if not isinstance(group, h5py.Group) or not isinstance(group.get(name, getlink=True), h5py.HardLink):
            return False
        group = group[name]
    return True
