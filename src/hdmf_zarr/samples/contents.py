"""What a set of sessions offers to cut windows from."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from hdmf_zarr.places.access import Access
from hdmf_zarr.places.disk_cache import CacheLike
from hdmf_zarr.places.opening import PlaceLike
from hdmf_zarr.query.columns import Table
from hdmf_zarr.query.series import NWBStore, Series
from hdmf_zarr.runtime.threads import parallel_map
from hdmf_zarr.samples.nwb_reader import jobs_for, places_of

_EMPTY_ROW = dict.fromkeys(
    ("source_file", "kind", "path", "shape", "rate", "start_time", "stop_time", "unit", "columns")
)


def list_contents(
    sources: PlaceLike | Iterable[PlaceLike],
    *,
    storage_options: dict[str, Any] | None = None,
    allowed_locations: Iterable[Any] | None = None,
    cache: CacheLike | None = None,
) -> list[dict[str, Any]]:
    """One row for each series of numbers, units table and table of intervals. ``pandas.DataFrame`` takes the list.

    A row has ``source_file``, ``kind`` (``"series"``, ``"spikes"`` or ``"intervals"``), ``path``, ``shape``, and the
    ``columns`` of the table or of the series' channels. A series also has its ``unit``, its ``rate`` unless it has
    timestamps, and the ``start_time`` and ``stop_time`` of its first and last rows. The arguments are those of
    :class:`NWBWindowReader`.
    """
    places, access = places_of(sources), Access.of(storage_options, allowed_locations, cache=cache)
    return [row for rows in parallel_map(partial(_rows, access), places, jobs_for(places)) for row in rows]


def _rows(access: Access, place: PlaceLike) -> list[dict[str, Any]]:
    store = NWBStore(place, access)
    try:
        return [_EMPTY_ROW | {"source_file": str(store.location)} | row for row in _contents(store)]
    finally:
        store.close()


def _contents(store: NWBStore) -> Iterator[dict[str, Any]]:
    for path in store.group_paths():
        members = store.members(path)
        if store.is_series(path):
            if (data := store.array(path, "data")) is not None and data.dtype.kind in "biufc":
                yield {"kind": "series", "path": path} | _described(store.series(path))
        elif "id" in members and ("spike_times" in members or {"start_time", "stop_time"} <= set(members)):
            table, kind = Table(store, path), "spikes" if "spike_times" in members else "intervals"
            yield {"kind": kind, "path": path, "shape": (table.rows,), "columns": table.names}


def _described(series: Series) -> dict[str, Any]:
    shape, channels = series.data.shape, series.channel_table()
    row = {"shape": shape, "unit": series.store.attributes(series.path, "data").get("unit")}
    row["columns"] = channels[0].names if channels else []
    if series.timestamps is None:
        start, rate = series.start_and_rate()
        stop = start + (shape[0] - 1) / rate if rate > 0 and shape and shape[0] else None
        return row | {"rate": rate, "start_time": start, "stop_time": stop}
    if count := next(iter(series.timestamps.shape), 0):
        ends = (float(np.ravel(series.stamps(at, at + 1))[0]) for at in (0, count - 1))
        row |= zip(("start_time", "stop_time"), ends, strict=True)
    return row
