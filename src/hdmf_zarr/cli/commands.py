"""The subcommands: for each, a function that adds its arguments and one that runs it with them, by name."""

import json
import os
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import Any

from hdmf_zarr.cli.options import (
    AddArgument,
    add_access_options,
    add_index_source,
    add_jobs,
    add_storage_options,
    byte_size,
    count,
    json_object,
)
from hdmf_zarr.errors import DestinationError
from hdmf_zarr.plan.options import COMPRESSIONS
from hdmf_zarr.runtime.display import printable
from hdmf_zarr.runtime.extras import require


def _convert_arguments(add: AddArgument) -> None:
    add("source", metavar="SOURCE", help="an HDF5 file, a Zarr store, a chunk index, or a folder of them")
    add("destination", metavar="DESTINATION", help="the store, file or folder to write")
    add("--to", choices=("zarr", "hdf5"), help="the format to write (default: by the destination's name)")
    add("--overwrite", action="store_true", help="replace the destination, once the new one is whole")
    add("--resume", action="store_true", help="finish a conversion that was interrupted")
    add("--any-hdf5", action="store_true", help="also take files that are not NWB")
    add("--dry-run", action="store_true", help="write nothing, and show the layouts, the size and the time to expect")
    add("--verify", action="store_true", help="compare each result with its source before it counts as done")
    add("--rules", metavar="FILE", help="a TOML file that sets layouts, or leaves objects out, by path, type or size")
    add("--exclude", action="append", metavar="PATTERN", help="leave out, say, '/acquisition/*'; may be repeated")
    add_jobs(add)
    add("--compression", choices=COMPRESSIONS, default="keep", help="(default: keep the source's)")
    add("--level", type=int, metavar="N", help="the level of that compression, from 1 to 9")
    add(
        "--chunk-size",
        dest="chunk_bytes",
        type=byte_size,
        metavar="SIZE",
        help="cut arrays into new chunks, such as 4MiB",
    )
    add(
        "--shard-size",
        dest="shard_bytes",
        type=byte_size,
        metavar="SIZE",
        help="pack chunks into shards, or into none if 0",
    )
    add_access_options(add)
    add("--destination-options", type=json_object, metavar="JSON", help="storage options for the destination alone")
    add_index_source(add)
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address, or in this scheduler file")
    add("--report", metavar="FILE", help="also write the report to this file, as JSON")


def _convert(*, scheduler: str | None, report: str | None, **options: Any) -> int:
    """Convert a file, or a folder of files, between HDF5 and Zarr."""
    from hdmf_zarr.conversion import convert

    if report:
        _check_report_file(Path(report))
    with _client(scheduler) as client:
        done = convert(**options, client=client, progress=True)
    print(done.to_table())
    if report:
        Path(report).write_text(done.to_json() + "\n", encoding="utf-8")
    return 1 if done.failures else 0


def _check_report_file(path: Path) -> None:
    """Before the work, which may take hours."""
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise DestinationError(f"cannot write the report {path}: {path.parent} is not a folder that can be written to")
    if path.is_dir() or (path.is_file() and path.stat().st_size and path.suffix.lower() != ".json"):
        raise DestinationError(f"{path} already exists, and is not a .json file; a report never replaces it")


def _client(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    require("dask", "distributed", purpose="--scheduler")
    from distributed import Client

    if os.path.isfile(scheduler):
        return Client(scheduler_file=scheduler, set_as_default=False)
    return Client(scheduler, set_as_default=False)


def _index_arguments(add: AddArgument) -> None:
    add("source", metavar="SOURCE", help="an HDF5 file")
    add(
        "destination",
        metavar="DESTINATION",
        help="the index to write; a name that ends in .lindi.json gives LINDI's format",
    )
    add(
        "--num-dataset-chunks-threshold",
        "--max-chunks",
        type=int,
        metavar="N",
        help="leave a dataset with more chunks to HDF5 to read (default: list all)",
    )
    add("--source-location", metavar="URL", help="where readers will find the source (default: where it is now)")
    add("--overwrite", action="store_true", help="replace an index, once the new one is whole")
    add_access_options(add)


def _index(source: str, destination: str, **options: Any) -> int:
    """Index the chunks of an HDF5 file, so that it reads as Zarr without being copied."""
    from hdmf_zarr.indexing import index_hdf5
    from hdmf_zarr.places.locations import without_credentials

    index_hdf5(source, destination, **options, progress=True)
    print(printable(f"indexed {without_credentials(source)} in {without_credentials(destination)}"))
    return 0


def _info_arguments(add: AddArgument) -> None:
    add("store", metavar="STORE", help="a Zarr store, a chunk index or an HDF5 file")
    add("--depth", type=int, metavar="N", help="show only this many levels")
    add("--json", dest="as_json", action="store_true", help="print one JSON object")
    add_access_options(add)
    add_index_source(add)


def _info(store: str, depth: int | None, as_json: bool, **access: Any) -> int:
    """Show a store as a tree, with shapes, types, sizes, chunks and codecs."""
    from hdmf_zarr.formats.opening import open_snapshot
    from hdmf_zarr.formats.outline import describe, outline
    from hdmf_zarr.places.access import Access

    with open_snapshot(store, Access.of(**access)) as source:
        if as_json:
            print(json.dumps(describe(source, depth), indent=2))
        else:
            print("\n".join(map(printable, outline(source, depth))))
    return 0


def _table_arguments(add: AddArgument) -> None:
    add("places", metavar="PLACES", nargs="+", help="files and stores of any format, folders, prefixes or globs")
    add("name", metavar="NAME", help="a table, such as units or intervals/trials; `sessions` has a row for each file")
    add("-c", "--columns", action="append", metavar="A,B", help="only these columns; may be repeated")
    add("-n", "--limit", type=count, metavar="N", help="only the first rows (default: all, but 30 on a terminal)")
    add("-o", "--output", metavar="FILE", help="write a .parquet or a .csv file, instead of printing")
    add("--overwrite", action="store_true", help="replace that file, once the new one is whole")
    add("--skip-bad", action="store_true", help="leave out files that cannot be read, or lack the table")
    add_jobs(add, "files to read at once (default: one per core, up to 8, and more for URLs)")
    add_access_options(add)


def _table(
    places: list[str],
    name: str,
    columns: list[str] | None,
    limit: int | None,
    output: str | None,
    overwrite: bool,
    skip_bad: bool,
    jobs: int | None,
    **access: Any,
) -> int:
    """Print one table of many files, or write it as Parquet or CSV."""
    from hdmf_zarr.tables import Scan  # first, because it says what to install

    # isort: split
    from hdmf_zarr.cli import table_output
    from hdmf_zarr.places.access import Access

    write = None if output is None else table_output.writer_for(output, overwrite=overwrite)
    wanted = columns and [column for text in columns for column in table_output.column_names(text)]
    scan = Scan(places, name, Access.of(**access), columns=wanted, skip_bad=skip_bad, jobs=jobs, progress=bool(write))
    names, shown = scan.with_origin(wanted), None if write or limit is not None else table_output.rows_to_show()
    with closing(scan.batches(names, limit=shown or limit)) as batches:
        if write:
            write(scan.schema_of(names), batches)
            print(printable(f"wrote {output}"))
        else:
            table_output.show(scan.schema_of(names), batches, is_cut=bool(shown))
    return 0


def _verify_arguments(add: AddArgument) -> None:
    add("store", metavar="STORE", help="a Zarr store, a chunk index, or a folder of stores")
    add("--against", metavar="SOURCE", help="compare every value with this file, or with the files in this folder")
    add("--accept-missing", action="store_true", help="record that missing or changed chunks are as they were meant")
    add_jobs(add)
    add_access_options(add)
    add_index_source(add)


def _verify(store: str, against: str | None, accept_missing: bool, jobs: int | None, **access: Any) -> int:
    """Check a store's checksums, links and references, and compare it with its source."""
    from hdmf_zarr.places.access import Access
    from hdmf_zarr.places.locations import without_credentials
    from hdmf_zarr.verification.entry import verdicts

    whole = faulty = 0
    for verdict in verdicts(
        store, against, Access.of(**access), accept_missing=accept_missing, jobs=jobs, progress=True
    ):
        name, faults = verdict.store or without_credentials(store), verdict.faults
        for fault in faults:
            print(printable(str(fault)))
        if faults:
            print(printable(f"{len(faults)} fault{'s' * (len(faults) > 1)} in {name}"), flush=True)
        else:
            equal = (
                f", and equal to {'its source' if verdict.store else without_credentials(against)}" if against else ""
            )
            lacking = f", but for what was left out: {', '.join(verdict.excluded)}" if verdict.excluded else ""
            print(printable(f"{name} is whole{equal}{lacking}"), flush=True)
        whole, faulty = whole + (not faults), faulty + bool(faults)
    if verdict.store:
        print(f"{whole} whole, {faulty} with faults")
    return 1 if faulty else 0


def _recover_arguments(add: AddArgument) -> None:
    add("store", metavar="STORE", help="the Zarr store")
    add_storage_options(add)


def _recover(store: str, storage_options: dict[str, Any] | None) -> int:
    """Restore the last whole state of a store after a crash."""
    from hdmf_zarr.edit.modes import recover_store
    from hdmf_zarr.places.opening import open_place

    place = open_place(store, storage_options)
    for step in recover_store(place) or ["nothing needed recovering"]:
        print(printable(f"{place.location}: {step}"))
    return 0


def _sample_arguments(add: AddArgument) -> None:
    add("file", metavar="FILE", help="the file to write, which must not exist")


def _sample(file: str) -> int:
    """Write a small, made-up NWB file in HDF5, to try the other commands on."""
    from hdmf_zarr.example import write_example

    write_example(file)
    print(printable(f"wrote {file}"))
    return 0


COMMANDS = {
    "convert": (_convert_arguments, _convert),
    "index": (_index_arguments, _index),
    "info": (_info_arguments, _info),
    "table": (_table_arguments, _table),
    "verify": (_verify_arguments, _verify),
    "recover": (_recover_arguments, _recover),
    "sample": (_sample_arguments, _sample),
}
