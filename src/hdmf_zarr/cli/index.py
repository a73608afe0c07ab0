"""Index the chunks of an HDF5 file, so that it reads as Zarr without being copied."""

import argparse

from hdmf_zarr.cli.options import add_access_options
from hdmf_zarr.runtime.display import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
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


def run(options: argparse.Namespace) -> int:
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
