"""Restore the last whole state of a store after a crash."""

import argparse

from hdmf_zarr.cli.options import add_storage_options
from hdmf_zarr.runtime.display import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="the Zarr store")
    add_storage_options(parser)


def run(options: argparse.Namespace) -> int:
    from hdmf_zarr.commit.kinds import recover_store
    from hdmf_zarr.places.locations import open_place

    place = open_place(options.store, options.storage_options)
    for step in recover_store(place) or ["nothing needed recovering"]:
        print(printable(f"{place.location}: {step}"))
    return 0
