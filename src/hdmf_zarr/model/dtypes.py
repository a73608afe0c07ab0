"""Element types, as NumPy dtypes that carry metadata in the way h5py's do.

In memory, text of every kind is ``str``, or ``bytes`` where it is not UTF-8. A reference is a
string (see ``references``). Dtypes compare equal whatever their metadata, so ask ``kind_of``.
"""

from enum import Enum
from typing import Any

import numpy as np

TEXT = np.dtype(object, metadata={"vlen": str})
BYTES = np.dtype(object, metadata={"vlen": bytes})
REFERENCE = np.dtype(object, metadata={"reference": "object"})
REGION = np.dtype(object, metadata={"reference": "region"})

_NAMED = {"text": TEXT, "bytes": BYTES, "reference": REFERENCE, "region": REGION}


class Kind(Enum):
    NUMBER = "number"
    TEXT = "text"
    REFERENCE = "reference"
    COMPOUND = "compound"
    SUBARRAY = "subarray"
    RAGGED = "ragged"
    OPAQUE = "opaque"


def kind_of(dtype: np.dtype) -> Kind:
    if dtype.kind in "biufc":
        return Kind.OPAQUE if dtype.char in "gG" else Kind.NUMBER
    if dtype.names is not None:
        return Kind.COMPOUND
    if dtype.subdtype is not None:
        return Kind.SUBARRAY
    if dtype.kind != "O":
        return Kind.OPAQUE
    if "reference" in tags(dtype):
        return Kind.REFERENCE
    return Kind.TEXT if tags(dtype).get("vlen", str) in (str, bytes) else Kind.RAGGED


def tags(dtype: np.dtype) -> Any:
    return dtype.metadata or {}


def fields_of(dtype: np.dtype) -> list[tuple[str, np.dtype]]:
    return [(name, dtype[name]) for name in dtype.names or ()]


def fixed_text(python_type: type, width: int) -> np.dtype:
    """Text that its source held in ``width`` bytes. Only a return to HDF5 uses the width."""
    return np.dtype(object, metadata={"vlen": python_type, "width": width})


def ragged(element: np.dtype) -> np.dtype:
    return np.dtype(object, metadata={"vlen": element})


def null_of(dtype: np.dtype) -> np.dtype:
    """The type of an array of no rows that stands for HDF5's dataset without a shape, which h5py calls ``Empty``."""
    return np.dtype(dtype, metadata={**tags(dtype), "null": True})


def is_null(dtype: np.dtype, shape: tuple[int, ...]) -> bool:
    """With its first row, such an array becomes an ordinary one."""
    return shape == (0,) and "null" in tags(dtype)


def holds(dtype: np.dtype, kind: Kind) -> bool:
    """Whether the type, or any part of it, is of this kind."""
    own = kind_of(dtype)
    if own is kind:
        return True
    if own is Kind.COMPOUND:
        return any(holds(field, kind) for _, field in fields_of(dtype))
    if own is Kind.SUBARRAY:
        return holds(dtype.base, kind)
    return own is Kind.RAGGED and holds(tags(dtype)["vlen"], kind)


def reference_fields(dtype: np.dtype) -> list[str]:
    return [name for name, field in fields_of(dtype) if kind_of(field) is Kind.REFERENCE]


def logical_dtype(dtype: np.dtype) -> np.dtype:
    """The element type for a dtype from NumPy or h5py. Compounds lose their padding."""
    if dtype.names is not None:
        return np.dtype([(name, logical_dtype(field)) for name, field in fields_of(dtype)])
    if dtype.subdtype is not None:
        return np.dtype((logical_dtype(dtype.base), dtype.shape))
    if dtype.kind in "UTM":
        return TEXT
    if dtype.kind == "S":
        return fixed_text(str if tags(dtype).get("h5py_encoding") == "utf-8" else bytes, dtype.itemsize)
    if dtype.kind != "O":
        return dtype
    if "ref" in tags(dtype):
        return REGION if tags(dtype)["ref"].__name__ == "RegionReference" else REFERENCE
    if kind_of(dtype) is Kind.RAGGED:
        return ragged(logical_dtype(np.dtype(tags(dtype)["vlen"])))
    return dtype if dtype.metadata else TEXT


def describe(dtype: np.dtype) -> Any:
    """A JSON form of the type, which ``from_description`` reads."""
    description = _describe_elements(dtype)
    return {"null": description} if "null" in tags(dtype) else description


def _describe_elements(dtype: np.dtype) -> Any:
    kind = kind_of(dtype)
    if kind is Kind.TEXT:
        name = "bytes" if tags(dtype).get("vlen") is bytes else "text"
        return {"fixed": name, "width": tags(dtype)["width"]} if "width" in tags(dtype) else name
    if kind is Kind.REFERENCE:
        return "region" if tags(dtype)["reference"] == "region" else "reference"
    if kind is Kind.COMPOUND:
        return {"fields": [[name, describe(field)] for name, field in fields_of(dtype)]}
    if kind is Kind.SUBARRAY:
        return {"array": describe(dtype.base), "shape": list(dtype.shape)}
    if kind is Kind.RAGGED:
        return {"ragged": describe(tags(dtype)["vlen"])}
    if "enum" in tags(dtype):
        return {"enum": {name: int(value) for name, value in tags(dtype)["enum"].items()}, "base": dtype.str}
    return dtype.str


def from_description(description: Any) -> np.dtype:
    match description:
        case str() if description in _NAMED:
            return _NAMED[description]
        case str() if description[:1] in "<>|" and description[1:2] in "biufcVmM" and "," not in description:
            return np.dtype(description)
        case {"fixed": "text" | "bytes" as name, "width": int(width)}:
            return fixed_text(str if name == "text" else bytes, width)
        case {"fields": list(fields)}:
            return np.dtype([(name, from_description(field)) for name, field in fields])
        case {"array": element, "shape": list(shape)}:
            return np.dtype((from_description(element), tuple(shape)))
        case {"null": element}:
            return null_of(from_description(element))
        case {"ragged": element}:
            return ragged(from_description(element))
        case {"enum": dict(members), "base": str(base)}:
            return np.dtype(from_description(base).str, metadata={"enum": members})
    raise ValueError(f"unknown element type {description!r:.80}")


def type_name(dtype: np.dtype) -> str:
    """A short name for people to read."""
    kind = kind_of(dtype)
    if kind is Kind.COMPOUND:
        return "{" + ", ".join(f"{name}: {type_name(field)}" for name, field in fields_of(dtype)) + "}"
    return dtype.name if kind is Kind.NUMBER else kind.value
