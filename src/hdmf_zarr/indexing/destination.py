"""Putting an index in its place: whole or not at all, and never over anything but an index."""

import os
import posixpath
import uuid
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from hdmf_zarr.errors import DestinationError
from hdmf_zarr.model.compression import Buffer
from hdmf_zarr.storage.files import open_file
from hdmf_zarr.storage.local import LocalStorage
from hdmf_zarr.storage.locations import is_url, open_storage
from hdmf_zarr.virtual.container import MAGIC
from hdmf_zarr.virtual.sources import folder_of

LINDI_SUFFIX = ".lindi.json"


def name_of(location: str) -> str:
    return posixpath.basename(urlsplit(location).path) if is_url(location) else os.path.basename(location)


def check_destination(location: str, storage_options: dict[str, Any] | None, *, overwrite: bool) -> None:
    name = name_of(location).lower()
    if name.endswith((".lindi.tar", ".lindi.d", ".lindi")):
        raise DestinationError(f"cannot write {location}: of LINDI's forms, only {LINDI_SUFFIX} is written")
    if (file := open_file(location, storage_options)) is None:
        if not is_url(location) and os.path.lexists(location):
            raise DestinationError(f"cannot write {location}: it exists, and is not a file")
        return
    head = bytes(file.read(0, min(len(MAGIC), file.size))) if file.size else b""
    if head not in (MAGIC, b"") and not (name.endswith(LINDI_SUFFIX) and head.lstrip()[:1] == b"{"):
        raise DestinationError(f"cannot replace {location}: it is not a chunk index")
    if not overwrite:
        raise DestinationError(f"{location} already exists; pass overwrite=True (--overwrite) to replace it")


def write_file(location: str, parts: Iterable[Buffer], storage_options: dict[str, Any] | None) -> None:
    folder, name = open_storage(folder_of(location), storage_options), name_of(location)
    if not isinstance(folder, LocalStorage):
        folder.write(name, parts)  # an upload is all or nothing
        return
    draft = f".{uuid.uuid4().hex}.partial"
    try:
        folder.write(draft, parts)
        folder.make_durable([draft])
        folder.promote(draft, name)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(folder.location, draft))
