"""Columns as Arrow arrays, and one type for a column that files store in different ways.

Arrays are put together from buffers, because ``pyarrow.array`` imports pandas, which takes longer than most queries.
"""

import warnings
from functools import reduce

import numpy as np
import pyarrow as pa

from hdmf_zarr.errors import HdmfZarrWarning, UnsupportedDataError
from hdmf_zarr.model.dtypes import Kind, fields_of, kind_of, tags
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.references import NULL, Reference, map_references
from hdmf_zarr.model.text import as_bytes
from hdmf_zarr.places.locations import absolute_reference
from hdmf_zarr.query.columns import Cells, Column

TEXT_TYPE = pa.large_string()


class TypeClash(ValueError):
    pass


def declared_type(column: Column) -> pa.DataType:
    try:
        return _listed(_element_type(column.dtype, column.axes), column.depth)
    except TypeClash as error:
        raise UnsupportedDataError(f"cannot read {column.label}: {error}") from None


def needed_type(column: Column) -> pa.DataType:
    """The same, but null where there are no values, since writers give an empty column any type."""
    if 0 not in column.data.shape[:1]:
        return declared_type(column)
    return _listed(pa.null(), column.depth if len(column) else 0)


def _listed(element: pa.DataType, depth: int) -> pa.DataType:
    return reduce(lambda inner, _: pa.large_list(inner), range(depth), element)


def _element_type(dtype: np.dtype, axes: Shape = ()) -> pa.DataType:
    if axes:
        inner = _element_type(dtype, axes[1:])
        return pa.list_(inner, axes[0]) if axes[0] else pa.large_list(inner)
    kind = kind_of(dtype)
    if kind in (Kind.TEXT, Kind.REFERENCE):
        return TEXT_TYPE
    if kind is Kind.COMPOUND:
        return pa.struct([(name, _element_type(field)) for name, field in fields_of(dtype)])
    if kind is Kind.SUBARRAY:
        return _element_type(dtype.base, dtype.shape)
    if kind is Kind.RAGGED:
        return pa.large_list(_element_type(tags(dtype)["vlen"]))
    if kind is Kind.NUMBER and dtype.kind == "c":
        return _element_type(_complex_parts(dtype))
    if kind is Kind.NUMBER:
        return pa.from_numpy_dtype(np.dtype("f4") if dtype.char == "e" else dtype.newbyteorder("="))
    if dtype.kind == "M":
        return pa.timestamp("us", "UTC")
    if dtype.kind == "V":
        return pa.large_binary()
    raise TypeClash(f"Arrow has no type for {dtype}")


def _complex_parts(dtype: np.dtype) -> np.dtype:
    return np.dtype([(name, f"{dtype.byteorder}f{dtype.itemsize // 2}") for name in ("real", "imag")])


def _is_list(type: pa.DataType) -> bool:
    return bool(pa.types.is_large_list(type) or pa.types.is_fixed_size_list(type))


def is_empty(type: pa.DataType) -> bool:
    """Whether it is the needed type of a column without values."""
    return is_empty(type.value_type) if _is_list(type) else bool(type == pa.null())


def _number_dtype(type: pa.DataType) -> np.dtype | None:
    if pa.types.is_boolean(type):
        return np.dtype(bool)
    kind = "f" if pa.types.is_floating(type) else "i" if pa.types.is_signed_integer(type) else "u"
    return np.dtype(f"{kind}{type.byte_width}") if kind == "f" or pa.types.is_integer(type) else None


def unified(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """A type that holds the columns of both types, or a ``TypeClash``. A value goes with lists as a list of one."""
    if _is_list(one) != _is_list(other) and pa.null() not in (one, other):
        lists, value = (one, other) if _is_list(one) else (other, one)
        if pa.types.is_large_list(lists):
            return pa.large_list(_unified(lists.value_type, value))
    return _unified(one, other)


def _unified(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or pa.null() in (one, other):
        return other if one == pa.null() else one
    if _is_list(one) and _is_list(other):
        inner, sizes = _unified(one.value_type, other.value_type), {getattr(t, "list_size", 0) for t in (one, other)}
        return pa.list_(inner, max(sizes)) if min(sizes) == max(sizes) > 0 else pa.large_list(inner)
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        fields: dict[str, pa.DataType] = {}
        for field in *one, *other:
            fields[field.name] = _unified(fields.get(field.name, pa.null()), field.type)
        return pa.struct(fields)
    first, second = _number_dtype(one), _number_dtype(other)
    if first is None or second is None:
        raise TypeClash
    common = np.promote_types(first, second)
    # NumPy takes a float for signed and unsigned 64 bits, but ids should stay whole. Each value is checked.
    return pa.int64() if common.kind == "f" and "f" not in (first.kind, second.kind) else pa.from_numpy_dtype(common)


def type_name(type: pa.DataType) -> str:
    if _is_list(type):
        return f"list of {getattr(type, 'list_size', '')} {type_name(type.value_type)}".replace("  ", " ")
    return "text" if type == TEXT_TYPE else str(_number_dtype(type) or type)


def column_array(column: Column, cells: Cells, wanted: pa.DataType) -> pa.Array:
    """``wanted`` is unified with the column's own type. No value is altered to fit it."""
    location, values, levels = column.data.location or "", cells.values, list(cells.lengths)
    values = map_references(values, column.dtype, lambda element: _path_of(element, location))
    if _is_list(wanted) and not levels and len(values) and not _is_list(declared_type(column)):
        levels = [np.ones(len(values), np.int64)]

    def nested(levels: list[np.ndarray], wanted: pa.DataType) -> pa.Array:
        if not levels or not len(levels[0]):
            return _array(values, column.dtype, wanted, column.label)
        return _lists(nested(levels[1:], wanted.value_type), levels[0], wanted)

    return nested(levels, wanted)


def _path_of(element: str, location: str) -> str | None:
    if element == NULL:
        return None
    reference = absolute_reference(Reference.from_element(element), location)
    if reference.is_external and reference.region is None:
        return f"{reference.source}#{reference.path}"
    return reference.to_element()


def _array(values: np.ndarray, dtype: np.dtype, wanted: pa.DataType, label: str) -> pa.Array:
    count, kind = len(values), kind_of(dtype)
    if not count:
        return pa.nulls(0, wanted)
    if values.ndim > 1:
        inner = values.reshape(count * values.shape[1], *values.shape[2:])
        return _lists(_array(inner, dtype.base, wanted.value_type, label), np.full(count, values.shape[1]), wanted)
    if kind is Kind.RAGGED:
        lengths, element = np.fromiter(map(len, values), np.int64, count), tags(dtype)["vlen"]
        inner = np.concatenate([row for row in values if len(row)] or [np.empty(0, element)])
        return _lists(_array(inner, element, wanted.value_type, label), lengths, wanted)
    if dtype.kind == "c":
        dtype = _complex_parts(values.dtype)
        values = np.ascontiguousarray(values).view(dtype)
    if dtype.names:
        fields = [
            _array(values[field.name], dtype[field.name], field.type, label)
            if field.name in dtype.names
            else pa.nulls(count, field.type)
            for field in wanted
        ]
        return pa.Array.from_buffers(wanted, count, [None], children=fields)
    if dtype.kind == "O":
        return text_array(values.tolist(), label)
    if dtype.kind == "V":
        offsets = _offsets(np.full(count, dtype.itemsize))
        return pa.Array.from_buffers(wanted, count, [None, offsets, pa.py_buffer(values.tobytes())])
    if dtype.kind == "M":
        return pa.Array.from_buffers(wanted, count, [_bits(~np.isnat(values)), pa.py_buffer(values.view(np.int64))])
    return number_array(values, wanted, label)


def number_array(values: np.ndarray, wanted: pa.DataType, label: str = "") -> pa.Array:
    numbers = np.require(values, _number_dtype(wanted), ["C", "A"])
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8 and numbers.dtype.kind != values.dtype.kind:
        with np.errstate(invalid="ignore"):
            is_altered = (numbers.astype(values.dtype) != values) | ((numbers < 0) != (values < 0))
        if is_altered.any():
            raise UnsupportedDataError(
                f"{label} holds {values[is_altered][0]}, which does not fit the {numbers.dtype} that other files need"
            )
    data = _bits(numbers) if numbers.dtype == bool else pa.py_buffer(numbers)
    return pa.Array.from_buffers(wanted, len(values), [None, data])


def numbers_of(array: pa.Array) -> np.ndarray:
    """The inverse of ``number_array``."""
    return np.from_dlpack(array) if len(array) else np.empty(0, _number_dtype(array.type))


def text_array(items: list, label: str = "") -> pa.Array:
    """From ``str``, ``None``, and ``bytes`` that are not UTF-8, which Arrow's text cannot hold and are escaped."""
    is_valid = None
    try:
        encoded = list(map(str.encode, items))
    except (TypeError, UnicodeError):
        is_valid = _bits(np.array([item is not None for item in items]))
        stored = [as_bytes(item or "") for item in items]
        encoded = [item.decode(errors="backslashreplace").encode() for item in stored]
        if encoded != stored:
            message = f"{label} has bytes that are not UTF-8; they are spelled out, as in \\xb5"
            warnings.warn(message, HdmfZarrWarning, stacklevel=2)
    offsets = _offsets(np.fromiter(map(len, encoded), np.int64, len(items)))
    return pa.Array.from_buffers(TEXT_TYPE, len(items), [is_valid, offsets, pa.py_buffer(b"".join(encoded))])


def repeated_text(text: str, count: int) -> pa.Array:
    data = as_bytes(text).decode(errors="backslashreplace").encode()
    return pa.Array.from_buffers(
        TEXT_TYPE, count, [None, _offsets(np.full(count, len(data))), pa.py_buffer(data * count)]
    )


def _lists(inner: pa.Array, lengths: np.ndarray, wanted: pa.DataType) -> pa.Array:
    buffers = [None, _offsets(lengths)] if pa.types.is_large_list(wanted) else [None]
    return pa.Array.from_buffers(wanted, len(lengths), buffers, children=[inner])


def _offsets(lengths: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.r_[0, np.cumsum(lengths, dtype=np.int64)])


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
