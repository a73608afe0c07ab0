"""The ``.zattrs`` of a node: the user's attributes, and those in which hdmf-zarr keeps its own matters."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from hdmf_zarr.legacy.pointers import Pointers, check_pointer
from hdmf_zarr.model.attributes import DIMENSION_LABELS, NoValue, encode_attributes
from hdmf_zarr.model.dtypes import REFERENCE
from hdmf_zarr.model.json_values import REFERENCE_KEY

DTYPE, LINKS = "zarr_dtype", "zarr_link"
STRUCTURAL = frozenset({DTYPE, LINKS, DIMENSION_LABELS})
_MAX_NESTING = 32


def attribute_value(name: str, value: Any, path: str, pointers: Pointers) -> Any:
    """A value that cannot be carried over is a ``ValueError``."""
    if type(value) is str and value.isascii():
        return value
    if value is None:
        return NoValue()
    if type(value) is float:
        return np.float64(value)
    if _is_reference(value):
        return pointers.reference(_pointer(value))
    if _nests_deeper(value, _MAX_NESTING):
        raise ValueError(f"it is nested more than {_MAX_NESTING} deep")
    if isinstance(value, list) and value and all(map(_is_reference, value)):
        return np.array([pointers.reference(_pointer(item)).to_element() for item in value], REFERENCE)
    encode_attributes({name: value}, path, warn=False)
    return value


def pointers_in(attributes: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The links and references that are well formed."""
    links = attributes.get(LINKS)
    references = [_pointer(value) for value in attributes.values() if _is_reference(value)]
    for fields in references + (links if isinstance(links, list) else []):
        with suppress(ValueError):
            yield check_pointer(fields)


def _is_reference(value: Any) -> bool:
    return isinstance(value, dict) and (value.get(DTYPE) in ("object", "region") or REFERENCE_KEY in value)


def _pointer(value: dict[str, Any]) -> Any:
    return value.get(REFERENCE_KEY, value.get("value"))


def _nests_deeper(value: Any, depth: int) -> bool:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(depth == 0 or _nests_deeper(member, depth - 1) for member in members)
