"""What users assign or append to an array, checked and brought into its type and shape."""

from typing import Any

import numpy as np
from numpy.lib import recfunctions
from numpy.lib.array_utils import normalize_axis_index

from hdmf_zarr.chunks.selection import parse_selection
from hdmf_zarr.edit.buffer import ArrayBuffer
from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.model.casting import ReferenceEncoder, as_values, natural_dtype
from hdmf_zarr.model.dtypes import Kind, holds, kind_of
from hdmf_zarr.model.elements import blank
from hdmf_zarr.model.references import NULL


def path_element(target: Any) -> str:
    """The encoder for references where no IO is at hand, so that they have to be given as paths."""
    if target is not None and not isinstance(target, str):
        raise ValueError(f"{target!r:.60} is not a path")
    return target or NULL


def assign(array: ArrayBuffer, key: Any, value: Any, encode_reference: ReferenceEncoder) -> None:
    value = _computed(value)
    with array.editor.lock:
        shape, dtype = array.metadata.shape, array.metadata.dtype
        selection = parse_selection(key, shape)
        selection.check_fields(dtype, array.path)
        names, wanted = list(selection.fields), dtype
        if names:
            wanted = dtype[names[0]].base if len(names) == 1 else recfunctions.repack_fields(dtype[names])
        values = _as_values(array, value, wanted, encode_reference)
        if kind_of(wanted) is Kind.RAGGED and values.shape == (0,):
            values = blank((), wanted)  # an empty row
        may_widen = len(shape) == 1 and not names and dtype.kind in "iu" and values.dtype.kind in "iu"
        if values.dtype != wanted and not may_widen:
            raise UnsupportedDataError(
                f"{array.path} holds {wanted}, which would alter these values; convert them first"
            )
        if names:
            rows = array.peek(selection)
            rows[names[0] if len(names) == 1 else names] = values
            values = rows
        while values.ndim > len(selection.shape) and values.shape[0] == 1:
            values = values[0, ...]
        try:
            values = np.broadcast_to(values, selection.shape)
        except ValueError:
            raise UnsupportedDataError(
                f"cannot assign shape {values.shape} to shape {selection.shape} of {array.path}"
            ) from None
        array.write(selection, values.reshape(selection.buffer_shape))


def append(array: ArrayBuffer, data: Any, encode_reference: ReferenceEncoder, axis: int) -> None:
    data = _computed(data)
    with array.editor.lock:
        shape, own = array.metadata.shape, array.metadata.dtype
        axis = normalize_axis_index(axis, len(shape), array.path)
        if hasattr(data, "__len__") and not len(data) and axis == 0:
            return
        dtype, is_empty = own, axis == 0 and not shape[0]
        if is_empty and not own.names and not holds(own, Kind.REFERENCE) and not holds(own, Kind.RAGGED):
            dtype = _type_for_first_rows(array, data)
        values = _as_values(array, data, dtype, encode_reference)
        fits = values.ndim == len(shape) and all(
            a == b for i, (a, b) in enumerate(zip(values.shape, shape, strict=True)) if i != axis
        )
        if is_empty and values.ndim and (not fits or dtype.kind != own.kind):
            array.recreate((0, *values.shape[1:]), dtype)
        elif not fits:
            raise UnsupportedDataError(f"cannot append shape {values.shape} to {array.path}, whose shape is {shape}")
        array.append(values, axis)


def _type_for_first_rows(array: ArrayBuffer, data: Any) -> np.dtype:
    """An empty column's type was only a guess, and must not round these rows or later ones like them."""
    guess, natural = array.metadata.dtype, natural_dtype(data)
    if natural is None:
        return guess
    if (natural.kind == "O", natural.kind == "b") != (guess.kind == "O", guess.kind == "b"):
        return natural
    if guess.kind != "f" or natural.kind not in "iuf":
        return guess
    wider = np.promote_types(guess, natural)
    exact = _as_values(array, data, natural, path_element)
    is_rounded = exact.dtype.kind in "iu" and exact.astype(wider).tolist() != exact.tolist()
    return exact.dtype if is_rounded else wider


def _computed(data: Any) -> Any:
    """Before the lock is taken, because a lazy array may read this store from other threads."""
    return np.asarray(data) if hasattr(data, "__array__") and not isinstance(data, np.void) else data


def _as_values(array: ArrayBuffer, data: Any, dtype: np.dtype, encode_reference: ReferenceEncoder) -> np.ndarray:
    try:
        return as_values(data, dtype, encode_reference)
    except ValueError as error:
        raise UnsupportedDataError(f"cannot store these values in {array.path}: {error}") from error
