"""What a conversion read: for resuming it, and for knowing that it is done."""

import hashlib
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import h5py

from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.errors import ForbiddenLocationError
from hdmf_zarr.formats.existing import Existing, existing_at
from hdmf_zarr.formats.notes import ORIGIN_KEY, from_comment
from hdmf_zarr.formats.zarr3.catalog import read_catalog
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import RESERVED
from hdmf_zarr.model.paths import METADATA_NAME
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import has_suffix
from hdmf_zarr.places.opening import open_file, open_folder
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.remote.retries import RequestError
from hdmf_zarr.places.urls import is_url


def origin_mark(origin: Place, settings: Settings) -> str:
    """Stands for this version of the source, converted with these options and rules."""
    return digest([_state(origin, settings.access, is_strict=False), *settings.shaping])


def input_state(origin: Place, linked: list[str], access: Access) -> str:
    """Changes when the source does, or a file that was copied in through one of its links."""
    remote = [
        remote_fingerprint(location, _options_for(location, origin.location, access))
        for location in linked
        if is_url(location)
    ]
    return digest([_state(origin, access, is_strict=True), fingerprint(linked, is_strict=True), remote])


def _state(origin: Place, access: Access, *, is_strict: bool) -> str:
    if not is_url(origin.location):
        return fingerprint([origin.location], is_strict=is_strict)
    if not origin.traits.has_stamps and existing_at(origin) is not Existing.NOTHING:
        return digest([bytes(origin.read(key) or b"") for key in (paths.METADATA_NAME, ".zmetadata", ".zattrs")])
    return remote_fingerprint(origin.location, access.storage_options)


def _options_for(location: str, holder: str, access: Access) -> dict[str, object] | None:
    with suppress(ForbiddenLocationError):
        return access.onward(holder, location).storage_options
    return None


def store_has_mark(target: Place, mark: str) -> bool:
    if existing_at(target) is not Existing.STORE or (catalog := read_catalog(target)) is None:
        return False
    reserved = catalog.documents[paths.ROOT]["attributes"].get(RESERVED)
    return isinstance(reserved, dict) and reserved.get(ORIGIN_KEY) == mark


def hdf5_has_mark(location: str, mark: str) -> bool:
    with suppress(OSError, RuntimeError), h5py.File(location, "r") as file:
        return from_comment(file["/"].id.get_comment(b".")).get(ORIGIN_KEY) == mark
    return False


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
    for path in [location] if os.path.isfile(location) else sorted(filter(os.path.exists, walked)):
        found = os.stat(path)
        yield os.path.relpath(path, location), found.st_size, found.st_mtime_ns, is_strict and found.st_ctime_ns


def _remote_facts(location: str, storage_options: dict[str, Any] | None) -> list[Any]:
    place = open_folder(location, storage_options)

    def of_file() -> list[Any]:
        return [file.stamp] if (file := open_file(location, storage_options, head_bytes=1)) else []

    def of_listing() -> list[Any]:
        return sorted(place.stamps())

    def of_document(key: str) -> list[Any]:
        return [] if (document := place.read(key)) is None else [bytes(document)]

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
