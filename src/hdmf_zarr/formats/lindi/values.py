"""LINDI's attributes and elements as our own, and ours as LINDI's. What it would read as something else is refused."""

from functools import cache
from typing import Any

import numpy as np

from hdmf_zarr.formats.lindi import names
from hdmf_zarr.formats.zarr2.elements import as_values
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import RESERVED, SPEC_LOCATION, NoValue, decode_attributes, encode_attributes
from hdmf_zarr.model.dtypes import REFERENCE, REGION, TEXT, Kind, fields_of, kind_of, tags
from hdmf_zarr.model.json_values import REFERENCE_KEY
from hdmf_zarr.model.nodes import Tree, object_id, root_of
from hdmf_zarr.model.references import NULL, Reference, map_references
from hdmf_zarr.model.schema import spec_location
from hdmf_zarr.model.text import escape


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
        """Stored elements as values of ``dtype``. Each distinct reference is checked once."""
        path_of = cache(lambda fields: self.reference({REFERENCE_KEY: dict(fields)}).path)
        return as_values(stored, dtype, lambda item: path_of(tuple(item[REFERENCE_KEY].items())))


def _integers(value: Any) -> Any:
    array = np.array(value)
    return array if array.dtype.kind in "iu" else value


def text_or_reference(items: np.ndarray, default: np.dtype) -> np.dtype:
    """LINDI declares both in the same way, so the values decide."""
    first = next((item for item in items.flat if item is not None), None)
    return default if first is None and not items.size else TEXT if isinstance(first, str | bytes) else REFERENCE


class InexpressibleError(ValueError):
    pass


class LindiEncoder:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def reference(self, reference: Reference) -> dict[str, Any]:
        if reference.is_external or reference.region is not None:
            raise InexpressibleError("it refers to a region, or to another file")
        ids = {
            "object_id": object_id(self._tree.get(reference.path)),
            "source_object_id": object_id(root_of(self._tree)),
        }
        return {REFERENCE_KEY: reference.to_json() | ids}

    def attributes(self, attributes: dict[str, Any], path: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The JSON attributes, and the notes that give them back their types."""
        plain, notes = {}, {}
        for name, value in attributes.items():
            if (path, name) == (paths.ROOT, SPEC_LOCATION) and (location := spec_location(attributes)) in self._tree:
                value = Reference(location or "")
            if problem := _attribute_problem(name, value):
                raise InexpressibleError(f"its attribute {name!r} {problem}")
            if isinstance(value, Reference):
                plain[name] = self.reference(value)
                continue
            encoded = encode_attributes({"value": value}, path, warn=False)
            plain[name] = encoded["value"]
            if RESERVED in encoded:
                notes[name] = encoded[RESERVED]["attributes"]["value"]
        return plain, notes

    def elements(self, values: np.ndarray, dtype: np.dtype) -> list[Any]:
        """The values of a type that ``is_spelled``, as nested lists."""
        if kind_of(dtype) is Kind.COMPOUND:
            columns = [self.elements(values[name], field) for name, field in fields_of(dtype)]
            return list(map(list, zip(*columns, strict=True)))
        if kind_of(dtype) is Kind.REFERENCE:
            values = map_references(values, dtype, self._element)
        elif kind_of(dtype) is Kind.TEXT and not all(type(item) is str for item in values.flat):
            raise InexpressibleError("its text is not UTF-8")
        items: list[Any] = values.tolist()
        return items

    def _element(self, element: str) -> Any:
        return None if element == NULL else self.reference(Reference.from_element(element))


def is_spelled(dtype: np.dtype, shape: tuple[int, ...]) -> bool:
    """Whether LINDI has a JSON form for these elements."""
    if kind_of(dtype) is Kind.COMPOUND:
        fields = [field for _, field in fields_of(dtype)]
        return len(shape) <= 1 and all(x.kind in "biuf" or (x.kind == "O" and is_spelled(x, ())) for x in fields)
    return kind_of(dtype) in (Kind.TEXT, Kind.REFERENCE) and tags(dtype) != tags(REGION)


def compound_fields(dtype: np.dtype) -> list[list[str]]:
    return [
        [name, names.REFERENCE_FIELD if kind_of(field) is Kind.REFERENCE else field.name]
        for name, field in fields_of(dtype)
    ]


def _attribute_problem(name: str, value: Any) -> str | None:
    if name in names.MARKS:
        return "has a name that LINDI reserves"
    if isinstance(value, NoValue):
        return "has no value"
    if isinstance(value, Reference):
        return None
    array = np.asarray(value, dtype=object) if isinstance(value, str | bytes) else np.asarray(value)
    if kind_of(array.dtype) is Kind.TEXT:
        if any(item in names.NON_FINITE for item in array.flat):
            return "is text that LINDI would read as a number"
        return "is text that is not plain UTF-8" if any(escape(item) != item for item in array.flat) else None
    if kind_of(array.dtype) is not Kind.NUMBER or array.dtype.kind == "c":
        return "is neither text, real numbers nor one reference"
    return None
