"""LINDI's attributes and elements as our own."""

from typing import Any

import numpy as np

from hdmf_zarr.model.attributes import RESERVED, decode_attributes
from hdmf_zarr.model.dtypes import REFERENCE, TEXT, Kind, fields_of, kind_of
from hdmf_zarr.model.json_values import REFERENCE_KEY
from hdmf_zarr.model.references import NULL, Reference
from hdmf_zarr.model.text import as_text, object_array, text_array
from hdmf_zarr.virtual.lindi import names


class Values:
    """``object_ids`` has the id of each node that has one, against which references are checked."""

    def __init__(self, object_ids: dict[str, Any]) -> None:
        self._object_ids = object_ids

    def reference(self, value: Any) -> Reference:
        fields = value[REFERENCE_KEY]
        reference = Reference.from_json(fields)
        if reference.is_external or reference.region is not None:
            raise ValueError(f"the reference {fields!r:.120} is not to an object of this file")
        if (due := fields.get("object_id")) is not None and self._object_ids.get(reference.path, due) != due:
            raise ValueError(f"a reference to {reference.path} is to an object with another id")
        return reference

    def attributes(self, stored: dict[str, Any], notes: dict[str, Any]) -> dict[str, Any]:
        return {
            name: self._attribute(value, notes.get(name)) for name, value in stored.items() if name not in names.MARKS
        }

    def _attribute(self, value: Any, note: Any) -> Any:
        if isinstance(value, dict) and REFERENCE_KEY in value:
            return self.reference(value)
        if note is None and (isinstance(value, list) or value in names.NON_FINITE):
            return self._array(value)
        if note is None and not isinstance(value, float):
            return value
        return decode_attributes({"value": value, RESERVED: {"attributes": {"value": note or {}}}})["value"]

    def _array(self, value: Any) -> Any:
        cells = np.array(value, dtype=object)
        items = cells.ravel().tolist()
        if not items:
            return value
        if all(type(item) in (int, float) or item in names.NON_FINITE for item in items):
            is_float = not all(type(item) is int for item in items)
            return cells.astype(float)[()] if is_float else _integers(value)
        if all(isinstance(item, dict) and REFERENCE_KEY in item for item in items):
            return self.elements(cells, REFERENCE).astype(REFERENCE)
        if all(type(item) is bool for item in items):
            return cells.astype(bool)
        return cells.astype(TEXT) if all(type(item) is str for item in items) else value

    def elements(self, stored: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Stored elements as values of ``dtype``."""
        kind = kind_of(dtype)
        if stored.dtype.kind in "SU":
            return text_array(stored)
        if kind is Kind.COMPOUND:
            rows = np.empty(stored.shape, dtype)
            for (name, field), column in zip(fields_of(dtype), columns_of(stored, dtype), strict=True):
                rows[name] = self.elements(column, field.base)
            return rows
        if stored.dtype.kind != "O":
            return stored.astype(dtype, copy=False)
        items = stored.ravel().tolist()
        if kind is Kind.REFERENCE:
            return object_array(self._paths(items), stored.shape)
        if kind is Kind.TEXT and all(isinstance(item, str | bytes) for item in items):
            return object_array(list(map(as_text, items)), stored.shape)
        if kind is Kind.NUMBER and (dtype.kind == "f" or all(isinstance(item, int) for item in items)):
            return np.array(items, dtype).reshape(stored.shape)
        raise ValueError(f"not all of its elements are of type {kind.value}")

    def _paths(self, items: list[Any]) -> list[str]:
        known: dict[Any, str] = {None: NULL}
        keys = [None if item is None else tuple(item[REFERENCE_KEY].items()) for item in items]
        for key in set(keys) - {None}:
            known[key] = self.reference({REFERENCE_KEY: dict(key or ())}).path
        return [known[key] for key in keys]


def _integers(value: Any) -> Any:
    array = np.array(value)
    return array if array.dtype.kind in "iu" else value


def columns_of(stored: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    """The fields of rows, which are NumPy's records or lists."""
    if stored.dtype.names:
        return [stored[name] for name in stored.dtype.names]
    rows, width = stored.ravel().tolist(), len(fields_of(dtype))
    if not all(isinstance(row, list) and len(row) == width for row in rows):
        raise ValueError(f"not all of its rows have {width} fields")
    return [object_array([row[position] for row in rows], stored.shape) for position in range(width)]


def text_or_reference(items: np.ndarray, default: np.dtype) -> np.dtype:
    """LINDI declares both in the same way, so the values decide."""
    first = next((item for item in items.flat if item is not None), None)
    return default if first is None and not items.size else TEXT if isinstance(first, str | bytes) else REFERENCE
