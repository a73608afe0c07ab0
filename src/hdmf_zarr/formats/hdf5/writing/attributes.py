"""Attributes, each in the HDF5 type that it had, or else in the one that hdmf would give it."""

import json
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.formats.hdf5.writing.elements import ElementWriter, Targets, file_dtype, whole_name, with_room_for
from hdmf_zarr.model.attributes import NoValue
from hdmf_zarr.model.dtypes import BYTES, REFERENCE, REGION, TEXT, Kind, kind_of, logical_dtype, tags
from hdmf_zarr.model.references import Reference
from hdmf_zarr.model.text import as_bytes, text_array

# An object header of the oldest kind takes an attribute of 64 KiB, its name and type included.
_MAX_COMPACT_BYTES = 60_000
_HEAP_POINTER_BYTES = 16
_TEXT_IN_FILE = h5py.h5t.py_create(h5py.string_dtype(), logical=True)
_TEXT_IN_MEMORY = h5py.h5t.py_create(h5py.string_dtype())
_SCALAR = h5py.h5s.create(h5py.h5s.SCALAR)

#: Text, an attribute without a value, or an array whose dtype is an element type.
Value = str | NoValue | np.ndarray


def typed_attributes(attributes: Mapping[str, Any], path: str) -> dict[str, Value]:
    typed: dict[str, Value] = {}
    for name, value in attributes.items():
        if (found := _typed(value)) is None:
            message = f"HDF5 has no type for the attribute {name!r} of {path}, so it is written as JSON text"
            warnings.warn(message, HdmfZarrWarning, stacklevel=2)
            found = json.dumps(value)
        typed[name] = found
    return typed


def needs_dense_storage(attributes: Mapping[str, Value]) -> bool:
    """Whether an attribute is too large for an object that is created in HDF5's default way."""
    return any(
        len(as_bytes(name)) + _array_bytes(value) > _MAX_COMPACT_BYTES
        for name, value in attributes.items()
        if isinstance(value, np.ndarray)
    )


def write_attribute(object_id: Any, name: str, value: Value, targets: Targets) -> None:
    key = whole_name(name)
    if isinstance(value, NoValue):
        file_type = h5py.h5t.py_create(file_dtype(np.dtype("f8") if value.dtype is None else value.dtype), logical=True)
        h5py.h5a.create(object_id, key, file_type, h5py.h5s.create(h5py.h5s.NULL))
    elif isinstance(value, str):
        # Nearly all attributes are one string, for which the general route is slow.
        attribute = h5py.h5a.create(object_id, key, _TEXT_IN_FILE, _SCALAR)
        attribute.write(np.array(as_bytes(value), object), mtype=_TEXT_IN_MEMORY)
    else:
        writer = ElementWriter(value.dtype, targets)
        file_type = h5py.h5t.py_create(file_dtype(value.dtype), logical=True)
        if _ends_at_a_nul(value):
            # This reads the same, and HDF5 insists on it for the names of dimension scales.
            file_type.set_strpad(h5py.h5t.STR_NULLTERM)
        attribute = h5py.h5a.create(object_id, key, file_type, h5py.h5s.create_simple(value.shape))
        if value.size:
            attribute.write(writer.encode(value), mtype=writer.memory_type)


def _ends_at_a_nul(value: np.ndarray) -> bool:
    """Whether this is one text of fixed width that holds no NUL, and has room for one."""
    if value.shape or "width" not in tags(value.dtype):
        return False
    text = as_bytes(value.item())
    return len(text) < tags(value.dtype)["width"] and b"\0" not in text


def _typed(value: Any) -> Value | None:
    """``None`` for JSON that no array can hold: a mapping, or a list that is ragged or of mixed types."""
    if isinstance(value, str) and hasattr(value, "dtype") and "width" in tags(value.dtype):
        value = np.array(str(value), value.dtype)
    if isinstance(value, str):
        return str.__str__(value) if "\0" not in value else np.array(value, TEXT)
    if value is None or isinstance(value, NoValue):
        return value or NoValue()
    if isinstance(value, bytes):
        return np.array(bytes(value), BYTES)
    if isinstance(value, Reference):
        return np.array(value.to_element(), REFERENCE if value.region is None else REGION)
    array = np.asarray(value) if isinstance(value, np.ndarray | np.generic) else _from_python(value)
    if array is None:
        return None
    dtype = logical_dtype(array.dtype)
    if kind_of(dtype) is Kind.TEXT:
        array = text_array(array)
    return array.astype(with_room_for(dtype, array))


def _from_python(value: Any) -> np.ndarray | None:
    items = np.array(value, object)
    leaves = items.ravel().tolist()
    if leaves and all(isinstance(leaf, str | bytes) for leaf in leaves):
        return items.astype(BYTES if isinstance(leaves[0], bytes) else TEXT)
    if all(isinstance(leaf, int | float | complex | np.number | np.bool_) for leaf in leaves):
        # NumPy takes floats for integers that int64 cannot hold.
        kinds = "biu" if leaves and all(isinstance(leaf, int) for leaf in leaves) else "biufc"
        for dtype in None, np.uint64:
            with suppress(OverflowError, TypeError, ValueError):
                array = np.array(value, dtype)
                pairs = zip(array.ravel().tolist(), leaves, strict=True)
                if array.dtype.kind in kinds and all(ours == theirs or ours != ours for ours, theirs in pairs):
                    return array
    return None


def _array_bytes(array: np.ndarray) -> int:
    """At most what an array and its type take in the file, where a Python object stands for a pointer into a heap."""
    dtype = file_dtype(array.dtype)
    each = dtype.itemsize * (_HEAP_POINTER_BYTES // np.dtype(object).itemsize if dtype.hasobject else 1)
    # Only the names of members make a type large, and asking HDF5 is slow.
    has_members = dtype.names or "enum" in tags(dtype) or kind_of(dtype) is Kind.RAGGED
    return array.size * each + (len(h5py.h5t.py_create(dtype, logical=True).encode()) if has_members else 0)
