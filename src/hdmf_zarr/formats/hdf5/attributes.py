"""The attributes of an HDF5 object, as a node has them."""

import sys
from functools import lru_cache, partial
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.formats.hdf5.calls import raw_name, reading
from hdmf_zarr.formats.hdf5.file import Hdf5File, address_form, element_and_axes
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import SPEC_LOCATION, NoValue, scalar_of
from hdmf_zarr.model.dtypes import REFERENCE, TEXT, Kind, kind_of
from hdmf_zarr.model.references import NULL, Reference
from hdmf_zarr.model.schema import spec_location
from hdmf_zarr.model.text import as_text
from hdmf_zarr.workarounds.h5py import HDF5_LOCK

_TEXT_IN_MEMORY = h5py.h5t.py_create(h5py.string_dtype())
_FLOAT64 = h5py.h5t.NATIVE_DOUBLE


def read_attributes(file: Hdf5File, path: str, object_id: Any = None) -> dict[str, Any]:
    """``object_id`` saves opening the object again."""
    with reading(path, file.location):
        with HDF5_LOCK:
            found = _read_all(
                file, h5py.h5o.open(file.handle.id, raw_name(path)) if object_id is None else object_id, path
            )
        # Finding what a reference leads to may take requests, during which other files should be read.
        attributes = {name: value() if isinstance(value, partial) else value for name, value in found.items()}
    if path == paths.ROOT and (location := spec_location(attributes)):
        attributes[SPEC_LOCATION] = location[1:]  # HDF5 has a reference where a store has a path
    return attributes


def _read_all(file: Hdf5File, object_id: Any, path: str) -> dict[str, Any]:
    attributes = {}
    for position in range(h5py.h5a.get_num_attrs(object_id)):
        attribute = h5py.h5a.open(object_id, index=position)
        attributes[sys.intern(attribute.name.decode())] = _attribute_value(file, attribute, path)
    return attributes


def _attribute_value(file: Hdf5File, attribute: Any, path: str) -> Any:
    """The value, or a ``partial`` that gives it."""
    shape, file_type = attribute.shape, attribute.get_type()
    # Nearly all attributes are one string or one float, and h5py's general route is slow to find that out.
    if is_one_text(shape, file_type):
        values = np.empty((), TEXT)
        attribute.read(values, mtype=_TEXT_IN_MEMORY)
        return shared_text(values.item() or "")
    if shape == () and isinstance(file_type, h5py.h5t.TypeFloatID) and file_type == _FLOAT64:
        values = np.empty((), np.float64)
        attribute.read(values, mtype=_FLOAT64)
        return values[()]
    native = file_type.dtype
    dtype = element_and_axes(native)[0]
    if shape is None:
        return NoValue(dtype)
    form, memory_type = address_form(native) if native.names is None else (native, h5py.h5t.py_create(native))
    values = np.zeros(shape, form)
    attribute.read(values, mtype=memory_type)
    return partial(_as_value, file, values, dtype, path)


def is_one_text(shape: Any, file_type: Any) -> bool:
    return shape == () and isinstance(file_type, h5py.h5t.TypeStringID) and file_type.is_variable_str()


#: Thousands of objects have the same few types, units and descriptions.
shared_text = lru_cache(256)(as_text)


def _as_value(file: Hdf5File, values: np.ndarray, dtype: np.dtype, path: str) -> Any:
    values = file.to_logical(values, dtype, path).astype(dtype)
    if values.ndim or kind_of(dtype) is Kind.RAGGED:
        return values
    if kind_of(dtype) is Kind.REFERENCE:
        return Reference.from_element(values.item()) if dtype is REFERENCE and values.item() != NULL else values
    return values if dtype.names else scalar_of(values)
