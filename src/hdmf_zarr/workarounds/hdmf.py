"""The private parts and the slips of hdmf that this package has to deal with, each with its reason.

Nothing here changes a class or a module: only the objects that a caller has handed over or been given.
"""

import posixpath
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from hdmf.backends import io as hdmf_io
from hdmf.backends.hdf5 import HDF5IO
from hdmf.backends.io import HDMFIO
from hdmf.build import Builder, BuildManager, DatasetBuilder, GroupBuilder
from hdmf.common import DynamicTable, DynamicTableRegion, VectorData, VectorIndex
from hdmf.container import AbstractContainer, Data
from hdmf.data_utils import DataIO, GenericDataChunkIterator

#: ``HDF5IO.export`` calls this last, and only with ``cache_spec=True``. Nothing else tells a source of that argument.
SPEC_CACHING_METHOD = "_HDF5IO__cache_spec"
_GROUP, _DATASET = GroupBuilder("model"), DatasetBuilder("model")


def hdf5_ios_in_mode_w() -> list[HDF5IO]:
    """``HDF5IO.export`` tells its source only the name of the destination, and not that it is HDF5."""
    return [io for io in list(hdmf_io._open_ios) if isinstance(io, HDF5IO) and io.is_open() and io.mode == "w"]


def living_ios() -> list[HDMFIO]:
    """Open or closed. A container that has been taken from its parent no longer knows which of them read it."""
    return list(hdmf_io._open_ios)


@contextmanager
def standing_in(manager: BuildManager, **methods: Callable[..., Any]) -> Iterator[None]:
    """An IO builds with the manager that its caller gave it, and a manager has no hooks."""
    before = {name: vars(manager)[name] for name in methods if name in vars(manager)}
    vars(manager).update(methods)
    try:
        yield
    finally:
        for name in methods:
            del vars(manager)[name]
        vars(manager).update(before)


def fill_references(manager: BuildManager) -> None:
    """A manager does this only after a root that it has built itself."""
    manager._BuildManager__add_refs()


def stand_in_once(owner: object, name: str, replacement: Callable[..., Any]) -> Callable[[], None]:
    """``HDF5IO.export`` has no hook for its source, so single calls that it makes are sent elsewhere.

    The next call of this object's method goes to ``replacement``, with the method first. Gives a way to call that off.
    """
    method, was_own = getattr(owner, name), name in vars(owner)

    def restore() -> None:
        if was_own:
            setattr(owner, name, method)
        else:
            delattr(owner, name)

    def call(*arguments: Any, **options: Any) -> Any:
        restore()
        return replacement(method, *arguments, **options)

    setattr(owner, name, call)
    return restore


def h5py_file(io: HDF5IO) -> Any:
    """``HDF5IO`` does not show its file, which is read and written directly. A closed one is false."""
    return io._file


def set_source(io: HDMFIO, location: str) -> None:
    """``HDMFIO`` treats every source but ``http`` and ``s3`` as a local path, and mangles other URLs."""
    io._HDMFIO__source = location


def new_group_builder(name: str, source: str) -> GroupBuilder:
    """As ``GroupBuilder(name, source=source)``. Checking the arguments of each builder is half of opening a file."""
    builder = _like(_GROUP, name, source, {"attributes": {}, "groups": {}, "datasets": {}, "links": {}})
    builder.obj_type = {}
    return builder


def new_dataset_builder(name: str, source: str, data: Any, dtype: Any, maxshape: Any, labels: Any) -> DatasetBuilder:
    builder = _like(_DATASET, name, source, {"attributes": {}, "data": data})
    builder._DatasetBuilder__name, builder._DatasetBuilder__dtype = name, dtype
    builder._DatasetBuilder__maxshape, builder._DatasetBuilder__dimension_labels = maxshape, labels
    return builder


def _like(model: Builder, name: str, source: str, items: dict[str, Any]) -> Any:
    builder = dict.__new__(type(model))
    dict.update(builder, items)
    vars(builder).update(vars(model), _Builder__name=name, _Builder__source=source)
    return builder


def add_member(group: GroupBuilder, member: GroupBuilder | DatasetBuilder) -> None:
    """As ``set_group`` and ``set_dataset``, for a name that the group does not have yet."""
    kind = group.obj_type[member.name] = "groups" if isinstance(member, GroupBuilder) else "datasets"
    dict.__getitem__(group, kind)[member.name] = member
    if member.parent is None:
        member.parent = group


def set_attribute(builder: GroupBuilder | DatasetBuilder, name: str, value: Any) -> None:
    if isinstance(builder, GroupBuilder) and builder.obj_type.setdefault(name, "attributes") != "attributes":
        builder.set_attribute(name, value)  # which says that a member has the name
    builder.attributes[name] = value


@contextmanager
def remembering_types(manager: BuildManager) -> Iterator[None]:
    """hdmf looks up each builder's class four times, through five checked calls, as it makes containers."""
    type_map, catalog = manager.type_map, manager.namespace_catalog
    keys = {GroupBuilder: catalog.group_spec_cls.type_key(), DatasetBuilder: catalog.dataset_spec_cls.type_key()}

    def remembered(method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        answers: dict[Any, Any] = {}

        def call(builder: Any) -> Any:
            if type(builder) not in keys:
                return method(builder)
            kind = type(builder), builder.attributes.get(keys[type(builder)]), builder.attributes.get("namespace")
            if not all(part is None or type(part) is str for part in kind[1:]):
                return method(builder)
            return answers[kind] if kind in answers else answers.setdefault(kind, method(builder))

        return call

    def stand_ins(owner: Any) -> dict[str, Any]:
        return {name: remembered(getattr(owner, name)) for name in ("get_cls", "get_builder_dt", "get_builder_ns")}

    with standing_in(manager, **stand_ins(manager)), standing_in(type_map, **stand_ins(type_map)):
        yield


def containers_of(manager: BuildManager) -> Iterator[tuple[AbstractContainer, Builder]]:
    """A manager does not list what it has read or built, and an export must know whether anything was."""
    containers = list(manager._BuildManager__containers.values())
    return ((container, builder) for container in containers if (builder := manager.get_builder(container)) is not None)


def forget_builder(manager: BuildManager, container: AbstractContainer) -> None:
    """hdmf keeps the old data when it rebuilds a dataset, so one with new data has to be built afresh."""
    manager._BuildManager__builders.pop(id(container), None)


def cached_root(io: HDMFIO) -> GroupBuilder | None:
    """``HDF5IO`` does not say whether it has read its builders, and reading them to find out is slow."""
    root: GroupBuilder | None = io._HDF5IO__read.get(h5py_file(io))
    return root


def allow_growth(container: Data) -> None:
    """Let rows be added to a column that is in a store.

    hdmf's ``extend_data`` refuses Zarr arrays, and ``VectorIndex`` raises when it wants to widen an index that is
    not in memory: it takes any stored one for ``uint8``, and fails past 255 values, after other columns have grown.
    Our arrays widen themselves.
    """
    if isinstance(container, VectorIndex):
        container._VectorIndex__uint, container._VectorIndex__maxval = np.uint64, 2**64 - 1
    elif type(container) is VectorData or type(container).extend in (Data.extend, DynamicTableRegion.extend):
        container.extend = partial(_extend, container)


def _extend(container: Data, rows: Any, **options: Any) -> None:
    data = container.data.data if isinstance(container.data, DataIO) else container.data
    if hasattr(data, "extend") and not isinstance(data, list):
        container._validate_new_data(rows)
        data.extend(rows)
    else:
        type(container).extend(container, rows, **options)


def disown(parent: AbstractContainer, child: AbstractContainer) -> None:
    """``reset_parent`` looks for the child with ``==``, which a table's ids take for a search of their values."""
    parent._AbstractContainer__children = [other for other in parent.children if other is not child]
    child._AbstractContainer__parent = None
    parent.set_modified()


def forget_column(table: AbstractContainer, column: AbstractContainer) -> None:
    """A table has no method to drop a column, and keeps three private lists of them."""
    if not isinstance(table, DynamicTable):
        return
    table._DynamicTable__indices.pop(column.name, None)
    if vars(table).get(column.name) is column:
        delattr(table, column.name)
    if column.name in table.colnames:
        names = table.fields["colnames"] = tuple(name for name in table.colnames if name != column.name)
        table._DynamicTable__df_cols = [table.id, *(table[name] for name in names)]
        table._DynamicTable__colids = {name: number for number, name in enumerate(names, 1)}
        if any(spec["name"] == column.name for spec in table.__columns__):
            table._init_class_columns()


def flatten_archive(path: str) -> None:
    """hdmf stores each table under its whole path, and then finds it again only if that has no folder."""
    with zipfile.ZipFile(path) as archive:
        if not any("/" in name for name in archive.namelist()):
            return
        tables = {posixpath.basename(name): archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, table in tables.items():
            archive.writestr(name, table)


def read_buffer(iterator: GenericDataChunkIterator, selection: Any) -> Any:
    """An iterator gives its buffers only in order, and several processes have to share them out."""
    return iterator._get_data(selection=selection)
