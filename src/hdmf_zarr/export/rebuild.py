"""Building containers afresh for an export, without hdmf's pass over every row of lazy columns."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import zarr
from hdmf.build import Builder, BuildManager, GroupBuilder
from hdmf.build.errors import OrphanContainerBuildError
from hdmf.container import AbstractContainer, Data
from hdmf.data_utils import AbstractDataChunkIterator, DataIO
from hdmf.query import HDMFDataset, ReferenceResolver

from hdmf_zarr.builders.guests import Guests
from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.workarounds.hdmf import containers_of


@dataclass
class Rebuilt:
    root: GroupBuilder
    manager: BuildManager
    guests: Guests
    #: The lazy data of the columns that hdmf was not shown, by the ``id`` of their builders.
    hidden: dict[int, Any]

    def referable(self) -> Iterator[tuple[AbstractContainer, Builder]]:
        """The containers that the hidden columns could refer to, each with the builder that it was read from."""
        inner = (data.data if isinstance(data, DataIO) else data for data in self.hidden.values())
        managers = {data.io.manager for data in inner if isinstance(data, ReferenceResolver)}
        return (pair for manager in managers for pair in containers_of(manager) if pair[1].source)


class _StandIn(AbstractDataChunkIterator):
    """Has a column's shape and type, but no rows for hdmf to go through."""

    def __init__(self, array: Any) -> None:
        self._shape, self._dtype = tuple(array.shape), array.dtype

    def __iter__(self) -> "_StandIn":
        return self

    def __next__(self) -> Any:
        raise StopIteration

    def __len__(self) -> int:
        return int(self._shape[0])

    def recommended_chunk_shape(self) -> None:
        return None

    def recommended_data_shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype:
        return self._dtype  # type: ignore[no-any-return]

    @property
    def maxshape(self) -> tuple[int, ...]:
        return self._shape


class _Manager(BuildManager):
    """Remembers the innermost container that could not be built."""

    failed: AbstractContainer | None = None

    def build(self, container: AbstractContainer, *arguments: Any, **options: Any) -> Any:
        try:
            return super().build(container, *arguments, **options)
        except Exception:
            self.failed = container if self.failed is None else self.failed
            raise


def rebuild(root: AbstractContainer, read_by: BuildManager, destination: str) -> Rebuilt:
    """Build all that is under ``root`` with a new manager, so that ``read_by`` and its builders stay as they are."""
    columns = [
        (item, item.data)
        for item in _descendants(root)
        if isinstance(item, Data) and _slow_array(item.data) is not None
    ]
    as_read: list[AbstractContainer] = []
    while True:
        manager = _Manager(read_by.type_map)
        guests = Guests(manager, read_by)
        for container in as_read:
            manager.prebuilt(container, read_by.get_builder(container))
        try:
            with _hidden(columns), guests.received(root, destination):
                builder = manager.build(root, source=destination, root=True, export=True)
            break
        except Exception as error:
            if any(container is manager.failed for container in as_read):
                raise
            as_read += _kept_as_read(manager.failed, root, read_by, error)
    found = ((manager.get_builder(column), data) for column, data in columns)
    return Rebuilt(builder, manager, guests, {id(built): data for built, data in found if built is not None})


def _kept_as_read(
    failed: AbstractContainer | None, root: AbstractContainer, read_by: BuildManager, error: Exception
) -> list[AbstractContainer]:
    """hdmf reads some objects of older files that it cannot build again. Their own builders then have to do."""
    if failed is None or failed is root or failed.modified or read_by.get_builder(failed) is None:
        raise error
    if isinstance(error, OrphanContainerBuildError) and any(
        container.parent is None and builder.parent is not None for container, builder in containers_of(read_by)
    ):
        raise error  # it links to an object that was removed
    message = f"{failed.name!r} is exported as it was read, because hdmf cannot build it again: {error!s:.200}"
    warnings.warn(message, HdmfZarrWarning, stacklevel=2)
    return [container for container in _descendants(failed) if read_by.get_builder(container) is not None]


def _descendants(container: AbstractContainer) -> Iterator[AbstractContainer]:
    yield container
    for child in container.children:
        yield from _descendants(child)


def _slow_array(data: Any) -> Any:
    """The lazy array of text, references or compounds that is behind some data."""
    while isinstance(data, DataIO | HDMFDataset):
        data = data.data if isinstance(data, DataIO) else data.dataset
    return data if isinstance(data, h5py.Dataset | zarr.Array) and data.shape and data.dtype.kind in "OVSUT" else None


@contextmanager
def _hidden(columns: list[tuple[Data, Any]]) -> Iterator[None]:
    try:
        for column, _ in columns:
            column.transform(lambda data: _StandIn(_slow_array(data)))
        yield
    finally:
        for column, data in columns:
            column.transform(lambda _, data=data: data)
