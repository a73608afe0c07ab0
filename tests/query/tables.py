"""Tables as pynwb reads them, in the plain form of ``pyarrow.Table.to_pydict``, and small tables to read."""

import math

import h5py
import numpy as np
from hdmf.common import AlignedDynamicTable, DynamicTable, DynamicTableRegion, EnumData, VectorIndex
from hdmf.container import AbstractContainer
from pynwb.base import TimeSeriesReferenceVectorData


def path_of(container, io):
    return "/" + io.manager.get_builder(container).path.partition("/")[2]


def tables_in(io):
    """The columns of every table, by its path."""
    found = [child for child in io.read().all_children() if isinstance(child, DynamicTable)]
    return {path_of(table, io): _columns(table, io) for table in found}


def _columns(table, io):
    columns = {"id": plain(table.id.data[:])} | {name: _cells(table[name], io) for name in table.colnames}
    for category in table.categories if isinstance(table, AlignedDynamicTable) else ():
        columns |= {f"{category}/{name}": cells for name, cells in _columns(table.get_category(category), io).items()}
    return columns


def _cells(column, io):
    if isinstance(column, VectorIndex):
        inner, ends = _cells(column.target, io), [int(end) for end in column.data[:]]
        return [inner[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    if isinstance(column, TimeSeriesReferenceVectorData) or getattr(column.data[:0], "dtype", np.dtype("f")).names:
        names = column.data.dataset.dtype.names if hasattr(column.data, "dataset") else column.data.dtype.names
        return [dict(zip(names, plain(list(row), io), strict=True)) for row in column.data[:]]
    if isinstance(column, DynamicTableRegion):
        return plain(column.get(slice(None), index=True))
    return plain(column[:] if isinstance(column, EnumData) else column.data[:], io)


def plain(value, io=None):
    """NaN becomes a text, so that it equals itself."""
    if isinstance(value, AbstractContainer):
        return path_of(value, io)
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist(), io)
    if isinstance(value, dict):
        return {name: plain(item, io) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, io) for item in value]
    if isinstance(value, bytes):
        return value.decode()
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


def values(table):
    """An Arrow table's own columns."""
    table.validate(full=True)
    return plain(table.drop_columns(["_file", "_row"]).to_pydict())


def write_table(path, rows=None, name="units", **columns):
    """A bare HDF5 file with one table. A column whose name ends in ``_index`` is an index."""
    with h5py.File(path, "a") as file:
        group = file.create_group(name)
        for column, data in columns.items():
            is_text = isinstance(data, list) and data and isinstance(data[0], str | bytes)
            group.create_dataset(column, data=data, dtype=h5py.string_dtype() if is_text else None)
        listed = [column for column in columns if not column.endswith("_index")]
        group.attrs.create("colnames", listed, dtype=h5py.string_dtype())
        group["id"] = np.arange(len(list(columns.values())[-1]) if rows is None else rows)
    return path
