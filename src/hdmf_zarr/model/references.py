"""References, and their form as elements of an array.

An element is the target's path, ``""`` for a null reference, or a JSON object where a path is not
enough: for a target in another store, or for a region of an array.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmf_zarr.model import paths
from hdmf_zarr.model.dtypes import Kind, fields_of, holds, kind_of, tags
from hdmf_zarr.model.text import object_array

THIS_STORE = "."
NULL = ""


@dataclass(frozen=True)
class Reference:
    """A pointer to a node. ``source`` is ``"."``, or the location of another store or file."""

    path: str
    source: str = THIS_STORE
    region: Any = None

    @property
    def is_external(self) -> bool:
        return self.source != THIS_STORE

    def to_json(self) -> dict[str, Any]:
        region = {} if self.region is None else {"region": self.region}
        return {"source": self.source, "path": self.path, **region}

    @classmethod
    def from_json(cls, fields: Any) -> "Reference":
        match fields:
            case {"path": str(path)} if isinstance(source := fields.get("source") or THIS_STORE, str):
                return cls(paths.normalize(path), source, fields.get("region"))
        raise ValueError(f"malformed reference {fields!r:.120}")

    def to_element(self) -> str:
        if self.is_external or self.region is not None:
            return json.dumps(self.to_json(), separators=(",", ":"))
        return self.path

    @classmethod
    def from_element(cls, element: str) -> "Reference":
        return cls.from_json(json.loads(element)) if element.startswith("{") else cls(paths.normalize(element))


def map_references(values: np.ndarray, dtype: np.dtype, translate: Callable[[Any], Any]) -> np.ndarray:
    """A copy of ``values`` with each reference element translated, once per distinct element."""
    kind = kind_of(dtype)
    if kind is Kind.REFERENCE:
        items = values.ravel().tolist()
        table = {item: translate(item) for item in set(items)}
        return object_array([table[item] for item in items], values.shape)
    if not holds(dtype, Kind.REFERENCE):
        return values
    if kind is Kind.SUBARRAY:
        return map_references(values, dtype.base, translate)
    if kind is Kind.RAGGED:
        rows = [map_references(row, tags(dtype)["vlen"], translate) for row in values.ravel()]
        return object_array(rows, values.shape)
    mapped = values.copy()
    for name, field in fields_of(dtype):
        if holds(field, Kind.REFERENCE):
            mapped[name] = map_references(values[name], field, translate)
    return mapped


def distinct_references(values: np.ndarray, dtype: np.dtype) -> Iterator[str]:
    found: set[str] = set()
    map_references(values, dtype, found.add)
    return iter(found - {NULL})
