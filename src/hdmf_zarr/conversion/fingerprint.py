"""Telling whether a source is still the one that a conversion read."""

import hashlib
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from hdmf_zarr.model.paths import METADATA_NAME
from hdmf_zarr.storage.files import open_file
from hdmf_zarr.storage.locations import has_suffix, is_url, open_folder
from hdmf_zarr.storage.remote import RemoteStorage
from hdmf_zarr.storage.retries import RequestError


def fingerprint(locations: Iterable[str], *, is_strict: bool = False) -> str:
    """A digest of local files' sizes and times. A strict one also changes when an editor puts the old time back."""
    return digest(fact for location in locations for fact in _local_facts(location, is_strict))


def remote_fingerprint(location: str, storage_options: dict[str, Any] | None) -> str:
    """A digest of sizes and ETags. It matches no other where the server will not say."""
    return digest(_remote_facts(location, storage_options))


def digest(facts: Iterable[object]) -> str:
    found = hashlib.sha256()
    for fact in facts:
        found.update(repr(fact).encode())
    return found.hexdigest()[:32]


def _local_facts(location: str, is_strict: bool) -> Iterator[object]:
    if is_url(location):
        return
    walked = (os.path.join(folder, name) for folder, _, names in os.walk(location) for name in names)
    for path in [location] if os.path.isfile(location) else sorted(walked):
        found = os.stat(path)
        yield os.path.relpath(path, location), found.st_size, found.st_mtime_ns, is_strict and found.st_ctime_ns


def _remote_facts(location: str, storage_options: dict[str, Any] | None) -> list[Any]:
    storage = open_folder(location, storage_options)

    def of_file() -> list[Any]:
        return [file.stamp] if (file := open_file(location, storage_options, head_bytes=1)) else []

    def of_listing() -> list[Any]:
        is_listed = isinstance(storage, RemoteStorage) and storage.can_list
        return sorted((entry.key, entry.stamp) for entry in storage.entries("")) if is_listed else []  # type: ignore[attr-defined]

    def of_document(key: str) -> list[Any]:
        return [] if (document := storage.read(key)) is None else [bytes(document)]

    of_store: list[Callable[[], list[Any]]] = [
        of_listing,
        *(partial(of_document, key) for key in (METADATA_NAME, ".zmetadata")),
    ]
    # A web server may answer for a folder with a page, which says nothing of the store in it.
    for look in [*of_store, of_file] if has_suffix(location, ".zarr") else [of_file, *of_store]:
        try:
            if facts := look():
                return facts
        except RequestError as error:
            if not error.is_refusal:
                raise
    return [secrets.token_hex()]
