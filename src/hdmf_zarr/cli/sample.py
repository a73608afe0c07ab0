"""Write a small, made-up NWB file in HDF5, to try the other commands on."""

import argparse

from hdmf_zarr.runtime.display import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the file to write, which must not exist")


def run(options: argparse.Namespace) -> int:
    from hdmf_zarr.example import write_example

    write_example(options.file)
    print(printable(f"wrote {options.file}"))
    return 0
