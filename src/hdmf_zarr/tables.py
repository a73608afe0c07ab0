"""Tables across sessions, and time series with their coordinates, from files of any format and without containers.

``locations`` is a place, a folder, a prefix or a glob, or a list of those. ``storage_options``,
``allowed_locations`` and ``cache`` are as for :class:`~hdmf_zarr.ZarrIO`. All of this needs the extra ``tables``.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from hdmf_zarr.places.access import Access
from hdmf_zarr.places.disk_cache import CacheLike
from hdmf_zarr.runtime.display import Progress
from hdmf_zarr.runtime.extras import require

require("pyarrow", purpose="reading tables")

import pyarrow  # noqa: E402

from hdmf_zarr.query.scan import Scan  # noqa: E402

if TYPE_CHECKING:
    import polars
    import xarray

__all__ = ["open_series", "read_sessions", "read_table", "scan_table"]


def read_table(
    locations: Any,
    name: str,
    columns: Iterable[str] | None = None,
    *,
    skip_bad: bool = False,
    jobs: int | None = None,
    progress: bool | Progress = False,
    storage_options: dict[str, Any] | None = None,
    allowed_locations: Iterable[Any] | None = None,
    cache: CacheLike | None = None,
) -> pyarrow.Table:
    """Read one table of every file, end to end.

    Args:
        locations: The files.
        name: The table's path, such as ``"units"`` or ``"intervals/trials"``. ``"trials"`` and ``"electrodes"`` are
            found in their usual groups, and ``"sessions"`` is the table of :func:`read_sessions`.
        columns: Those to read, or else all. ``_file`` and ``_row``, which say where a row is from, always come first.
        skip_bad: Leave out, with a warning, each file that cannot be read or lacks the table, instead of raising.
        jobs: How many files are read at once. The default is one per core, up to 8, and more for URLs.
        progress: ``True`` for a bar on a terminal, or a function of the files done and the files in all. They are
            counted as they are opened, and again as they are read.
    """
    wanted = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    access = Access.of(storage_options, allowed_locations, cache=cache)
    scan = Scan(locations, name, access, columns=wanted, skip_bad=skip_bad, jobs=jobs, progress=progress)
    names = scan.with_origin(wanted)
    return pyarrow.Table.from_batches(scan.batches(names), scan.schema_of(names))


def scan_table(
    locations: Any,
    name: str,
    *,
    skip_bad: bool = False,
    jobs: int | None = None,
    progress: bool | Progress = False,
    storage_options: dict[str, Any] | None = None,
    allowed_locations: Iterable[Any] | None = None,
    cache: CacheLike | None = None,
) -> "polars.LazyFrame":
    """The table of :func:`read_table` as a lazy query.

    The files are opened now, for their columns and types. Collecting reads the columns that a filter needs, and then
    the other selected ones for the rows that pass.
    """
    require("polars", purpose="scan_table")
    from hdmf_zarr.query.frames import lazy_frame

    access = Access.of(storage_options, allowed_locations, cache=cache)
    return lazy_frame(Scan(locations, name, access, columns=None, skip_bad=skip_bad, jobs=jobs, progress=progress))


def read_sessions(locations: Any, columns: Iterable[str] | None = None, **options: Any) -> pyarrow.Table:
    """One row for each file, with the fields of its session and its subject. The options are :func:`read_table`'s."""
    return read_table(locations, "sessions", columns, **options)


def open_series(
    location: Any,
    name: str,
    *,
    apply_conversion: bool = True,
    storage_options: dict[str, Any] | None = None,
    allowed_locations: Iterable[Any] | None = None,
    index_source: Any = None,
    cache: CacheLike | None = None,
) -> "xarray.DataArray":
    """A ``TimeSeries`` with its times, its electrodes and its unit. Values are read when they are used.

    The file stays open until the array is closed or dropped.

    Args:
        location: One file or store.
        name: The series' path, or its name if no other has it.
        apply_conversion: Give values in the series' unit. Otherwise they are as stored, and have no ``units``.
        index_source: Where the HDF5 file of a chunk index is, if it has moved.
    """
    require("xarray", purpose="open_series")
    from hdmf_zarr.query.data_array import data_array

    access = Access.of(storage_options, allowed_locations, index_source, cache)
    return data_array(location, name, access, apply_conversion=apply_conversion)
