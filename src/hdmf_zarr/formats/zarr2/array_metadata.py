"""The ``.zarray`` document of a Zarr v2 array."""

import base64
import math
import re
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmf_zarr.codecs.compression import MAX_CHUNK_BYTES
from hdmf_zarr.formats.zarr3.array_metadata import MAX_AXES, MAX_ELEMENT_BYTES, chunk_coords, chunk_name
from hdmf_zarr.model.elements import fill_from_json
from hdmf_zarr.model.grid import Shape, grid_shape, is_inside

_SIMPLE_DTYPE = re.compile(r"\|O|[<>|]([biufcSUV]\d{1,8}|[Mm]8\[\w{1,8}\])")
_MAX_CODECS = 16


@dataclass(frozen=True, eq=False)
class Zarr2Metadata:
    shape: Shape
    chunks: Shape
    stored: np.dtype
    #: The numcodecs configurations of the filters and then the compressor: the order in which they were applied.
    codecs: list[dict[str, Any]]
    #: What an absent chunk holds, or ``None`` if the array has no value for that.
    fill: np.ndarray | None
    is_fortran: bool = False
    separator: str = "."

    @property
    def grid(self) -> Shape:
        return grid_shape(self.shape, self.chunks)

    @property
    def named_codecs(self) -> list[dict[str, Any]]:
        """Spelled as Zarr v3 spells codecs, to be shown."""
        return [{"name": str(config.get("id")), "configuration": config} for config in self.codecs]

    def chunk_name(self, coords: Shape) -> str:
        return chunk_name(coords, "v2", self.separator)

    def chunk_coords(self, name: str) -> Shape | None:
        """``None`` for a name that is not of a chunk inside the array."""
        coords = chunk_coords(name, len(self.shape), "v2", self.separator)
        return coords if coords is not None and is_inside(coords, self.grid) else None


def parse_metadata(document: dict[str, Any]) -> Zarr2Metadata:
    """Whatever is wrong with the document is a ``ValueError``."""
    try:
        return _parse(document)
    except KeyError as error:
        raise ValueError(f"its .zarray lacks {error}") from error
    except (TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise ValueError(f"its .zarray is malformed ({error})") from error


def _parse(document: dict[str, Any]) -> Zarr2Metadata:
    if document["zarr_format"] != 2:
        raise ValueError("its .zarray is not of Zarr v2")
    shape, chunks, stored = parse_shape(document["shape"]), parse_shape(document["chunks"]), _dtype(document["dtype"])
    if len(chunks) != len(shape) or (0 in chunks and 0 not in shape):
        raise ValueError(f"the chunks {chunks} do not go with the shape {shape}")
    chunks = tuple(max(1, step) for step in chunks)
    if math.prod(chunks) * stored.itemsize > MAX_CHUNK_BYTES or not 0 < stored.itemsize <= MAX_ELEMENT_BYTES:
        raise ValueError("a chunk is over the limit of 4 GiB, or an element is empty or over that of 64 MiB")
    order, separator = document["order"], document.get("dimension_separator") or "."
    if order not in ("C", "F") or separator not in (".", "/"):
        raise ValueError(f"the order {order!r:.20} or the separator {separator!r:.20} is unknown")
    filters, compressor = document.get("filters"), document["compressor"]
    codecs = ([] if filters is None else filters) + ([] if compressor is None else [compressor])
    if len(codecs) > _MAX_CODECS or not all(isinstance(spec, dict) and type(spec.get("id")) is str for spec in codecs):
        raise ValueError("its codecs are malformed")
    fill = (
        _object_fill(document["fill_value"], stored, codecs)
        if stored.hasobject
        else _fill(document["fill_value"], stored)
    )
    return Zarr2Metadata(shape, chunks, stored, codecs, fill, order == "F" and len(shape) > 1, separator)


def parse_shape(lengths: Any) -> Shape:
    is_sound = isinstance(lengths, list) and len(lengths) <= MAX_AXES
    if not is_sound or not all(type(n) is int and n >= 0 for n in lengths) or math.prod(filter(None, lengths)) >= 2**63:
        raise ValueError(f"a shape is not a list of at most {MAX_AXES} lengths, or has 2**63 elements or more")
    return tuple(lengths)


def simple_dtype(code: Any) -> np.dtype:
    if not isinstance(code, str) or not _SIMPLE_DTYPE.fullmatch(code):
        raise ValueError(f"the data type {code!r:.60} is unknown")
    return np.dtype(code)


def _dtype(description: Any) -> np.dtype:
    if not isinstance(description, list):
        return simple_dtype(description)
    # A field without a name is padding.
    names, formats, offsets, size = [], [], [], 0
    for name, element, *shape in description:
        field = np.dtype((_dtype(element), parse_shape(*shape))) if shape else _dtype(element)
        if name != "":
            names.append(name)
            formats.append(field)
            offsets.append(size)
        size += field.itemsize
    if not names or not all(field.itemsize for field in formats) or size > MAX_ELEMENT_BYTES:
        raise ValueError("its compound type is empty, has an empty field or is over the limit of 64 MiB")
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def _object_fill(value: Any, stored: np.dtype, codecs: list[dict[str, Any]]) -> np.ndarray | None:
    # hdmf-zarr leaves zarr's 0 here, which is no text and no reference.
    if stored.kind != "O" or not isinstance(value, str | None):
        return None
    if value and codecs and codecs[0]["id"] == "vlen-bytes":
        try:
            value = base64.b64decode(value, validate=True)
        except ValueError:
            return None
    return np.array(value or "", object)


def _fill(value: Any, stored: np.dtype) -> np.ndarray:
    if stored.kind in "Mm":
        # Given no fill value, zarr-python 3 leaves out the chunks that are all NaT.
        return (
            np.array("NaT", stored) if value in (None, "NaT") else fill_from_json(value, np.dtype("i8")).astype(stored)
        )
    if value is None or (stored.kind in "SUV" and value in (0, "")):
        return np.zeros((), stored)
    if stored.kind == "b" and value in (0, 1):
        return np.array(bool(value))
    if stored.kind in "SV" and len(base64.b64decode(value)) > stored.itemsize:
        raise ValueError("its fill value is larger than an element")
    fill = fill_from_json([value, 0] if stored.kind == "c" and not isinstance(value, list) else value, stored)
    check_code_points(fill)
    return fill


def check_code_points(values: np.ndarray) -> None:
    """NumPy makes a ``str`` of any four bytes, and Python then fails on it in odd places."""
    for name in values.dtype.names or ():
        check_code_points(values[name])
    if values.dtype.kind == "U" and values.size and values.dtype.itemsize:
        points = np.ascontiguousarray(values).view(values.dtype.str[0] + "u4")
        if points.max() > sys.maxunicode:
            raise ValueError("its text is not Unicode")
