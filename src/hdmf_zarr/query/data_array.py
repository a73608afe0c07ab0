"""A time series as a lazy xarray ``DataArray``."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import xarray
from xarray.backends import BackendArray
from xarray.core import indexing  # as xarray's guide to writing a backend has it

from hdmf_zarr.chunks.selection import Outer, parse_selection
from hdmf_zarr.errors import HdmfZarrWarning, InvalidStoreError
from hdmf_zarr.model import paths
from hdmf_zarr.model.schema import type_of
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.opening import PlaceLike
from hdmf_zarr.query.series import NWBStore, Series
from hdmf_zarr.query.time_index import TIME, regular_index
from hdmf_zarr.runtime.threads import parallel_map

#: The regions that say what the second axis of a series is, and the name that it then gets.
_CHANNELS = {"electrodes": "electrode", "source_channels": "electrode", "rois": "roi"}


def data_array(place: PlaceLike, name: str, access: Access, *, apply_conversion: bool) -> xarray.DataArray:
    store = NWBStore(place, access)
    try:
        array = _labelled(store.series(store.series_path(name), numbers_only=False), apply_conversion)
    except BaseException:
        store.close()
        raise
    array.set_close(store.close)
    return array


def _labelled(series: Series, apply_conversion: bool) -> xarray.DataArray:
    store, shape = series.store, series.data.shape
    if not shape:
        raise InvalidStoreError(f"{series.label} has no rows of data")
    values, coords = _Values(series, apply_conversion), _times(series)
    dims: list[Any] = [TIME, *(f"dim_{axis}" for axis in range(1, len(shape)))]
    for region, dim in _CHANNELS.items():
        if found := _channels(series, region, dim):
            coords = coords.assign(found)
            dims[1:2] = coords[dim].dims or dims[1:2]  # a single channel needs no axis
    stored = store.attributes(series.path) | store.attributes(series.path, "data")
    names = ("description", "comments", "unit") + (() if apply_conversion else ("conversion", "offset"))
    attributes = {name: np.ravel(stored[name]).tolist()[0] for name in names if np.size(stored.get(name, ())) == 1}
    if apply_conversion and "unit" in attributes:
        attributes["units"] = attributes["unit"]  # the spelling that xarray's plots know
    lazy: Any = indexing.LazilyIndexedArray(values)
    data = indexing.CopyOnWriteArray(lazy)
    array = xarray.DataArray(xarray.Variable(dims, data), coords, name=paths.split(series.path)[1], attrs=attributes)
    array[TIME].attrs["units"] = "s"
    array.encoding["preferred_chunks"] = dict(zip(dims, series.data.chunks, strict=True))
    return array


def _times(series: Series) -> xarray.Coordinates:
    rows = series.data.shape[0]
    if series.timestamps is not None:
        if series.timestamps.shape != (rows,):
            raise InvalidStoreError(f"{series.label} has {rows} rows, but {series.timestamps.shape} timestamps")
        return xarray.Coordinates({TIME: series.stamps(0, rows)})
    first, rate = series.start_and_rate()
    if rows > 1 and not 0 < rate < np.inf:
        raise InvalidStoreError(f"{series.label} has {rows} rows at a rate of {rate}")
    return xarray.Coordinates.from_xindex(regular_index(first, rate if rows > 1 else 1.0, range(rows)))


def _channels(series: Series, region: str, dim: str) -> dict[str, Any]:
    """The ids of a series' electrodes or ROIs, and each column of their table that has one plain value a row."""
    store, shape = series.store, series.data.shape
    if (rows := series.region_rows(region)) is None:
        return {}
    if len(shape) < 3 and type_of(store.attributes(series.path)) == "SpikeEventSeries":
        shape = shape[:1]  # its last axis is the samples of a spike
    if len(rows) != (*shape, 1)[1] or (table := series.region_table(region)) is None:
        message = f"{series.label} has the shape {shape}, which its {len(rows)} {region} do not label"
        warnings.warn(message, HdmfZarrWarning, stacklevel=5)
        return {}
    if len(rows) and not 0 <= rows.min() <= rows.max() < table.rows:
        raise InvalidStoreError(f"the {region} of {series.label} point outside the {table.rows} rows of {table.path}")
    columns = {dim: table.column("id")}
    for name in table.names:
        with suppress(InvalidStoreError):  # a damaged column is no reason to withhold the series
            columns |= {} if name in ("id", TIME, dim) else {name: table.column(name)}
    plain = [name for name, column in columns.items() if not (column.depth or column.axes or column.dtype.names)]
    whole = np.array([0]), np.array([table.rows])
    jobs = table.file.snapshot.place.traits.jobs
    found = parallel_map(lambda name: columns[name].read(*whole).values[rows], plain, jobs)
    if len(shape) > 1:
        return {name: (dim, values) for name, values in zip(plain, found, strict=True)}
    return {name: values[0] for name, values in zip(plain, found, strict=True)}


class _Values(BackendArray):
    def __init__(self, series: Series, apply_conversion: bool) -> None:
        self._data, self.shape = series.data, series.data.shape
        self._file: NWBStore | None = series.store  # it is closed when nothing holds it
        self._factor, self._offset = np.ones(()), 0.0
        if apply_conversion and series.data.dtype.kind in "biufc":
            self._factor, self._offset = series.calibration()
        self._is_scaled = bool(self._offset or (self._factor != 1).any())
        self.dtype = np.result_type(series.data.dtype, *[np.float64] * self._is_scaled)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_file": None}

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)  # type: ignore[no-any-return]

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        selection = parse_selection(Outer(key), self.shape)
        values = self._data.select(selection).astype(self.dtype, copy=False)
        if self._is_scaled:
            factor = self._factor if self._factor.size == 1 else self._factor[np.asarray(selection.axes[1], np.int64)]
            values = (values.reshape(selection.buffer_shape) * factor + self._offset).reshape(selection.shape)
        return values
