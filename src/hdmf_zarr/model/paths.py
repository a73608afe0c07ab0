"""Paths of nodes: absolute, with ``/`` for the root."""

import re
from collections.abc import Container, Mapping
from typing import TypeVar

from hdmf_zarr.errors import UnsupportedDataError

Value = TypeVar("Value")

ROOT = "/"
METADATA_NAME = "zarr.json"
CONTROL_FOLDER = ".hdmf-zarr"
CONTROL_PREFIX = f"{CONTROL_FOLDER}/"
#: Ends the name of a file that is about to take the place of another, beside which it lies.
SWAP_SUFFIX = ".hdmf-zarr-swap"
MAX_DEPTH = 100
MAX_NAME_BYTES = 255

_RESERVED_NAMES = {"", ".", "..", METADATA_NAME, CONTROL_FOLDER, ".zarray", ".zgroup", ".zattrs", ".zmetadata"}


def join(parent: str, name: str) -> str:
    return f"/{name}" if parent == ROOT else f"{parent}/{name}"


def split(path: str) -> tuple[str, str]:
    parent, _, name = path.rpartition("/")
    return parent or ROOT, name


def normalize(path: str) -> str:
    return "/" + "/".join(part for part in path.split("/") if part not in ("", "."))


def order(path: str) -> list[str]:
    """The sort key that puts each group directly before all that is in it."""
    return path.split("/")


def in_order(by_path: Mapping[str, Value]) -> dict[str, Value]:
    return {path: by_path[path] for path in sorted(by_path, key=order)}


def nearest(path: str, known: Container[str]) -> str:
    """The path itself or its closest ancestor that is known, or else the root."""
    while path not in known and path != ROOT:
        path = split(path)[0]
    return path


def is_within(path: str, ancestor: str) -> bool:
    return ancestor in (path, ROOT) or path.startswith(ancestor + "/")


def rebase(path: str, old: str, new: str) -> str:
    """Where ``path``, which lies within ``old``, ends up when ``old`` moves to ``new``."""
    return normalize(f"{new}/{path[len(old) :]}")


def moved(path: str, moves: Mapping[str, str | None]) -> str | None:
    """Where a path is now, going by its nearest ancestor that has moved. ``None`` if that is gone or unknown."""
    ancestor = nearest(path, moves)
    target = moves.get(ancestor)
    return None if target is None else rebase(path, ancestor, target)


def key_prefix(path: str) -> str:
    """What the storage keys of a node start with."""
    return "" if path == ROOT else path[1:] + "/"


def metadata_key(path: str) -> str:
    return key_prefix(path) + METADATA_NAME


def is_safe_key(key: str) -> bool:
    """Whether a key that came from a file stays inside the store."""
    return "\\" not in key and "\0" not in key and not {"", ".", ".."}.intersection(key.split("/"))


def check_name(parent: str, name: str) -> None:
    """Refuse a name that Zarr would drop, alter or mistake for its own."""
    if name in _RESERVED_NAMES:
        problem = "Zarr reserves it"
    elif "/" in name or "\\" in name or "\0" in name:
        problem = "it holds a slash, a backslash or a NUL"
    elif not name.isascii() and name.encode(errors="replace").decode() != name:
        problem = "it is not valid UTF-8"
    elif len(name.encode()) > MAX_NAME_BYTES:
        problem = f"it is longer than {MAX_NAME_BYTES} bytes"
    elif parent.count("/") >= MAX_DEPTH:
        problem = f"it is nested more than {MAX_DEPTH} deep"
    else:
        return
    raise UnsupportedDataError(f"cannot store the name {name!r} in {parent}: {problem}")


def windows_objection(name: str) -> str | None:
    """Why Windows cannot have a folder of this name."""
    if found := re.search(r'[<>:"|?*\x01-\x1f]', name):
        return f"it holds {found[0]!r}"
    if name.endswith((" ", ".")):
        return "it ends in a space or a dot"
    is_device = re.fullmatch(r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\..*)?", name)
    return "it is that of a device" if is_device else None
