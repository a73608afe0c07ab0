"""Check a store's checksums, links and references, and compare it with its source."""

import argparse

from hdmf_zarr.cli.options import add_access_options, add_index_source, add_jobs
from hdmf_zarr.runtime.display import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a Zarr store or a chunk index")
    parser.add_argument("--against", metavar="SOURCE", help="compare every value with this file")
    parser.add_argument(
        "--accept-missing", action="store_true", help="record that missing chunks were removed on purpose"
    )
    add_jobs(parser)
    add_access_options(parser)
    add_index_source(parser)


def run(options: argparse.Namespace) -> int:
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
