"""Values of any element type to and from strict JSON."""

import base64
import json
import math
from typing import Any

import numpy as np

from hdmf_zarr.model.dtypes import Kind, fields_of, kind_of, tags
from hdmf_zarr.model.references import NULL, Reference
from hdmf_zarr.model.text import escape, object_array, unescape

REFERENCE_KEY = "_REFERENCE"
#: What working through JSON of the wrong form raises.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
_NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}

dump_json = json.JSONEncoder(separators=(",", ":")).encode


def float_to_json(value: float) -> float | str:
    """TensorStore and browsers reject a bare ``NaN``."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def float_from_json(value: Any) -> float:
    if isinstance(value, str) and value in _NON_FINITE:
        return _NON_FINITE[value]
    if type(value) not in (int, float):
        raise ValueError(f"{value!r:.40} is not a number")
    return float(value)


def to_json(values: np.ndarray, dtype: np.dtype) -> Any:
    """Nested lists, one level per axis."""
    if dtype.kind in "biu" or (dtype.char in "efd" and np.isfinite(values).all()):
        return values.tolist()
    if values.ndim:
        return [to_json(values[row, ...], dtype) for row in range(len(values))]
    kind = kind_of(dtype)
    if kind is Kind.COMPOUND:
        return [to_json(values[name], field.base) for name, field in fields_of(dtype)]
    if kind is Kind.OPAQUE:
        return base64.b64encode(_bytes_of(values)).decode()
    item = values.item()
    if kind is Kind.TEXT:
        return escape(item)
    if kind is Kind.REFERENCE:
        return NULL if item == NULL else {REFERENCE_KEY: Reference.from_element(item).to_json()}
    if kind is Kind.RAGGED:
        return to_json(np.asarray(item), tags(dtype)["vlen"])
    return [float_to_json(item.real), float_to_json(item.imag)] if dtype.kind == "c" else float_to_json(item)


def _bytes_of(element: np.ndarray) -> bytes:
    """A long double of 80 bits is padded with whatever was in memory."""
    data = np.frombuffer(element.tobytes(), np.uint8).copy()
    if element.dtype.char in "gG" and element.dtype.isnative and np.finfo(element.dtype).nmant == 63:
        data.reshape(-1, np.dtype(np.longdouble).itemsize)[:, 10:] = 0
    return data.tobytes()


def from_json(value: Any, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of ``to_json``. A value that does not fit the type or shape is a ``ValueError``."""
    items = [value]
    for length in shape:
        if any(not isinstance(item, list) or len(item) != length for item in items):
            raise ValueError(f"a value does not have the shape {shape}")
        items = [inner for item in items for inner in item]
    elements = [_element_from_json(item, dtype) for item in items]
    if dtype.kind == "O":
        return object_array(elements, shape).astype(dtype)
    with np.errstate(over="ignore"):
        return np.array(elements, dtype=dtype).reshape(shape)


def _element_from_json(item: Any, dtype: np.dtype) -> Any:
    kind = kind_of(dtype)
    match item:
        case list() if kind is Kind.COMPOUND:
            parts = zip(item, fields_of(dtype), strict=True)
            return tuple(from_json(part, field.base, field.shape)[()] for part, (_, field) in parts)
        case list() if kind is Kind.RAGGED:
            return from_json(item, tags(dtype)["vlen"], (len(item),))
        case str() if kind is Kind.OPAQUE:
            return np.frombuffer(base64.b64decode(item), dtype)[0]
        case str() if kind is Kind.TEXT:
            return unescape(item)
        case "" if kind is Kind.REFERENCE:
            return NULL
        case dict() if kind is Kind.REFERENCE:
            return Reference.from_json(item.get(REFERENCE_KEY)).to_element()
        case [real, imaginary] if dtype.kind == "c":
            return complex(float_from_json(real), float_from_json(imaginary))
        case _ if dtype.kind == "f":
            return float_from_json(item)
        case bool() if dtype.kind == "b":
            return item
        case int() if dtype.kind in "iu" and type(item) is int and np.iinfo(dtype).min <= item <= np.iinfo(dtype).max:
            return item
    raise ValueError(f"{item!r:.40} is not of type {dtype}")
