"""Convert a file, or a folder of files, between HDF5 and Zarr."""

import argparse

from hdmf_zarr.cli.options import add_access_options, add_index_source, add_jobs, byte_size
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
    add_index_source(parser)


def run(options: argparse.Namespace) -> int:
    from hdmf_zarr.conversion import convert

    report = convert(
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
        progress=True,
        storage_options=options.storage_options,
        allowed_locations=options.allowed_locations,
        index_source=options.index_source,
    )
    print(report.to_table())
    return 1 if report.failures else 0
