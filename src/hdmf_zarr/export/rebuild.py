"""Building containers afresh for an export, without hdmf's pass over every row of lazy columns."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import zarr
from hdmf.build import Builder, BuildManager, DatasetBuilder, GroupBuilder, LinkBuilder
from hdmf.container import AbstractContainer, Data
from hdmf.data_utils import AbstractDataChunkIterator, DataIO
from hdmf.query import HDMFDataset

from hdmf_zarr.builders.edits import take_out
from hdmf_zarr.builders.paths import own_path
from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.model import paths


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
    """Builds no container that is in another file, and remembers the innermost one that could not be built."""

    def __init__(self, read_by: BuildManager, home: str | None) -> None:
        super().__init__(read_by.type_map)
        self._read_by, self._home = read_by, home
        self.failed: AbstractContainer | None = None
        self.elsewhere: list[Builder] = []

    def get_builder(self, container: AbstractContainer) -> Any:
        builder = super().get_builder(container)
        if builder is None and container.container_source not in (None, self._home) and not container.modified:
            io = container.get_read_io()
            managers = [self._read_by, *([io.manager] if io is not None else [])]
            read = next((found for manager in managers if (found := manager.get_builder(container)) is not None), None)
            if read is not None:
                # Only its place is needed, and hdmf would give the real builder a new parent.
                builder = (GroupBuilder if isinstance(read, GroupBuilder) else DatasetBuilder)(
                    read.name, source=read.source
                )
                builder.location = paths.split(own_path(read))[0]
                self.prebuilt(container, builder)
                self.elsewhere.append(builder)
        return builder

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
        manager = _Manager(read_by, root.container_source)
        for container in as_read:
            manager.prebuilt(container, read_by.get_builder(container))
        try:
            with _hidden(columns):
                builder = manager.build(root, source=destination, root=True, export=True)
            break
        except Exception as error:
            if any(container is manager.failed for container in as_read):
                raise
            as_read += _kept_as_read(manager.failed, root, read_by, error)
    # An object that was read through a link passes for a child of the object that holds the link.
    for target in manager.elsewhere:
        if (holder := target.parent) is not None:
            take_out(holder, target.name)
            holder.set_link(LinkBuilder(target))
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
