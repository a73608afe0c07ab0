"""A builder's data, in any of the forms that hdmf allows, as an array node."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np
import zarr
from hdmf.build import Builder, ReferenceBuilder
from hdmf.container import AbstractContainer
from hdmf.data_utils import AbstractDataChunkIterator, DataChunkIterator, DataIO, GenericDataChunkIterator
from hdmf.query import HDMFDataset
from hdmf.term_set import TermSetWrapper

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray, stored_array
from hdmf_zarr.builders.layouts import requested_layout
from hdmf_zarr.builders.references import is_reference_dtype
from hdmf_zarr.formats.hdf5.datasets import array_node
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model.casting import ReferenceEncoder, as_values, first_leaf, natural_dtype
from hdmf_zarr.model.dtypes import BYTES, REFERENCE, TEXT, Kind, kind_of, logical_dtype, null_of
from hdmf_zarr.model.elements import blank
from hdmf_zarr.model.grid import Region, region_shape
from hdmf_zarr.model.nodes import ArrayNode, ArraySource, Layout, MemorySource
from hdmf_zarr.workarounds.hdmf import read_buffer


@dataclass
class Dataset:
    node: ArrayNode
    #: The file and the path that lazy data comes from.
    origin: tuple[str, str] | None = None
    #: The data, if it is an array of a snapshot.
    stored: HDMFZarrArray | None = None
    iterator: AbstractDataChunkIterator | None = None
    wrapper: DataIO | None = None


class SlicedSource(ArraySource):
    """Any object that is sliced like an array. Nothing is known of its thread safety."""

    def __init__(self, data: Any, dtype: np.dtype) -> None:
        self._data, self._dtype, self._lock = data, dtype, threading.Lock()

    def read(self, region: Region) -> np.ndarray:
        with self._lock:
            return as_values(np.asarray(self._data[region]), self._dtype, str)


class BufferSource(ArraySource):
    """Any region of an iterator that gives any region, which does not move it on."""

    def __init__(self, iterator: GenericDataChunkIterator, dtype: np.dtype) -> None:
        self._iterator, self._dtype = iterator, dtype

    def read(self, region: Region) -> np.ndarray:
        return as_values(read_buffer(self._iterator, region), self._dtype, str).reshape(region_shape(region))


class WidenedSource(ArraySource):
    def __init__(self, source: ArraySource, dtype: np.dtype) -> None:
        self._source, self._dtype, self.location = source, dtype, source.location

    def read(self, region: Region) -> np.ndarray:
        return self._source.read(region).astype(self._dtype)


class DatasetMaker:
    """``exported`` is a file whose tree has been read already, and ``filled`` says where in it streams have gone."""

    def __init__(
        self,
        encode_reference: ReferenceEncoder,
        exported: Snapshot | None = None,
        filled: Mapping[int, str] | None = None,
    ) -> None:
        self._encode_reference, self._exported, self._filled = encode_reference, exported, filled or {}
        self._files: dict[Any, Hdf5File] = {}

    def make(self, data: Any, dtype: Any) -> Dataset:
        if self._exported and (path := self._filled.get(id(stream_of(data)))):
            node = self._exported.tree.get(path)
            if isinstance(node, ArrayNode):
                return Dataset(replace(node, attributes={}), (self._exported.location, path))
        wrapper = None
        while isinstance(data, DataIO | TermSetWrapper | HDMFDataset):
            if isinstance(data, DataIO):
                wrapper = data if wrapper is None else wrapper
                if data.data is None:
                    return self._requested(_reserved(data, dtype), wrapper)
            data = (
                data.data
                if isinstance(data, DataIO)
                else data.value
                if isinstance(data, TermSetWrapper)
                else data.dataset
            )
        if isinstance(data, AbstractDataChunkIterator):
            return self._requested(_streamed(data, dtype), wrapper)
        lazy = self._lazy(data)
        if lazy is None:
            return self._requested(Dataset(self._in_memory(data, dtype)), wrapper)
        if kind_of(lazy.node.dtype) is Kind.NUMBER:
            lazy = _widened(_widened(lazy, data.dtype), declared_type(dtype))
        return self._requested(lazy, wrapper)

    @staticmethod
    def _requested(dataset: Dataset, wrapper: DataIO | None) -> Dataset:
        node = dataset.node
        node.layout = requested_layout(wrapper, node.layout, node.dtype)
        maxshape = getattr(wrapper, "io_settings", {}).get("maxshape")
        node.maxshape = node.maxshape if maxshape is None else tuple(maxshape)
        return replace(dataset, wrapper=wrapper)

    def _lazy(self, data: Any) -> Dataset | None:
        # LINDI's datasets pose as h5py's, but have no HDF5 behind them.
        if isinstance(data, h5py.Dataset) and isinstance(data.id, h5py.h5d.DatasetID):
            if not data.id.valid:
                raise ValueError("its data is in an HDF5 file that has been closed")
            if data.name:
                file = self._file_of(data)
                return self._from_file(file.location, data.name, lambda: array_node(file, data.id, data.name))
        elif isinstance(data, zarr.Array) and (stored := stored_array(data)):
            found = self._from_file(stored.snapshot.location, stored.name, lambda: stored.snapshot.node(stored.name))
            return replace(found, stored=stored)
        is_mapped = isinstance(data, np.memmap) and data.dtype.kind in "biufc"
        if is_mapped or all(hasattr(data, name) for name in ("shape", "dtype", "chunks", "__getitem__")):
            dtype = logical_dtype(data.dtype)
            source = MemorySource(data) if is_mapped else SlicedSource(data, dtype)
            return Dataset(ArrayNode(tuple(data.shape), dtype, source))
        return None

    def _file_of(self, dataset: h5py.Dataset) -> Hdf5File:
        if dataset.id.fileno not in self._files:
            self._files[dataset.id.fileno] = Hdf5File(dataset.file)
        return self._files[dataset.id.fileno]

    def _from_file(self, location: str, path: str, make: Callable[[], ArrayNode]) -> Dataset:
        exported = self._exported
        known = exported.tree.get(path) if exported and exported.location == location else None
        return Dataset(replace(known, attributes={}) if isinstance(known, ArrayNode) else make(), (location, path))

    def _in_memory(self, data: Any, dtype: Any) -> ArrayNode:
        if data is None and declared_type(dtype) is not REFERENCE:
            raise ValueError("it has no data")
        if isinstance(data, h5py.Empty):
            null = null_of(logical_dtype(data.dtype))
            return ArrayNode((0,), null, MemorySource(blank(0, null)))
        if isinstance(data, Mapping) and not isinstance(data, TARGETS):
            raise ValueError("it is a dict, which has no form as an array")
        if not isinstance(data, (list, tuple, str, bytes, np.ndarray, np.generic, *TARGETS)):
            data = np.asarray(data) if hasattr(data, "__array__") else list(data) if hasattr(data, "__iter__") else data
        if isinstance(data, np.ma.MaskedArray) and data.mask.any():
            raise ValueError("it is a masked array, and the mask would be lost; fill it first")
        values = as_values(data, element_type(dtype, data), self._encode_reference)
        return ArrayNode(values.shape, values.dtype, MemorySource(values))


def stream_of(data: Any) -> AbstractDataChunkIterator | DataIO | None:
    """The iterator or reservation behind some data. Once that is written, only the file has its values."""
    while isinstance(data, DataIO) and data.data is not None:
        data = data.data
    return data if isinstance(data, AbstractDataChunkIterator | DataIO) else None


def _reserved(wrapper: DataIO, dtype: Any) -> Dataset:
    own = declared_type(wrapper.dtype if wrapper.dtype is not None else dtype)
    if wrapper.shape is None or own is None:
        raise ValueError("it has neither data, nor a shape and a type to reserve")
    return Dataset(ArrayNode(tuple(wrapper.shape), own, None))


def _streamed(iterator: AbstractDataChunkIterator, dtype: Any) -> Dataset:
    declared, own = declared_type(dtype), declared_type(iterator.dtype)
    element = own if declared is None or (own is not None and own.names and not declared.names) else declared
    limits = iterator.maxshape if iterator.maxshape is not None else iterator.recommended_data_shape()
    if element is None or limits is None:
        raise ValueError("its iterator is empty, and names no type and shape")
    start = iterator.recommended_data_shape() or limits
    if isinstance(iterator, DataChunkIterator):
        start = limits  # it recommends 1 for an axis of unknown length, which an empty one would never fill
    shape = tuple(int(length or 0) for length in start)
    chunks = iterator.recommended_chunk_shape()
    layout = Layout() if chunks is None else Layout(tuple(map(int, chunks)), is_requested=True)
    maxshape = tuple(None if length is None else int(length) for length in limits)
    preview = _preview(iterator, element) if shape == maxshape and own == element else None
    return Dataset(
        ArrayNode(shape, element, None, layout=layout, maxshape=maxshape, preview=preview), iterator=iterator
    )


def _preview(iterator: AbstractDataChunkIterator, dtype: np.dtype) -> ArraySource | None:
    if isinstance(iterator, GenericDataChunkIterator):
        return BufferSource(iterator, dtype)
    data = iterator.data if isinstance(iterator, DataChunkIterator) else None
    if not isinstance(data, np.ndarray | h5py.Dataset | zarr.Array) or data.shape != tuple(iterator.maxshape):
        return None
    return MemorySource(data) if type(data) is np.ndarray and data.dtype == dtype else SlicedSource(data, dtype)


def _widened(dataset: Dataset, dtype: np.dtype | None) -> Dataset:
    """Lazy numbers in the wider type that the schema or a view asks for. They are never narrowed."""
    node = dataset.node
    if dtype is None or node.source is None or kind_of(dtype) is not Kind.NUMBER:
        return dataset
    # Older schemas let an index be signed.
    loses_sign = (node.dtype.kind, dtype.kind) == ("i", "u") and dtype.itemsize >= node.dtype.itemsize
    fits = all((values >= 0).all() for _, values in node.scan()) if loses_sign else np.can_cast(node.dtype, dtype)
    if np.can_cast(dtype, node.dtype, "equiv") or not fits:
        return dataset
    layout = replace(node.layout, compressors=None)
    return Dataset(replace(node, dtype=dtype, source=WidenedSource(node.source, dtype), layout=layout), dataset.origin)


#: What stands for a reference in memory.
TARGETS = (Builder, ReferenceBuilder, AbstractContainer)

# The schema language's names, where NumPy reads them otherwise or not at all.
_SCHEMA_TYPES: dict[str, np.dtype] = {
    "float": np.dtype("f4"),
    "int": np.dtype("i4"),
    "uint": np.dtype("u4"),
    "long": np.dtype("i8"),
    **dict.fromkeys(("text", "utf", "utf8", "utf-8", "str"), TEXT),
    **dict.fromkeys(("ascii", "bytes", "isodatetime", "datetime"), BYTES),
}


def declared_type(dtype: Any) -> np.dtype | None:
    """``None`` where the dtype leaves the choice to the data."""
    if isinstance(dtype, list):
        fields = [(field["name"], declared_type(field["dtype"])) for field in dtype]
        return np.dtype([(name, np.dtype("f8") if kind is None else kind) for name, kind in fields])
    if is_reference_dtype(dtype):
        return REFERENCE
    if dtype is None or (isinstance(dtype, str) and dtype == "numeric"):
        return None
    if dtype is str or dtype is bytes:
        return TEXT if dtype is str else BYTES
    try:
        return (
            _SCHEMA_TYPES[dtype]
            if isinstance(dtype, str) and dtype in _SCHEMA_TYPES
            else logical_dtype(np.dtype(dtype))
        )
    except TypeError:
        raise ValueError(f"{dtype!r:.60} is not a data type") from None


def element_type(dtype: Any, data: Any) -> np.dtype:
    """The type in which to store data that is in memory."""
    declared, first = declared_type(dtype), first_leaf(data)
    if declared is not None and declared.names:
        return declared
    if isinstance(first, TARGETS):
        return REFERENCE
    if isinstance(data, np.ndarray | np.void) and data.dtype.names:
        return _with_reference_fields(np.asarray(data))
    natural = natural_dtype(data)
    if declared is None:
        if natural is None and np.size(np.asarray(data, dtype=object)):
            raise ValueError(f"{first!r:.60} is neither a number, a text nor a reference")
        return np.dtype("f8") if natural is None else natural
    # "object" is also what NumPy calls text and ragged rows, and hdmf's default for what it does not know.
    is_vague = declared.kind == "O" and (kind_of(declared) is Kind.REFERENCE or not isinstance(dtype, str))
    is_scalar = isinstance(first, str | bytes) or getattr(first, "shape", None) == () or not hasattr(first, "__len__")
    has_values = is_scalar or len(first) > 0
    return natural if is_vague and natural is not None and has_values else declared


def _with_reference_fields(rows: np.ndarray) -> np.dtype:
    dtype = logical_dtype(rows.dtype)

    def field(name: str) -> np.dtype:
        return REFERENCE if dtype[name].kind == "O" and isinstance(first_leaf(rows[name]), TARGETS) else dtype[name]

    return np.dtype([(name, field(name)) for name in dtype.names or ()])
