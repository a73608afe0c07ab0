"""Elements as HDF5 holds them, and the targets of references among them."""

from collections.abc import Callable
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.formats.hdf5.file import address_form
from hdmf_zarr.model.dtypes import Kind, fields_of, kind_of, tags
from hdmf_zarr.model.nodes import Tree, resolve
from hdmf_zarr.model.references import NULL, Reference, map_references
from hdmf_zarr.model.text import as_bytes, object_array


class Targets:
    """For a file in which every group and dataset of ``tree`` exists."""

    def __init__(self, file: h5py.File, tree: Tree) -> None:
        self._file, self._tree = file, tree
        self._addresses: dict[str, int] = {NULL: 0}
        self._references: dict[str, Any] = {}

    def address(self, element: str) -> int:
        """An object reference as the integer that it is, which lets a column be written in one go."""
        if element not in self._addresses:
            name = self._name(Reference.from_element(element))
            self._addresses[element] = h5py.h5o.get_info(self._file.id, name).addr
        return self._addresses[element]

    def object_reference(self, element: str) -> Any:
        if element == NULL:
            return h5py.Reference()
        return h5py.h5r.create(self._file.id, self._name(Reference.from_element(element)), h5py.h5r.OBJECT)

    def region_reference(self, element: str) -> Any:
        if element == NULL:
            return h5py.RegionReference()
        if element not in self._references:
            reference = Reference.from_element(element)
            name = self._name(reference)
            space = h5py.h5d.open(self._file.id, name).get_space()
            _select(space, reference.region)
            self._references[element] = h5py.h5r.create(self._file.id, name, h5py.h5r.DATASET_REGION, space)
        return self._references[element]

    def _name(self, reference: Reference) -> bytes:
        found = reference if reference.is_external else resolve(self._tree, reference.path)
        if found is None:
            raise ValueError(f"it refers to {reference.path}, which is not there")
        if found.is_external:
            raise ValueError(f"it refers to {found.path} in {found.source}, and HDF5 cannot refer to another file")
        return found.path.encode()


def _select(space: Any, region: Any) -> None:
    match region:
        case None | {"all": True}:
            space.select_all()
        case {"points": list(points)}:
            space.select_elements(np.array(points, np.uint64))
        case {"blocks": list(blocks)}:
            space.select_none()
            for first, last in blocks:
                lengths = tuple(b - a + 1 for a, b in zip(first, last, strict=True))
                space.select_hyperslab(tuple(first), (1,) * len(first), block=lengths, op=h5py.h5s.SELECT_OR)
        case _:
            raise ValueError(f"it refers to the malformed region {region!r:.60}")


# The file has 16 bits for the length of a name and its NUL, and HDF5 lets them overflow.
_MAX_NAME_BYTES = 65_534


def file_dtype(dtype: np.dtype) -> np.dtype:
    """h5py's dtype for an element type. It undoes ``logical_dtype``."""
    match kind_of(dtype):
        case Kind.TEXT:
            encoding = "ascii" if tags(dtype).get("vlen") is bytes else "utf-8"
            found = h5py.string_dtype(encoding, tags(dtype).get("width"))
        case Kind.REFERENCE:
            found = h5py.regionref_dtype if tags(dtype)["reference"] == "region" else h5py.ref_dtype
        case Kind.COMPOUND:
            found = np.dtype([(whole_name(name).decode(), file_dtype(field)) for name, field in fields_of(dtype)])
        case Kind.SUBARRAY:
            found = np.dtype((file_dtype(dtype.base), dtype.shape))
        case Kind.RAGGED:
            found = h5py.vlen_dtype(file_dtype(tags(dtype)["vlen"]))
        case _:
            found = h5py.opaque_dtype(dtype) if dtype.kind in "mM" else dtype
    return found


def whole_name(name: str) -> bytes:
    if "\0" in name:
        raise ValueError(f"HDF5 would end the name {name!r:.60} at its NUL")
    if len(encoded := as_bytes(name)) > _MAX_NAME_BYTES:
        raise ValueError(f"its name is longer than {_MAX_NAME_BYTES} bytes")
    return encoded


def has_fixed_text(dtype: np.dtype) -> bool:
    return "width" in tags(dtype.base) or any(has_fixed_text(field) for _, field in fields_of(dtype.base))


def with_room_for(dtype: np.dtype, values: np.ndarray) -> np.dtype:
    """``dtype`` with its fixed-width text wide enough for ``values``. A store lets text outgrow that width."""
    if dtype.names is not None:
        return np.dtype([(name, with_room_for(field, values[name])) for name, field in fields_of(dtype)])
    if dtype.subdtype is not None:
        return np.dtype((with_room_for(dtype.base, values), dtype.shape))
    if "width" not in tags(dtype):
        return dtype
    longest = max(map(len, map(as_bytes, values.ravel().tolist())), default=0)
    return np.dtype(object, metadata={**tags(dtype), "width": max(longest, tags(dtype)["width"])})


class ElementWriter:
    """Turns values of one element type into what h5py's low-level calls write, given ``memory_type``."""

    def __init__(self, dtype: np.dtype, targets: Targets) -> None:
        self._dtype, self._targets = dtype, targets
        self._form, self.memory_type = address_form(file_dtype(dtype))

    def encode(self, values: np.ndarray) -> np.ndarray:
        return self._encode(values, self._dtype, self._form)

    def _encode(self, values: np.ndarray, dtype: np.dtype, form: np.dtype) -> np.ndarray:
        kind = kind_of(dtype)
        if kind is Kind.SUBARRAY:
            return self._encode(values, dtype.base, form.base)
        if kind is Kind.COMPOUND:
            rows = np.empty(values.shape, form)
            for name, field in fields_of(dtype):
                rows[name] = self._encode(values[name], field, form[name])
            return rows
        if kind is Kind.TEXT:
            values = _encoded_text(values, is_fixed=form.kind == "S")
        elif kind is Kind.RAGGED:
            element, element_form = tags(dtype)["vlen"], h5py.check_vlen_dtype(form)
            values = object_array([self._encode(row, element, element_form) for row in values.flat], values.shape)
        elif kind is Kind.REFERENCE:
            values = map_references(values, dtype, self._translator(dtype, form))
        return np.asarray(values, form, order="C")

    def _translator(self, dtype: np.dtype, form: np.dtype) -> Callable[[str], Any]:
        if tags(dtype)["reference"] == "region":
            return self._targets.region_reference
        return self._targets.object_reference if form.kind == "O" else self._targets.address


def _encoded_text(values: np.ndarray, *, is_fixed: bool) -> np.ndarray:
    items = list(map(as_bytes, values.ravel().tolist()))
    if b"\0" in b"".join(items):
        for item in items:
            if item.endswith(b"\0") or (not is_fixed and b"\0" in item):
                raise ValueError(f"HDF5 would end the text {item!r:.60} at its NUL")
    return object_array(items, values.shape)
