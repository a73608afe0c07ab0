"""The public ``convert``."""

import os
import warnings
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from typing import Any

from hdmf_zarr.conversion.batch import convert_folder
from hdmf_zarr.conversion.report import Report
from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.conversion.single import convert_one
from hdmf_zarr.errors import DestinationError, HdmfZarrWarning
from hdmf_zarr.formats.archive import is_folder_of_files
from hdmf_zarr.model.sizes import parse_size
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.disk_cache import CacheLike
from hdmf_zarr.places.locations import canonical, split_location
from hdmf_zarr.places.opening import PlaceLike, open_place
from hdmf_zarr.plan.cluster import Cluster, unshared_error
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.rule_files import RulesLike, read_rules
from hdmf_zarr.runtime.display import Progress, ProgressBar
from hdmf_zarr.runtime.threads import check_jobs


def convert(
    source: PlaceLike,
    destination: PlaceLike,
    *,
    to: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    jobs: int | None = None,
    compression: str = "keep",
    level: int | None = None,
    chunk_bytes: int | str | None = None,
    shard_bytes: int | str | None = None,
    rules: RulesLike | None = None,
    exclude: str | Iterable[str] | None = None,
    dry_run: bool = False,
    verify: bool = False,
    any_hdf5: bool = True,
    client: Any = None,
    progress: bool | Progress = False,
    storage_options: dict[str, Any] | None = None,
    destination_options: dict[str, Any] | None = None,
    allowed_locations: Iterable[Any] | None = None,
    index_source: PlaceLike | None = None,
    cache: CacheLike | None = None,
) -> Report:
    """Convert an HDF5 file to a Zarr store, without building its objects.

    Either side may be a URL, and a destination that ends in ``.zip`` is a zipped store. A folder or a prefix
    converts as a batch. One file raises on failure. A batch goes on, warns, and lists the failure in the report.

    :param to: ``zarr`` or ``hdf5``. By default a store goes to HDF5 if the destination ends in ``.nwb``, ``.h5`` or
        ``.hdf5``, and all else goes to Zarr.
    :param overwrite: Replace a store at the destination, once the new one is whole.
    :param resume: Finish an interrupted conversion of the same source with the same options.
    :param jobs: How many threads copy and recode chunks. The default is one per core, up to 8.
    :param compression: ``keep``; ``small`` or ``smallest``, which choose each array's chunks and codecs by trial;
        or ``zstd``, ``lz4``, ``gzip`` or ``none``.
    :param level: The level of ``zstd``, ``lz4`` or ``gzip``, from 1 to 9.
    :param chunk_bytes: Cut every array into new chunks of about this size, in bytes or as text such as ``"4MiB"``.
    :param shard_bytes: Pack chunks into shards of about this size, or into none if 0.
    :param rules: The path of a TOML file of :doc:`rules <rules>`, or a list with a dict for each. They set compression,
        chunks and shards by path, type or size, and can leave objects out.
    :param exclude: Patterns for the paths to leave out, such as ``/acquisition/*``.
    :param dry_run: Write nothing. The report has the layout of each large array, and estimates of size and time.
    :param verify: Compare every value of each result with its source, and drop a result that differs.
    :param any_hdf5: Also take a file that is not NWB and that hdmf did not write.
    :param client: A ``dask.distributed.Client``, whose workers then read and write the data.
    :param progress: ``True`` for a bar on a terminal, or a function of the bytes done and the bytes in all.
    :param storage_options: Settings and credentials for URLs.
    :param destination_options: The same for the destination alone, if it needs others than the source.
    :param allowed_locations: Folders and URL prefixes that a remote source may link to, besides its own host.
    :param index_source: Where the HDF5 file of a chunk index is, if it has moved.
    :param cache: A folder, or a ``DiskCache``, that keeps what is fetched of a source at a URL.
    """
    if to not in (None, "zarr", "hdf5"):
        raise ValueError(f"cannot convert to {to!r}; use 'zarr' or 'hdf5'")
    check_jobs(jobs)
    chunk_size, shard_size = (
        parse_size(size) if isinstance(size, str) else size for size in (chunk_bytes, shard_bytes)
    )
    settings = Settings(
        LayoutOptions(compression, level, chunk_size, shard_size),
        Access.of(storage_options, allowed_locations, index_source, cache),
        storage_options if destination_options is None else destination_options,
        to=to,
        overwrite=overwrite,
        resume=resume,
        jobs=jobs,
        requires_schema=not any_hdf5,
        rules=read_rules(rules, exclude),
        dry_run=dry_run,
        verify=verify,
    )
    cluster = None if client is None else Cluster(client)
    origin = open_place(source, settings.access.storage_options)
    with closing(ProgressBar()) as bar:
        progress_for = partial(bar.start, wanted=progress)
        if is_batch := is_folder_of_files(origin):
            if not isinstance(destination, str | os.PathLike):
                raise DestinationError(
                    f"{origin.location} is a folder of files, and a zarr Store takes one; "
                    "give a path or a URL for a batch, or convert each file into a Store of its own"
                )
            report = convert_folder(origin, canonical(destination), settings, progress_for, cluster)
        else:
            # Workers have working folders of their own.
            target = canonical(destination) if isinstance(destination, str | os.PathLike) else destination
            shown = progress_for(split_location(origin.location)[1])
            report = Report([convert_one(origin, target, settings.on(cluster), shown)])
            if cluster and not dry_run and (error := unshared_error(report.outcomes[0].destination)):
                raise error
    for outcome in report.outcomes:
        # One file loses nothing where its videos were missing already, or still are where it says.
        problems = [
            file.problem
            for file in outcome.external_files
            if file.problem and (is_batch or file.status == "left behind")
        ]
        if problems:
            more = f" (and {len(problems) - 1} more such files)" if problems[1:] else ""
            warnings.warn(f"{outcome.source}: {problems[0]}{more}", HdmfZarrWarning, stacklevel=2)
    return report
