"""Options that several commands share."""

import argparse
import json
import re
from collections.abc import Callable
from typing import Any

#: A parser's ``add_argument``.
AddArgument = Callable[..., object]
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def byte_size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmg]i?)?b?", text.strip().lower())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500kB or 4MiB")
    return int(float(match[1]) * _UNITS[match[2] or ""])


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


def add_index_source(add: AddArgument) -> None:
    add("--index-source", metavar="FILE", help="where the HDF5 file of a chunk index is, if it has moved")


def add_jobs(add: AddArgument) -> None:
    add("-j", "--jobs", type=int, metavar="N", help="threads to use (default: one per core, up to 8)")
