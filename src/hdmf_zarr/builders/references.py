"""Lazy arrays that resolve references, and references in appended rows to what will only be written later."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from hdmf.query import BuilderResolver, ContainerResolver, HDMFDataset, ReferenceResolver
from hdmf.spec import RefSpec

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray, stored_array
from hdmf_zarr.formats.zarr3.array_metadata import REFERENCE_DTYPE
from hdmf_zarr.model.dtypes import REFERENCE, Kind, fields_of, holds, kind_of, reference_fields, tags
from hdmf_zarr.model.paths import CONTROL_FOLDER
from hdmf_zarr.model.references import NULL, Reference, map_references

_PLACEHOLDER = f"/{CONTROL_FOLDER}/unwritten/"


class PendingReferences:
    """Such a row holds a placeholder until ``settle``, and the editor refuses to commit before."""

    def __init__(self) -> None:
        self.targets: dict[str, Any] = {}
        self._first_rows: dict[str, tuple[HDMFZarrArray, int]] = {}

    def placeholder(self, target: Any, array: HDMFZarrArray, first_row: int) -> str:
        element = f"{_PLACEHOLDER}{id(target)}"
        self.targets[element] = target
        known = self._first_rows.setdefault(array.name, (array, first_row))
        self._first_rows[array.name] = known[0], min(first_row, known[1])
        return element

    def why_uncommittable(self) -> str | None:
        if not self.targets:
            return None
        target, path = next(iter(self.targets.values())), next(iter(self._first_rows))
        return f"{path} refers to {target.name!r}, which is not in the file; add it and call write()"

    def settle(self, element_of: Callable[[Any], str | None]) -> None:
        """Replace the placeholders of the targets that now have a place."""
        found = {
            placeholder: element for placeholder, target in self.targets.items() if (element := element_of(target))
        }
        for array, first_row in self._first_rows.values() if found else ():
            array[first_row:] = map_references(
                array[first_row:], array.dtype, lambda element: found.get(element, element)
            )
        self.targets = {placeholder: target for placeholder, target in self.targets.items() if placeholder not in found}
        if not self.targets:
            self._first_rows.clear()


class ResolvingIO(Protocol):
    """What these classes need of the IO that read them."""

    _pending: PendingReferences

    def get_builder(self, zarr_obj: Any) -> Any: ...
    def get_container(self, zarr_obj: Any) -> Any: ...
    def _follow(self, reference: Reference, origin: str | None) -> Any: ...
    def _element_of(self, target: Any) -> str | None: ...


def is_reference_dtype(dtype: Any) -> bool:
    """Whether an hdmf dtype, or one field of a compound, is a reference."""
    if isinstance(dtype, RefSpec):
        return True
    if isinstance(dtype, dict):
        return "reftype" in dtype or is_reference_dtype(dtype.get("dtype"))
    return isinstance(dtype, str) and dtype in ("object", REFERENCE_DTYPE)


def field_type_names(dtype: np.dtype) -> list[str]:
    """The types of a compound's fields, as hdmf names them."""

    def name(field: np.dtype) -> str:
        if kind_of(field) is Kind.TEXT:
            return "ascii" if tags(field).get("vlen") is bytes else "utf"
        return "object" if kind_of(field) is Kind.REFERENCE else field.name

    return [name(field) for _, field in fields_of(dtype)]


def _of_dataset(name: str) -> Any:
    return property(lambda self: getattr(self.dataset, name))


class ZarrDataset(HDMFDataset):
    """A lazy array together with the IO that read it."""

    def __init__(self, dataset: Any, io: ResolvingIO) -> None:
        super().__init__(dataset)
        self.io = io

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dataset.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    chunks, shards = map(_of_dataset, ("chunks", "shards"))
    compression, compression_opts, shuffle = map(_of_dataset, ("compression", "compression_opts", "shuffle"))


class DatasetOfReferences(ZarrDataset, ReferenceResolver, metaclass=ABCMeta):
    def __init__(self, dataset: Any, io: ResolvingIO) -> None:
        super().__init__(dataset, io)
        self.array = stored_array(dataset) or HDMFZarrArray(dataset)
        self._targets: dict[str, Any] = {NULL: None}

    @abstractmethod
    def get_object(self, zarr_obj: Any) -> Any:
        """The builder or container for a node."""

    def invert(self) -> Any:
        return self.get_inverse_class()(self.dataset, self.io)

    def _resolve(self, element: str) -> Any:
        if element not in self._targets:
            if element in self.io._pending.targets:
                return self.io._pending.targets[element]
            try:
                node = self.io._follow(Reference.from_element(element), self.array.snapshot.location)
            except ValueError as error:
                raise ValueError(f"a reference in {self.array.name} is broken: {error}") from error
            self._targets[element] = self.get_object(node)
        return self._targets[element]

    def _resolved(self, values: np.ndarray) -> np.ndarray:
        dtype = values.dtype if holds(values.dtype, Kind.REFERENCE) else REFERENCE
        return map_references(values, dtype, self._resolve)

    def __iter__(self) -> Iterator[Any]:
        return (row for block in self.array.row_blocks() for row in self._resolved(block))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._resolved(np.asarray(self.array)), dtype)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.array.assign(key, value, self._encoder(0))

    def append(self, arg: Any) -> None:
        self.extend([arg])

    def extend(self, rows: Any) -> None:
        self.array.append_rows(rows, self._encoder(len(self)))

    def _encoder(self, first_row: int) -> Any:
        def encode(target: Any) -> str:
            if target is None:
                return NULL
            return self.io._element_of(target) or self.io._pending.placeholder(target, self.array, first_row)

        return encode


class AbstractZarrReferenceDataset(DatasetOfReferences):
    @property
    def dtype(self) -> str:
        return "object"

    def __getitem__(self, key: Any) -> Any:
        found = self.array[key]
        return self._resolved(found).tolist() if isinstance(found, np.ndarray) else self._resolve(found)


class AbstractZarrTableDataset(DatasetOfReferences):
    def __init__(self, dataset: Any, io: ResolvingIO, types: Any = None) -> None:
        super().__init__(dataset, io)
        self.types = field_type_names(self.array.dtype) if types is None else types
        dtype = self.array.dtype
        self._references = reference_fields(dtype)
        self._is_flat = self._references == [name for name, field in fields_of(dtype) if holds(field, Kind.REFERENCE)]

    @property
    def dtype(self) -> list[str]:
        return field_type_names(self.array.dtype)

    def invert(self) -> Any:
        return self.get_inverse_class()(self.dataset, self.io, self.types)

    def __getitem__(self, key: Any) -> Any:
        found = self.array[key]
        if isinstance(found, np.void) and found.dtype is self.array.dtype and self._is_flat:
            for name in self._references:
                found[name] = self._resolve(found[name])
            return found
        fields = [item for item in (key if isinstance(key, tuple) else (key,)) if isinstance(item, str)]
        if len(fields) == 1 and not holds(self.array.dtype[fields[0]], Kind.REFERENCE):
            return found
        if isinstance(found, str):
            return self._resolve(found)
        return self._resolved(found) if isinstance(found, np.ndarray) else self._resolved(np.asarray(found))[()]

    def resolve(self, manager: Any) -> Any:
        return self[:]


class BuilderResolverMixin(BuilderResolver):
    io: ResolvingIO

    def get_object(self, zarr_obj: Any) -> Any:
        return self.io.get_builder(zarr_obj)


class ContainerResolverMixin(ContainerResolver):
    io: ResolvingIO

    def get_object(self, zarr_obj: Any) -> Any:
        return self.io.get_container(zarr_obj)


class BuilderZarrReferenceDataset(BuilderResolverMixin, AbstractZarrReferenceDataset):
    @classmethod
    def get_inverse_class(cls) -> type:
        return ContainerZarrReferenceDataset


class ContainerZarrReferenceDataset(ContainerResolverMixin, AbstractZarrReferenceDataset):
    @classmethod
    def get_inverse_class(cls) -> type:
        return BuilderZarrReferenceDataset


class BuilderZarrTableDataset(BuilderResolverMixin, AbstractZarrTableDataset):
    @classmethod
    def get_inverse_class(cls) -> type:
        return ContainerZarrTableDataset


class ContainerZarrTableDataset(ContainerResolverMixin, AbstractZarrTableDataset):
    @classmethod
    def get_inverse_class(cls) -> type:
        return BuilderZarrTableDataset
