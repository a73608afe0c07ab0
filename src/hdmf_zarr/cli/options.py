"""Options that several commands share."""

import argparse
import json
from collections.abc import Callable
from typing import Any

from hdmf_zarr.model.sizes import parse_size

#: A parser's ``add_argument``.
AddArgument = Callable[..., object]


def byte_size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def count(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def json_object(text: str) -> dict[str, Any]:
    try:
        found = json.loads(text)
    except ValueError:
        found = None
    if not isinstance(found, dict):
        # The text itself may hold credentials.
        raise argparse.ArgumentTypeError("this is not a JSON object")
    return found


def add_storage_options(add: AddArgument) -> None:
    add("--storage-options", type=json_object, metavar="JSON", help='for URLs, such as {"anon": true}')


def add_access_options(add: AddArgument) -> None:
    add_storage_options(add)
    add(
        "--allow",
        action="append",
        dest="allowed_locations",
        metavar="PREFIX",
        help="a folder or URL that a remote store may link to; may be repeated",
    )
    add("--cache", metavar="FOLDER", help="keep what is fetched from URLs there, for the next run")


def add_index_source(add: AddArgument) -> None:
    add("--index-source", metavar="FILE", help="where the HDF5 file of a chunk index is, if it has moved")


def add_jobs(add: AddArgument, help: str = "threads to use (default: one per core, up to 8)") -> None:
    add("-j", "--jobs", type=int, metavar="N", help=help)
