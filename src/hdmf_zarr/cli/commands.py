"""The subcommands: for each, a function that adds its arguments and one that runs it."""

import argparse
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from hdmf_zarr.cli.options import (
    add_access_options,
    add_index_source,
    add_jobs,
    add_storage_options,
    byte_size,
    json_object,
)
from hdmf_zarr.errors import DestinationError
from hdmf_zarr.plan.options import COMPRESSIONS
from hdmf_zarr.runtime.display import printable


def _convert_arguments(parser: argparse.ArgumentParser) -> None:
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


def _convert(options: argparse.Namespace) -> int:
    """Convert a file, or a folder of files, between HDF5 and Zarr."""
    if options.report:
        _check_report_file(Path(options.report))
    with _client(options.scheduler) as client:
        report = _convert_with(options, client)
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


def _convert_with(options: argparse.Namespace, client: Any) -> Any:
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


def _index_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="an HDF5 file")
    parser.add_argument(
        "destination",
        metavar="DESTINATION",
        help="the index to write; a name that ends in .lindi.json gives LINDI's format",
    )
    parser.add_argument(
        "--num-dataset-chunks-threshold",
        "--max-chunks",
        type=int,
        metavar="N",
        help="leave a dataset with more chunks to HDF5 to read (default: list all)",
    )
    parser.add_argument(
        "--source-location", metavar="URL", help="where readers will find the source (default: where it is now)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an index, once the new one is whole")
    add_access_options(parser)


def _index(options: argparse.Namespace) -> int:
    """Index the chunks of an HDF5 file, so that it reads as Zarr without being copied."""
    from hdmf_zarr.indexing import index_hdf5
    from hdmf_zarr.places.locations import without_credentials

    index_hdf5(
        options.source,
        options.destination,
        num_dataset_chunks_threshold=options.num_dataset_chunks_threshold,
        source_location=options.source_location,
        overwrite=options.overwrite,
        progress=True,
        storage_options=options.storage_options,
        allowed_locations=options.allowed_locations,
    )
    print(printable(f"indexed {without_credentials(options.source)} in {without_credentials(options.destination)}"))
    return 0


def _info_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a Zarr store, a chunk index or an HDF5 file")
    parser.add_argument("--depth", type=int, metavar="N", help="show only this many levels")
    add_access_options(parser)
    add_index_source(parser)


def _info(options: argparse.Namespace) -> int:
    """Show a store as a tree, with shapes, types and sizes."""
    from hdmf_zarr.formats.opening import open_snapshot
    from hdmf_zarr.formats.outline import outline
    from hdmf_zarr.places.access import Access

    access = Access.of(options.storage_options, options.allowed_locations, options.index_source)
    with open_snapshot(options.store, access) as source:
        for line in outline(source, options.depth):
            print(printable(line))
    return 0


def _verify_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a Zarr store or a chunk index")
    parser.add_argument("--against", metavar="SOURCE", help="compare every value with this file")
    parser.add_argument(
        "--accept-missing", action="store_true", help="record that missing chunks were removed on purpose"
    )
    add_jobs(parser)
    add_access_options(parser)
    add_index_source(parser)


def _verify(options: argparse.Namespace) -> int:
    """Check a store's checksums, links and references, and compare it with its source."""
    from hdmf_zarr.places.locations import without_credentials
    from hdmf_zarr.verification import verify

    faults = verify(
        options.store,
        options.against,
        accept_missing=options.accept_missing,
        jobs=options.jobs,
        progress=True,
        storage_options=options.storage_options,
        allowed_locations=options.allowed_locations,
        index_source=options.index_source,
    )
    for fault in faults:
        print(printable(str(fault)))
    store = without_credentials(options.store)
    if faults:
        print(printable(f"{len(faults)} fault{'s' * (len(faults) > 1)} in {store}"))
    else:
        equal = f", and equal to {without_credentials(options.against)}" if options.against else ""
        print(printable(f"{store} is whole{equal}"))
    return 1 if faults else 0


def _recover_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="the Zarr store")
    add_storage_options(parser)


def _recover(options: argparse.Namespace) -> int:
    """Restore the last whole state of a store after a crash."""
    from hdmf_zarr.edit.modes import recover_store
    from hdmf_zarr.places.opening import open_place

    place = open_place(options.store, options.storage_options)
    for step in recover_store(place) or ["nothing needed recovering"]:
        print(printable(f"{place.location}: {step}"))
    return 0


def _sample_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the file to write, which must not exist")


def _sample(options: argparse.Namespace) -> int:
    """Write a small, made-up NWB file in HDF5, to try the other commands on."""
    from hdmf_zarr.example import write_example

    write_example(options.file)
    print(printable(f"wrote {options.file}"))
    return 0


COMMANDS = {
    "convert": (_convert_arguments, _convert),
    "index": (_index_arguments, _index),
    "info": (_info_arguments, _info),
    "verify": (_verify_arguments, _verify),
    "recover": (_recover_arguments, _recover),
    "sample": (_sample_arguments, _sample),
}
