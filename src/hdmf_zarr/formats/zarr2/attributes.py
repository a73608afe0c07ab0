"""The ``.zattrs`` of a node: the user's attributes, and those in which hdmf-zarr keeps its own matters."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from hdmf_zarr.errors import DamagedChunkError
from hdmf_zarr.formats.zarr2.link_sources import LinkSources, check_pointer
from hdmf_zarr.model.attributes import DIMENSION_LABELS, NoValue, decode_attributes, encode_attributes
from hdmf_zarr.model.dtypes import REFERENCE
from hdmf_zarr.model.json_values import REFERENCE_KEY
from hdmf_zarr.model.nodes import LinkNode, Tree
from hdmf_zarr.model.schema import Spec, specs_by_path

DTYPE, LINKS = "zarr_dtype", "zarr_link"
STRUCTURAL = frozenset({DTYPE, LINKS, DIMENSION_LABELS})
_MAX_NESTING = 32
_UNSIGNED: dict[Any, str] = {"uint": "uint32", **{name: name for name in ("uint8", "uint16", "uint32", "uint64")}}


def attribute_value(name: str, value: Any, path: str, link_sources: LinkSources) -> Any:
    """A value that cannot be carried over is a ``ValueError``."""
    if type(value) is str and value.isascii():
        return value
    if value is None:
        return NoValue()
    if type(value) is float:
        return np.float64(value)
    if _is_reference(value):
        return link_sources.reference(_pointer(value))
    if _nests_deeper(value, _MAX_NESTING):
        raise ValueError(f"it is nested more than {_MAX_NESTING} deep")
    if isinstance(value, list) and value and all(map(_is_reference, value)):
        return np.array([link_sources.reference(_pointer(item)).to_element() for item in value], REFERENCE)
    return decode_attributes(encode_attributes({name: value}, path, warn=False))[name]


def restore_unsigned(tree: Tree) -> None:
    """JSON has one kind of integer, and hdmf refuses it for an attribute that the schema declares unsigned."""
    candidates = [
        (path, node.attributes, name)
        for path, node in tree.items()
        if not isinstance(node, LinkNode)
        for name, value in node.attributes.items()
        if _could_be_unsigned(value)
    ]
    specs: dict[str, list[Spec]] = {}
    with suppress(DamagedChunkError):  # loading the schemas reports that
        specs = specs_by_path(tree) if candidates else {}
    for path, attributes, name in candidates:
        with suppress(TypeError, AttributeError, LookupError):
            members = (member for spec in specs[path] for member in spec.get("attributes") or ())
            declared = next((member["dtype"] for member in members if member["name"] == name), None)
            values = np.array(attributes[name], np.uint64)
            attributes[name] = values.astype(np.promote_types(_UNSIGNED[declared], np.min_scalar_type(values.max())))[
                ()
            ]


def _could_be_unsigned(value: Any) -> bool:
    numbers = value if isinstance(value, list) else [value]
    return bool(numbers) and all(type(number) is int and 0 <= number < 2**64 for number in numbers)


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
