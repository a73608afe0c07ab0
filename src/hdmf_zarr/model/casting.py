"""Python and NumPy data as arrays of an element type, without ever changing a value."""

import datetime
from collections.abc import Callable
from typing import Any

import numpy as np

from hdmf_zarr.model.dtypes import BYTES, TEXT, Kind, fields_of, kind_of, logical_dtype, tags, type_name
from hdmf_zarr.model.text import as_text, object_array

#: Gives the element for whatever stands for a reference: a builder, a container or a path.
ReferenceEncoder = Callable[[Any], str]


def as_values(data: Any, dtype: np.dtype, encode_reference: ReferenceEncoder) -> np.ndarray:
    """``data`` as an array of ``dtype``, with numbers in a wider type where ``dtype`` would alter them."""
    kind = kind_of(dtype)
    if kind is Kind.COMPOUND:
        return _rows(data, dtype, encode_reference)
    if kind is Kind.NUMBER:
        return _numbers(data, dtype)
    if kind is Kind.TEXT:
        return _text(data).astype(dtype)
    if kind is Kind.REFERENCE:
        items, shape = _leaves(data)
        return object_array(list(map(encode_reference, items)), shape).astype(dtype)
    if kind is Kind.RAGGED:
        return _ragged(data, dtype, encode_reference)
    return _times(data, dtype) if dtype.kind in "mM" else np.asarray(data, dtype.base)


def _ragged(data: Any, dtype: np.dtype, encode_reference: ReferenceEncoder) -> np.ndarray:
    """One row has no axes. Rows are copied, and their type is never widened."""
    element = tags(dtype)["vlen"]
    if isinstance(data, np.ndarray) and data.dtype.kind == "O" and _depth(data.dtype) == _depth(dtype):
        items, shape = data.ravel().tolist(), data.shape
    else:
        least = 1 if _is_sequence(data) and not len(data) else 0  # it is no rows, and not one empty row
        items, shape = _leaves(data, max(least, _nesting(data, element) - _depth(dtype)))
    rows = []
    for item in items:
        row = as_values(item, element.base, encode_reference) if _is_sequence(item) else None
        if row is None or not row.ndim or row.shape[1:] != element.shape:
            raise ValueError(f"{item!r:.60} is not a row of {type_name(element)}")
        if row.dtype != element.base:
            raise ValueError(f"rows of {type_name(element)} would alter {item!r:.60}")
        rows.append(row.copy())
    return object_array(rows, shape).astype(dtype)


def _depth(dtype: np.dtype) -> int:
    """How many levels of sequences one element is."""
    return 1 + _depth(tags(dtype)["vlen"]) if kind_of(dtype) is Kind.RAGGED else len(dtype.shape)


def _nesting(data: Any, element: np.dtype) -> int:
    if not _is_sequence(data) or (element.names and isinstance(data, tuple)):
        return 0
    if isinstance(data, np.ndarray) and data.dtype.kind != "O":
        return data.ndim
    return 1 + max((_nesting(item, element) for item in data), default=0)


def _times(data: Any, dtype: np.dtype) -> np.ndarray:
    """NumPy would cut them to the unit, or let them overflow, without a word."""
    values, exact = np.asarray(data, dtype), np.asarray(data, f"{dtype.kind}8") if _has_unit(data) else None
    if exact is not None and not np.array_equal(values.astype(exact.dtype), exact, equal_nan=True):
        raise ValueError(f"{dtype.name} cannot hold these times exactly")
    return values


def _has_unit(data: Any) -> bool:
    return np.asarray(data).dtype.kind not in "iu"


def _leaves(data: Any, axes: int | None = None) -> tuple[list[Any], tuple[int, ...]]:
    """The items of nested sequences, or those so many ``axes`` in, and their shape. A container is an item."""
    items = [data]
    shape: tuple[int, ...] = ()
    while items and _is_sequence(items[0]) and len(shape) != axes:
        length = len(items[0])
        if not all(_is_sequence(item) and len(item) == length for item in items):
            raise ValueError("its rows differ in length; ragged data needs an index column")
        items, shape = [inner for item in items for inner in item], (*shape, length)
    return [items[0].item()] if isinstance(data, np.ndarray) and not data.ndim else items, shape


def _is_sequence(data: Any) -> bool:
    return isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and data.ndim > 0)


def _text(data: Any) -> np.ndarray:
    if isinstance(data, np.ndarray | np.datetime64):
        array = np.asarray(data.astype(str) if data.dtype.kind == "M" else data)
        items, shape = array.ravel().tolist(), array.shape
    else:
        items, shape = _leaves(data)
    if set(map(type, items)) - {str}:
        items = list(map(_text_item, items))
    return object_array(items, shape)


def _text_item(item: Any) -> str | bytes:
    if isinstance(item, str | bytes):
        return as_text(item)
    if isinstance(item, datetime.date | datetime.time):
        return item.isoformat()
    if isinstance(item, np.ndarray) and not item.ndim:
        return _text_item(item.item())
    raise ValueError("its rows differ in length" if _is_sequence(item) else f"{item!r:.60} is not text")


def _numbers(data: Any, dtype: np.dtype) -> np.ndarray:
    try:
        values = np.asarray(data)
        if values.dtype.kind == "O":
            # As with h5py, None among floats is NaN.
            values = np.asarray(
                (np.where(np.equal(values, np.array(None)), np.nan, values) if dtype.kind == "f" else values).tolist()
            )
    except ValueError:
        raise ValueError("its rows differ in length; ragged data needs an index column") from None
    if values.dtype.kind not in "biufc":
        raise ValueError(f"{data!r:.60} is not numbers of one type")
    if values.dtype.kind == "f" and dtype.kind in "iu" and not isinstance(data, np.ndarray):
        # NumPy turns a list that mixes large and small integers into floats.
        items = np.asarray(data, dtype=object)
        if items.size and all(isinstance(item, int | np.integer) for item in items.flat):
            values = _integers(items)
    return values.astype(holding(dtype, values), copy=False)


def _integers(items: np.ndarray) -> np.ndarray:
    try:
        exact = [int(item) for item in items.flat]
        return np.array(exact, np.int64 if min(exact) < 0 else np.uint64).reshape(items.shape)
    except OverflowError:
        raise ValueError("no integer type holds all its values") from None


def holding(dtype: np.dtype, values: np.ndarray) -> np.dtype:
    """``dtype`` if it holds these numbers, else the narrowest type that holds them and all of ``dtype``.

    Rounding a float to a narrower one is not counted as a change, but overflowing to infinity is.
    """
    if values.dtype == dtype or not values.size or _fits(values, dtype):
        return dtype
    if dtype.kind in "biu" and values.dtype.kind in "biu":
        low, high = int(values.min()), int(values.max())
        for wider in map(np.dtype, ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8")):
            if np.can_cast(dtype, wider) and np.iinfo(wider).min <= low and high <= np.iinfo(wider).max:
                return wider
        raise ValueError(f"no integer type holds both {dtype.name} and the range {low} to {high}")
    wider = np.promote_types(dtype, values.dtype)
    if values.dtype.kind in "iu" and not _fits(values, wider):
        raise ValueError(f"{wider.name} cannot hold integers this large exactly")
    return wider


def _fits(values: np.ndarray, dtype: np.dtype) -> bool:
    if values.dtype.kind == "c" and dtype.kind != "c":
        return False
    if dtype.kind in "iu" and values.dtype.kind in "biu":
        return np.iinfo(dtype).min <= int(values.min()) and int(values.max()) <= np.iinfo(dtype).max
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
    if dtype.kind in "fc" and values.dtype.kind in "iu":
        with np.errstate(all="ignore"):
            return bool((np.isfinite(cast) & (cast.real.astype(values.dtype) == values)).all())
    if dtype.kind in "fc":
        return bool((np.isfinite(cast) == np.isfinite(values)).all())
    return bool((cast == values).all())


def _rows(data: Any, dtype: np.dtype, encode_reference: ReferenceEncoder) -> np.ndarray:
    fields = fields_of(dtype)
    columns: list[Any]
    if isinstance(data, np.ndarray | np.void) and data.dtype.names:
        if len(data.dtype.names) != len(fields):
            raise ValueError(f"its rows have {len(data.dtype.names)} fields where {len(fields)} are due")
        order = dtype.names if set(data.dtype.names) == set(dtype.names or ()) else data.dtype.names
        columns, shape = [np.asarray(data)[name] for name in order or ()], data.shape
    elif not hasattr(data, "__len__") or isinstance(data, str | bytes):
        raise ValueError(f"{data!r:.60} is not a row of {len(fields)} fields")
    elif len(data) and not _is_row(data[0], fields[0][1]):
        columns, shape = list(data), ()
    elif set(map(len, data)) - {len(fields)}:
        raise ValueError(f"not all its rows have {len(fields)} fields")
    else:
        columns, shape = list(zip(*data, strict=True)) or [[]] * len(fields), (len(data),)
    if len(columns) != len(fields):
        raise ValueError(f"a row has {len(columns)} fields where {len(fields)} are due")
    arrays = [
        as_values(column, field.base, encode_reference) for column, (_, field) in zip(columns, fields, strict=True)
    ]
    for array, (name, field) in zip(arrays, fields, strict=True):
        if field.base.kind in "biu" and array.dtype.kind not in "biu":
            raise ValueError(f"its field {name!r} is for integers, and not all the values are such")
    rows = np.empty(
        shape, [(name, array.dtype, field.shape) for array, (name, field) in zip(arrays, fields, strict=True)]
    )
    for array, (name, _) in zip(arrays, fields, strict=True):
        rows[name] = array
    return rows


def _is_row(item: Any, first_field: np.dtype) -> bool:
    """Whether the first item of some data is a row, and not the first field of a single row."""
    if not (_is_sequence(item) or isinstance(item, np.void)):
        return False
    is_nested = first_field.names is not None or first_field.subdtype is not None
    return not is_nested or (len(item) > 0 and (_is_sequence(item[0]) or isinstance(item[0], np.void)))


def natural_dtype(data: Any) -> np.dtype | None:
    """The element type that numbers or text have of themselves, or ``None`` for any other data."""
    if isinstance(data, np.ndarray | np.generic) and (data.dtype.kind != "O" or data.dtype.metadata):
        return logical_dtype(data.dtype)
    first = first_leaf(data)
    if isinstance(first, str | datetime.date | datetime.time):
        return TEXT
    if isinstance(first, bytes):
        return BYTES
    if isinstance(first, np.generic | np.ndarray):
        return logical_dtype(first.dtype)
    if type(first) is int and _has_huge_integer(data):
        return np.dtype(np.uint64)
    return np.dtype(type(first)) if type(first) in (bool, int, float, complex) else None


def _has_huge_integer(data: Any) -> bool:
    try:
        np.asarray(data, np.int64)
    except OverflowError:
        return all(type(item) is int for item in np.asarray(data, dtype=object).flat)
    except (TypeError, ValueError):
        pass
    return False


def first_leaf(data: Any) -> Any:
    """The first item that is not ``None`` in nested sequences, or the empty sequence where that ends."""
    while _is_sequence(data) and len(data):
        # The rows of an np.matrix are matrices again, without end.
        items = np.asarray(data) if isinstance(data, np.ndarray) else data
        data = next((item for item in items if item is not None), None)
    return data.item() if isinstance(data, np.ndarray) and not data.ndim and data.dtype.kind == "O" else data
