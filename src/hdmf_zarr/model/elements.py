"""How elements are stored: Zarr data types, fill values, and values to and from their stored form."""

import base64
import json
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from hdmf_zarr.model.dtypes import BYTES, TEXT, Kind, fields_of, kind_of, tags
from hdmf_zarr.model.json_values import dump_json, float_from_json, from_json, to_json
from hdmf_zarr.model.text import as_bytes, escape_all, object_array, text_array, unescape_all

# Other writers cut text to a field's width without a word, so fields are generous. That has its price: a field of
# 512 characters takes ten times as long to encode as one of 32.
MIN_TEXT_WIDTH = 512
MIN_REFERENCE_WIDTH = 128

_NUMBERS = {
    name: np.dtype(name)
    for name in ["bool", "float16", "float32", "float64", "complex64", "complex128"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
}
_FIXED_WIDTH = {"fixed_length_utf32": "U", "null_terminated_bytes": "S", "raw_bytes": "V"}
_TIMES = {"numpy.datetime64": "M", "numpy.timedelta64": "m"}


def has_zarr_type(dtype: np.dtype) -> bool:
    """Whether Zarr can hold the type as it is. Any other is stored as one JSON text per element."""
    if kind_of(dtype) is Kind.COMPOUND:
        return bool(dtype.names) and all(has_zarr_type(field) for _, field in fields_of(dtype))
    return _is_scalar(dtype) or kind_of(dtype) in (Kind.TEXT, Kind.REFERENCE)


def _is_scalar(dtype: np.dtype) -> bool:
    return kind_of(dtype) is Kind.NUMBER or dtype.kind in "mM"


def stored_dtype(dtype: np.dtype, reference_width: int = MIN_REFERENCE_WIDTH) -> np.dtype:
    """The narrowest stored form of an element type. ``widened`` makes room for longer text."""
    if _is_scalar(dtype):
        return np.dtype(dtype.str)
    if kind_of(dtype) is not Kind.COMPOUND or not has_zarr_type(dtype):
        return TEXT

    def field_dtype(field: np.dtype) -> np.dtype:
        kind = kind_of(field)
        if _is_scalar(field):
            return np.dtype(field.str).newbyteorder("<")
        if kind is Kind.COMPOUND:
            return stored_dtype(field, reference_width)
        return np.dtype(f"<U{MIN_TEXT_WIDTH if kind is Kind.TEXT else reference_width}")

    return np.dtype([(name, field_dtype(field)) for name, field in fields_of(dtype)])


def widened(stored: np.dtype, values: np.ndarray) -> np.dtype:
    """``stored`` with every fixed-width text field wide enough for ``values``."""
    if stored.names is not None:
        return np.dtype([(name, widened(field, values[name])) for name, field in fields_of(stored)])
    if stored.kind not in "US" or not values.size:
        return stored
    if stored.kind == "S" and max(len(as_bytes(item)) for item in values.flat) <= stored.itemsize:
        return stored
    longest = max(map(len, escape_all(values).ravel().tolist()))
    if stored.kind == "U" and longest <= stored.itemsize // 4:
        return stored
    return np.dtype(f"<U{max(field_width(longest), stored.itemsize if stored.kind == 'S' else 0)}")


def field_width(longest: int) -> int:
    return max(MIN_REFERENCE_WIDTH, 1 << longest.bit_length())


@dataclass(frozen=True)
class ElementCoder:
    """Converts values of ``dtype`` to and from ``stored``. Only our own arrays have escaped text."""

    dtype: np.dtype
    stored: np.dtype
    is_escaped: bool = True

    @property
    def _is_json(self) -> bool:
        return self.stored.kind == "O" and kind_of(self.dtype) not in (Kind.TEXT, Kind.REFERENCE)

    def encode(self, values: np.ndarray) -> np.ndarray:
        if self._is_json:
            flat = values.reshape(-1)
            return object_array([dump_json(to_json(flat[i, ...], self.dtype)) for i in range(flat.size)], values.shape)
        if self.stored.names is None:
            return self._encode_text(values) if self.dtype.kind == "O" else values.astype(self.stored, copy=False)
        rows = np.empty(values.shape, self.stored)
        for name, field in fields_of(self.stored):
            rows[name] = ElementCoder(self.dtype[name], field, self.is_escaped).encode(values[name])
        return rows

    def _encode_text(self, values: np.ndarray) -> np.ndarray:
        if _holds_bytes(self.stored):
            return object_array([as_bytes(item) for item in values.flat], values.shape)
        if self.is_escaped:
            return escape_all(values)
        if bytes in map(type, values.flat):
            raise ValueError("another writer made the array, and it cannot hold text that is not UTF-8")
        return values

    def decode(self, values: np.ndarray) -> np.ndarray:
        if self._is_json:
            decoded = blank(values.size, self.dtype)
            for i, text in enumerate(values.ravel().tolist()):
                if text:
                    decoded[i : i + 1] = from_json([json.loads(text)], self.dtype, (1,))
            return decoded.reshape(values.shape)
        if not self.dtype.hasobject:
            return values.astype(self.dtype, copy=False)
        if self.stored.names is None:
            is_bytes = _holds_bytes(self.stored)
            text = text_array(values) if is_bytes else values.astype(object, copy=False)
            return unescape_all(text) if self.is_escaped and not is_bytes else text
        rows = np.empty(values.shape, self.dtype)
        for name, field in fields_of(self.stored):
            rows[name] = ElementCoder(self.dtype[name], field, self.is_escaped).decode(values[name])
        return rows


def _holds_bytes(stored: np.dtype) -> bool:
    return stored.kind == "S" or tags(stored).get("vlen") is bytes


def blank(shape: int | tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array of zeros, empty text and null references."""
    values = np.zeros(shape, dtype)
    if dtype.hasobject and dtype.names:
        for name, field in fields_of(dtype):
            values[name] = blank(values[name].shape, field.base)
    elif dtype.hasobject:
        values.fill(np.zeros(0, tags(dtype)["vlen"]) if kind_of(dtype) is Kind.RAGGED else "")
    return values


@cache
def zarr_knows_struct() -> bool:
    """zarr 3.1, the last for Python 3.11, has only the older ``structured``, and cannot open a store that has a
    ``struct``. Its version is asked because importing it would cost a conversion a second.
    """
    from importlib.metadata import version

    return tuple(map(int, re.findall(r"\d+", version("zarr"))[:2])) >= (3, 2)


def data_type_to_json(stored: np.dtype, *, as_struct: bool = False) -> Any:
    if stored.names is not None:
        fields: list[Any] = [[name, data_type_to_json(field, as_struct=as_struct)] for name, field in fields_of(stored)]
        if as_struct:
            return {"name": "struct", "configuration": {"fields": [{"name": a, "data_type": b} for a, b in fields]}}
        return {"name": "structured", "configuration": {"fields": fields}}
    for name, code in _TIMES.items():
        if stored.kind == code:
            unit, scale = np.datetime_data(stored)
            return {"name": name, "configuration": {"unit": unit, "scale_factor": scale}}
    if stored.kind == "O":
        return "variable_length_bytes" if tags(stored).get("vlen") is bytes else "string"
    for name, code in _FIXED_WIDTH.items():
        if stored.kind == code:
            return {"name": name, "configuration": {"length_bytes": stored.itemsize}}
    return stored.name


def data_type_from_json(data_type: Any) -> np.dtype:
    match data_type:
        case str() if data_type in _NUMBERS:
            return _NUMBERS[data_type]
        case "string":
            return TEXT
        case "variable_length_bytes" | "bytes":
            return BYTES
        case {"name": str(name)} if not data_type.get("configuration"):
            return data_type_from_json(name)
        case {"name": "structured" | "struct", "configuration": {"fields": [_, *_] as fields}}:
            pairs = [(field["name"], field["data_type"]) if isinstance(field, dict) else field for field in fields]
            compound = np.dtype([(name, data_type_from_json(field)) for name, field in pairs])
            if not compound.hasobject:
                return compound
        case {"name": str(name), "configuration": {"length_bytes": int(size)}} if name in _FIXED_WIDTH and size > 0:
            return np.dtype(f"{_FIXED_WIDTH[name]}{size // 4 if name == 'fixed_length_utf32' else size}")
        case {"name": str(name), "configuration": {"unit": str(unit), "scale_factor": int(scale)}} if name in _TIMES:
            if unit.isalpha() and 0 < scale < 2**31:
                return np.dtype(f"{_TIMES[name]}8" + ("" if unit == "generic" else f"[{scale}{unit}]"))
    raise ValueError(f"unsupported data type {data_type!r:.80}")


def fill_to_json(fill: np.ndarray, stored: np.dtype, *, as_struct: bool = False) -> Any:
    """A ``structured`` one is packed in the byte order of ``stored``."""
    if stored.names is not None and as_struct:
        return {name: fill_to_json(fill[name], field, as_struct=True) for name, field in fields_of(stored)}
    if stored.kind == "V":
        return base64.b64encode(fill.astype(stored).tobytes()).decode()
    if stored.kind in "mM":
        return int(fill.astype(np.int64))
    if _holds_bytes(stored):
        return base64.b64encode(as_bytes(fill.item())).decode()
    return fill.item() if stored.kind in "OU" else to_json(fill, stored)


def fill_from_json(fill: Any, stored: np.dtype) -> np.ndarray:
    if stored.names is not None and isinstance(fill, dict):
        row = np.zeros((), stored)
        for name, field in fields_of(stored):
            if name in fill:
                row[name] = fill_from_json(fill[name], field)
        return row
    if stored.kind == "V" or _holds_bytes(stored):
        data = bytes(fill) if isinstance(fill, list) else base64.b64decode(fill)
        if stored.kind == "O":
            return np.array(data, stored)
        return np.frombuffer(data.ljust(stored.itemsize, b"\0"), stored).reshape(())
    if stored.kind in "OU":
        if not isinstance(fill, str):
            raise ValueError(f"the fill value {fill!r:.40} is not text")
        return np.array(fill, stored)
    if stored.kind in "mM":
        return np.array("NaT", stored) if fill == "NaT" else fill_from_json(fill, np.dtype("i8")).astype(stored)
    if stored.kind == "f" and isinstance(fill, str) and fill.startswith("0x"):
        return np.frombuffer(bytes.fromhex(fill[2:]), stored.newbyteorder(">")).astype(stored).reshape(())
    if stored.kind == "c" and isinstance(fill, list) and len(fill) == 2:
        part = np.dtype(f"f{stored.itemsize // 2}")
        return np.array([fill_from_json(item, part) for item in fill]).view(stored.name).astype(stored).reshape(())
    if stored.kind in "iu" and isinstance(fill, float) and float_from_json(fill).is_integer():
        fill = int(fill)
    return from_json(fill, stored, ())


def needs_escape(values: np.ndarray) -> bool:
    """Whether any text in these values is stored escaped. Text that cannot be stored is a ``ValueError``."""
    if values.dtype.names is not None:
        return sum(needs_escape(values[name]) for name in values.dtype.names) > 0  # every field has to be checked
    return kind_of(values.dtype) is Kind.TEXT and escape_all(values).tolist() != values.tolist()
