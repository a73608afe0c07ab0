"""``HDMFZarrArray`` around an array that zarr-python has opened, and that it goes on reading and writing."""

from typing import Any

import numpy as np
import zarr

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray, stored_array
from hdmf_zarr.arrays.store import SnapshotStore, get_store_path
from hdmf_zarr.chunks.selection import Outer, Selection
from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.codecs.chain import flattened
from hdmf_zarr.compat.codecs import is_numcodecs, spec_of
from hdmf_zarr.errors import ReadOnlyError
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.dtypes import TEXT
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import Codec
from hdmf_zarr.workarounds.zarr import async_array_of


def needs_wrapping(array: Any) -> bool:
    """A snapshot cannot stand for an array whose owner may change it at any time, or for a lone one of Zarr v2."""
    if isinstance(array, HDMFZarrArray) or isinstance(array.store, SnapshotStore):
        return isinstance(array, WrappedArray)
    return not array.store.read_only or array.metadata.zarr_format != 3


class _LiveSource(ChunkedSource):
    """Nothing is cached."""

    shape = property(lambda self: self.array.shape)  # type: ignore[assignment]
    chunks = property(lambda self: self.array.chunks)  # type: ignore[assignment]

    def __init__(self, array: Any) -> None:
        super().__init__()
        self.array, self.path, self.location = array, paths.normalize(array.path), get_store_path(array.store)
        self.dtype = TEXT if array.dtype.kind in "TU" else array.dtype

    def select(self, selection: Selection) -> np.ndarray:
        if (region := selection.as_region()) is None:
            return super().select(selection)
        return np.array(self.array[region], self.dtype).reshape(selection.shape)

    def load(self, chunks: list[Shape]) -> list[np.ndarray]:
        return [np.asarray(self.array[grid.block_region(x, self.chunks, self.shape)], self.dtype) for x in chunks]

    def remember(self, chunk: Shape, values: np.ndarray) -> None:
        pass


def _zarrs(name: str) -> Any:
    return property(lambda self: getattr(self._array, name))


class WrappedArray(HDMFZarrArray):
    """It indexes like any of ours. Changes go to the store at once, and none of a snapshot's guarantees hold."""

    def __init__(self, array: Any = None, dtype: Any = None, *, _async_array: Any = None) -> None:
        """``_async_array`` is zarr's name for the argument."""
        self._array = zarr.Array(async_array_of(_async_array if array is None else array))
        source = _LiveSource(self._array)
        self._bind(None, source.path, source, dtype)  # type: ignore[arg-type]
        del self._snapshot

    def _is_lent(self) -> bool:
        return False

    def _stored(self) -> HDMFZarrArray | None:
        return stored_array(self._array)

    def _make_async(self) -> Any:
        return async_array_of(self._array)

    store, store_path, read_only, attrs = map(_zarrs, ("store", "store_path", "read_only", "attrs"))
    chunks, shards, fill_value = map(_zarrs, ("chunks", "shards", "fill_value"))
    compressors, filters, fillvalue = map(_zarrs, ("compressors", "filters", "fill_value"))

    def _packing(self) -> list[Codec]:
        serializer = [self._array.serializer] if self._array.serializer else []
        items = *serializer, *self.compressors
        return list(flattened(spec_of(item) if is_numcodecs(item) else item.to_dict() for item in items))

    @property
    def _location(self) -> str | None:
        return self.source.location

    def __reduce__(self) -> Any:
        return HDMFZarrArray, (self._array, self._cast)

    def _writable(self) -> Any:
        if self._cast is not None:
            raise ReadOnlyError(f"cannot change {self.name} through a view of another type")
        return self._array

    def assign(self, key: Any, value: Any, encode_reference: Any) -> None:
        if isinstance(key, Outer):
            self._writable().oindex[key.key] = value
        else:
            self._writable()[key] = value

    def append_rows(self, data: Any, encode_reference: Any, axis: int = 0) -> Shape:
        self._writable().append(np.asarray(data), axis)
        return self.shape

    def _resize(self, shape: Shape) -> None:
        self._writable().resize(shape)
