"""Convert a file, or a folder of files, between HDF5 and Zarr."""

import argparse
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from hdmf_zarr.cli.options import add_access_options, add_index_source, add_jobs, byte_size, json_object
from hdmf_zarr.errors import DestinationError
from hdmf_zarr.plan.options import COMPRESSIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="an HDF5 file, a Zarr store, a chunk index, or a folder of files"
    )
    parser.add_argument("destination", metavar="DESTINATION", help="the store, file or folder to write")
    parser.add_argument(
        "--to", choices=("zarr", "hdf5"), help="the format to write (default: by the destination's name)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the destination, once the new one is whole")
    parser.add_argument("--resume", action="store_true", help="finish a conversion that was interrupted")
    parser.add_argument("--any-hdf5", action="store_true", help="also take files that are not NWB")
    add_jobs(parser)
    parser.add_argument("--compression", choices=COMPRESSIONS, default="keep", help="(default: keep the source's)")
    parser.add_argument("--level", type=int, metavar="N", help="the level of that compression, from 1 to 9")
    parser.add_argument("--chunk-size", type=byte_size, metavar="SIZE", help="cut arrays into new chunks, such as 4MiB")
    parser.add_argument(
        "--shard-size", type=byte_size, metavar="SIZE", help="pack chunks into shards, or into none if 0"
    )
    add_access_options(parser)
    parser.add_argument(
        "--destination-options", type=json_object, metavar="JSON", help="storage options for the destination alone"
    )
    add_index_source(parser)
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address, or in this scheduler file"
    )
    parser.add_argument("--report", metavar="FILE", help="also write the report to this file, as JSON")


def run(options: argparse.Namespace) -> int:
    if options.report:
        _check_report_file(Path(options.report))
    with _client(options.scheduler) as client:
        report = _convert(options, client)
    print(report.to_table())
    if options.report:
        Path(options.report).write_text(report.to_json() + "\n", encoding="utf-8")
    return 1 if report.failures else 0


def _check_report_file(path: Path) -> None:
    """Before the work, which may take hours."""
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise DestinationError(f"cannot write the report {path}: {path.parent} is not a folder that can be written to")
    if path.is_dir() or (path.is_file() and path.stat().st_size and path.suffix.lower() != ".json"):
        raise DestinationError(f"{path} already exists, and is not a .json file; a report never replaces it")


def _client(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs the package distributed, which the extra `dask` installs") from None
    if os.path.isfile(scheduler):
        return Client(scheduler_file=scheduler, set_as_default=False)
    return Client(scheduler, set_as_default=False)


def _convert(options: argparse.Namespace, client: Any) -> Any:
    from hdmf_zarr.conversion import convert

    return convert(
        options.source,
        options.destination,
        to=options.to,
        overwrite=options.overwrite,
        resume=options.resume,
        any_hdf5=options.any_hdf5,
        jobs=options.jobs,
        compression=options.compression,
        level=options.level,
        chunk_bytes=options.chunk_size,
        shard_bytes=options.shard_size,
        client=client,
        progress=True,
        destination_options=options.destination_options,
        storage_options=options.storage_options,
        allowed_locations=options.allowed_locations,
        index_source=options.index_source,
    )
