"""Show a store as a tree, with shapes, types and sizes."""

import argparse

from hdmf_zarr.cli.options import add_access_options, add_index_source
from hdmf_zarr.runtime.display import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a Zarr store, a chunk index or an HDF5 file")
    parser.add_argument("--depth", type=int, metavar="N", help="show only this many levels")
    add_access_options(parser)
    add_index_source(parser)


def run(options: argparse.Namespace) -> int:
    from hdmf_zarr.formats.opening import open_source
    from hdmf_zarr.formats.outline import outline
    from hdmf_zarr.places.access import Access

    access = Access.of(options.storage_options, options.allowed_locations, options.index_source)
    with open_source(options.store, access) as source:
        for line in outline(source, options.depth):
            print(printable(line))
    return 0
