"""Attributes to and from JSON.

Every attribute that JSON can hold is a plain one, which any Zarr reader sees. A note in the reserved
attribute adds what JSON loses: the NumPy type, and the value itself where there is no plain form.
"""

import warnings
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmf_zarr.errors import CompatibilityWarning, UnsupportedDataError
from hdmf_zarr.model.dtypes import TEXT, Kind, describe, from_description, holds, kind_of, logical_dtype, tags
from hdmf_zarr.model.json_values import REFERENCE_KEY, from_json, to_json
from hdmf_zarr.model.references import NULL, Reference, map_references
from hdmf_zarr.model.text import escape, text_array

RESERVED = "_HDMF_ZARR"
LINKS = "_LINKS"
DTYPE = "_DTYPE"
REFERENCE_FIELDS = "_REFERENCE_FIELDS"
DIMENSION_LABELS = "_ARRAY_DIMENSIONS"
SPEC_LOCATION = ".specloc"

STRUCTURAL = frozenset({RESERVED, LINKS, DTYPE, REFERENCE_FIELDS, DIMENSION_LABELS})
# hdmf-zarr 0.14 would act on these as well.
_NEVER_PLAIN = STRUCTURAL | {"zarr_dtype", "zarr_link"}
# hdmf-zarr 0.14 refuses null, and "NaN" where a number is due. Absent, these mean "unknown", so it is not misled.
_UNKNOWN_WHEN_ABSENT = frozenset({"resolution"})


@dataclass(frozen=True)
class NoValue:
    """An attribute that has a type but no value, as HDF5 allows."""

    dtype: np.dtype | None = None


class FixedText(str):
    """Text that its source held in a fixed width. Only a return to HDF5 uses the ``dtype``."""

    dtype: np.dtype


def scalar_of(array: np.ndarray) -> Any:
    """The element of a 0-d array, in a form that keeps its type."""
    if "width" in tags(array.dtype) and isinstance(array.item(), str):
        text = FixedText(array.item())
        text.dtype = array.dtype
        return text
    return array if "enum" in tags(array.dtype) or not array.dtype.isnative else array[()]


def encode_attributes(attributes: Mapping[str, Any], path: str, *, warn: bool = True) -> dict[str, Any]:
    """The JSON attributes of a node, the reserved one included where it has something to say."""
    plain: dict[str, Any] = {}
    notes: dict[str, Any] = {}
    for name, value in attributes.items():
        if type(value) is str and value.isascii() and name not in _NEVER_PLAIN:
            plain[name] = value
            continue
        try:
            encoded, note, is_finite = _encode(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise UnsupportedDataError(f"cannot store the attribute {name!r} of {path}: {error}") from error
        unknown = not is_finite and encoded == "NaN" and name in _UNKNOWN_WHEN_ABSENT
        if encoded is None or unknown or name in _NEVER_PLAIN:
            note = {**note, "value": encoded}
        else:
            plain[name] = encoded
            if warn and not is_finite:
                message = f"the attribute {name!r} of {path} is not finite; hdmf-zarr 0.14 may refuse this store"
                warnings.warn(message, CompatibilityWarning, stacklevel=2)
        if note:
            notes[name] = note
    return {**plain, RESERVED: {"attributes": notes}} if notes else plain


def _encode(value: Any) -> tuple[Any, dict[str, Any], bool]:
    """The JSON value, its note, and whether all its numbers are finite."""
    if isinstance(value, float) and np.isfinite(value):
        return float(value), {}, True
    if isinstance(value, Reference):
        return {REFERENCE_KEY: value.to_json()}, {}, True
    if value is None or isinstance(value, NoValue):
        return None, {} if value is None or value.dtype is None else {"dtype": describe(value.dtype)}, True
    if isinstance(value, FixedText):
        value = np.array(str(value), value.dtype)
    if _is_plain_json(value):
        return _as_lists(value), {}, True
    array = np.asarray(value, dtype=object) if isinstance(value, str | bytes) else np.asarray(value)
    if array.dtype.kind in "US" and not isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value, dtype=object)
    dtype = logical_dtype(array.dtype)
    if kind_of(dtype) is Kind.TEXT:
        array = array.astype(str) if array.dtype.kind == "M" else array
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise TypeError(f"{value!r:.60} is neither text nor numbers of one type")
        array = text_array(array)
    note = {"dtype": describe(dtype), **({"shape": list(array.shape)} if array.ndim else {})}
    return to_json(array, dtype), note, dtype.kind != "f" or bool(np.isfinite(array).all())


def _is_plain_json(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain_json, value))
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain_json(item) for key, item in value.items())
    if isinstance(value, str):
        return escape(value) == value
    return type(value) in (bool, int) or (isinstance(value, float) and bool(np.isfinite(value)))


def _as_lists(value: Any) -> Any:
    return [_as_lists(item) for item in value] if isinstance(value, list | tuple) else value


def decode_attributes(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The user's attributes, with their types, from a node's JSON attributes."""
    notes = stored.get(RESERVED, {}).get("attributes", {})
    decoded = {name: _decode(value, notes.get(name)) for name, value in stored.items() if name not in STRUCTURAL}
    for name, note in notes.items():
        if "value" in note and name not in decoded:
            decoded[name] = _decode(note["value"], note)
    return decoded


def _decode(value: Any, note: dict[str, Any] | None) -> Any:
    if note and "dtype" in note:
        dtype = from_description(note["dtype"])
        if value is None:
            return NoValue(dtype)
        try:
            array = from_json(value, dtype, tuple(note.get("shape", ())))
        except ValueError:
            pass
        else:
            # A value that the type cannot give back was put there by another writer, and stands. But older
            # stores have long doubles with any padding, which no type gives back.
            if holds(dtype, Kind.OPAQUE) or to_json(array, dtype) == value:
                return array if array.ndim or holds(dtype, Kind.REFERENCE) else scalar_of(array)
    if type(value) is float:
        return np.float64(value)
    if isinstance(value, dict) and REFERENCE_KEY in value:
        return Reference.from_json(value[REFERENCE_KEY])
    return NoValue() if value is None else value


def update_attributes(
    stored: Mapping[str, Any], changes: Mapping[str, Any], removed: set[str], path: str
) -> dict[str, Any]:
    """JSON attributes with some set and some removed. All others stay exactly as they are."""
    encoded = encode_attributes(changes, path)
    gone = removed | set(changes)
    reserved = dict(stored.get(RESERVED, {}))
    notes = {name: note for name, note in reserved.pop("attributes", {}).items() if name not in gone}
    notes |= encoded.pop(RESERVED, {}).get("attributes", {})
    reserved |= {"attributes": notes} if notes else {}
    kept = {name: value for name, value in stored.items() if name != RESERVED and name not in removed - STRUCTURAL}
    for name in set(changes) - set(encoded) - STRUCTURAL:
        kept.pop(name, None)
    return kept | encoded | ({RESERVED: reserved} if reserved else {})


def map_attribute_references(attributes: dict[str, Any], translate: Callable[[Reference], Reference]) -> dict[str, Any]:
    def translate_element(element: str) -> str:
        return NULL if element == NULL else translate(Reference.from_element(element)).to_element()

    def visit(value: Any) -> Any:
        if isinstance(value, Reference):
            return translate(value)
        if isinstance(value, np.ndarray) and value.dtype.hasobject and holds(value.dtype, Kind.REFERENCE):
            return map_references(value, value.dtype, translate_element).astype(value.dtype)
        return value

    return {name: visit(value) for name, value in attributes.items()}


def references_in(attributes: dict[str, Any]) -> list[Reference]:
    found: list[Reference] = []

    def note(reference: Reference) -> Reference:
        found.append(reference)
        return reference

    map_attribute_references(attributes, note)
    return found


def same_value(left: Any, right: Any) -> bool:
    """Whether two attribute values are equal as values, whatever their Python types."""
    if left is right:
        return True
    try:
        return bool(_comparable(left) == _comparable(right))
    except (TypeError, ValueError):
        return False


def _comparable(value: Any) -> Any:
    encoded, note, is_finite = _encode(np.asarray(value, dtype=TEXT) if isinstance(value, bytes) else value)
    is_opaque = "dtype" in note and holds(from_description(note["dtype"]), Kind.OPAQUE)  # which is encoded as text
    return encoded, is_finite, is_opaque, 0 in note.get("shape", ()) and len(note["shape"]) > 1 and note["shape"]


def labels_in(attributes: Mapping[str, Any], shape: Sized) -> tuple[str, ...] | None:
    """The labels in an array's stored attributes, if there is one for each axis."""
    labels = attributes.get(DIMENSION_LABELS)
    is_sound = isinstance(labels, list) and len(labels) == len(shape) and set(map(type, labels)) == {str}
    return tuple(attributes[DIMENSION_LABELS]) if is_sound else None
