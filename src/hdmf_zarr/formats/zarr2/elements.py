"""The element type of a Zarr v2 array, and its stored elements as values of that type."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hdmf_zarr.formats.zarr2.codecs import Pipeline
from hdmf_zarr.formats.zarr2.pickles import Items
from hdmf_zarr.model.dtypes import BYTES, REFERENCE, TEXT, Kind, fields_of, kind_of, logical_dtype, ragged, tags
from hdmf_zarr.model.references import NULL
from hdmf_zarr.model.text import object_array, text_array

#: From a reference as it is stored, a mapping, to its form as an element.
ToElement = Callable[[dict[str, Any]], str]

_NAMED_TYPES = {
    **{name: np.dtype(name) for name in ("bool", "float16", "float32", "float64")},
    **{f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{"bool_": np.dtype(bool), "int": np.dtype("int64"), "float": np.dtype("float64")},
    **{"str": TEXT, "str_": TEXT, "bytes": BYTES, "bytes_": BYTES},
}
_REFERENCE_NAMES = ("object", "region")


def element_type(stored: np.dtype, pipeline: Pipeline, declared: Any, first: Callable[[], Any]) -> np.dtype:
    """``declared`` is the ``zarr_dtype`` attribute. ``first`` reads the first element, where nothing else tells."""
    serializer = pipeline.serializer["id"]
    if serializer is None:
        return logical_dtype(stored)
    if serializer == "vlen-array":
        return ragged(pipeline.ragged_element())
    if serializer in ("vlen-utf8", "vlen-bytes"):
        return TEXT if serializer == "vlen-utf8" else BYTES
    if stored.names or isinstance(declared, list):
        return _compound_type(stored, declared, first)
    return _named_type(declared, first)


def _compound_type(stored: np.dtype, declared: Any, first: Callable[[], Any]) -> np.dtype:
    names = {}
    for field in declared if isinstance(declared, list) else ():
        if not isinstance(field, dict) or not isinstance(field.get("name"), str) or not field["name"]:
            raise ValueError("its zarr_dtype attribute is malformed")
        names[field["name"]] = field.get("dtype")
    fields = fields_of(stored) or [(name, stored) for name in names]
    if not fields or any(field.kind == "V" for _, field in fields):
        raise ValueError("its compound type has no fields, or has objects beside nested fields")

    def field_type(position: int, name: str, field: np.dtype) -> np.dtype:
        def first_value() -> Any:
            row = first()
            return row[position] if isinstance(row, list | tuple) and len(row) == len(fields) else None

        return _named_type(names.get(name), first_value) if field.hasobject else logical_dtype(field)

    return np.dtype([(name, field_type(position, name, field)) for position, (name, field) in enumerate(fields)])


def _named_type(name: Any, first: Callable[[], Any]) -> np.dtype:
    if name in _REFERENCE_NAMES:
        return REFERENCE
    if isinstance(name, str) and name in _NAMED_TYPES:
        return _NAMED_TYPES[name]
    value = first()
    if isinstance(value, dict):
        return REFERENCE
    if isinstance(value, bool | int | float):
        return _NAMED_TYPES[type(value).__name__]
    return BYTES if isinstance(value, bytes) else TEXT


def as_values(stored: np.ndarray, dtype: np.dtype, to_element: ToElement) -> np.ndarray:
    """An element that the type cannot hold is a ``ValueError``."""
    if stored.dtype.kind == "O":
        return _from_objects(stored.ravel().tolist(), dtype, to_element).reshape(stored.shape)
    if not dtype.hasobject:
        return stored.astype(dtype, copy=False)
    if dtype.names is None:
        return text_array(stored)
    rows = np.empty(stored.shape, dtype)
    for name, field in fields_of(dtype):
        rows[name] = as_values(stored[name], field.base, to_element)
    return rows


def _from_objects(items: list[Any], dtype: np.dtype, to_element: ToElement) -> np.ndarray:
    kind, count = kind_of(dtype), len(items)
    if kind is Kind.RAGGED:
        return object_array([row.astype(tags(dtype)["vlen"]) for row in items], (count,))
    if kind is Kind.REFERENCE:
        # zarr starts an array of objects with zeros.
        if not all(type(item) is dict or item is None or (type(item) is int and not item) for item in items):
            raise ValueError("it holds something else where a reference is due")
        return object_array([to_element(item) if item else NULL for item in items], (count,))
    if kind is Kind.COMPOUND:
        return _from_rows([item.flat if isinstance(item, Items) else item for item in items], dtype, to_element)
    if kind is Kind.TEXT:
        _check_types(items, {str, bytes}, "text")
        return text_array(object_array(items, (count,)))
    # JSON has no other way to say these.
    items = [float(item) if item in ("NaN", "Infinity", "-Infinity") else item for item in items]
    _check_types(items, {bool, int, float}, "a number")
    with np.errstate(over="ignore"):
        numbers = np.array(items, dtype)
    if dtype.kind in "biu" and numbers.tolist() != items:
        raise ValueError(f"it holds a number that is not of type {dtype}")
    return numbers


def _from_rows(rows: list[Any], dtype: np.dtype, to_element: ToElement) -> np.ndarray:
    fields = fields_of(dtype)
    _check_types(rows, {list, tuple}, "a row")
    if set(map(len, rows)) - {len(fields)}:
        raise ValueError(f"it holds a row that does not have {len(fields)} fields")
    values = np.empty(len(rows), dtype)
    for position, (name, field) in enumerate(fields):
        values[name] = _from_objects([row[position] for row in rows], field, to_element)
    return values


def _check_types(items: list[Any], allowed: set[type], what: str) -> None:
    if others := set(map(type, items)) - allowed:
        raise ValueError(f"it holds a value of type {others.pop().__name__} where {what} is due")
