"""Building containers afresh for an export, without hdmf's pass over every row of lazy columns."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import zarr
from hdmf.build import BuildManager, GroupBuilder
from hdmf.container import AbstractContainer, Data
from hdmf.data_utils import AbstractDataChunkIterator, DataIO
from hdmf.query import HDMFDataset

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.workarounds import containers_of


@dataclass
class Rebuilt:
    root: GroupBuilder
    manager: BuildManager
    #: The lazy data of the columns that hdmf was not shown, by the ``id`` of their builders.
    hidden: dict[int, Any]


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
    inside = {id(container): container for container in _descendants(root)}
    columns = [
        (item, item.data) for item in inside.values() if isinstance(item, Data) and _slow_array(item.data) is not None
    ]
    as_read = [
        container
        for container, _ in containers_of(read_by)
        if id(container) not in inside and container.container_source != root.container_source
    ]
    while True:
        manager = _Manager(read_by.type_map)
        for container in as_read:
            manager.prebuilt(container, read_by.get_builder(container))
        try:
            with _hidden(columns):
                builder = manager.build(root, source=destination, root=True, export=True)
        except Exception as error:
            if any(container is manager.failed for container in as_read):
                raise
            as_read += _kept_as_read(manager.failed, root, read_by, error)
        else:
            found = ((manager.get_builder(column), data) for column, data in columns)
            return Rebuilt(builder, manager, {id(built): data for built, data in found if built is not None})


def _kept_as_read(
    failed: AbstractContainer | None, root: AbstractContainer, read_by: BuildManager, error: Exception
) -> list[AbstractContainer]:
    """hdmf reads some objects of older files that it cannot build again. Their own builders then have to do."""
    if failed is None or failed is root or failed.modified or read_by.get_builder(failed) is None:
        raise error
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
