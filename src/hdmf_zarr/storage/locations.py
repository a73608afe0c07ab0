"""From what a user gives as a place (a path, a URL, a zarr ``Store``) to a storage."""

import os
import posixpath
import re
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from hdmf_zarr.storage.base import Storage
from hdmf_zarr.storage.local import LocalStorage

#: A path, a URL or a zarr ``Store``.
Place = Any

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::)")


def is_url(location: str) -> bool:
    return _URL.match(location) is not None and not location.lower().startswith("file://")


def canonical(place: str | os.PathLike[str]) -> str:
    """One spelling per place: a URL without a final slash, or an absolute path with links resolved."""
    location = os.fsdecode(place)
    if is_url(location):
        return location.rstrip("/")
    if location.lower().startswith("file://"):
        location = url2pathname(urlsplit(location).path)
    return os.path.realpath(os.path.expanduser(location))


def open_storage(place: Place, storage_options: dict[str, Any] | None = None) -> Storage:
    if isinstance(place, Storage):
        return place
    if isinstance(place, str | os.PathLike) and not is_url(location := canonical(place)):
        return LocalStorage(location)

    # Imported here because zarr takes long to import, and a local conversion does without it.
    from zarr.abc.store import Store
    from zarr.storage import FsspecStore, LocalStore

    from hdmf_zarr.storage.zarr_store import ZarrStoreStorage

    if isinstance(place, str):
        return ZarrStoreStorage(FsspecStore.from_url(location, storage_options=storage_options), location)
    if type(place) is LocalStore:
        return LocalStorage(canonical(place.root))
    if isinstance(place, Store):
        return ZarrStoreStorage(place)
    raise TypeError(f"{place!r:.80} is not a path, a URL or a zarr Store")


def absolute_source(source: str, store: str) -> str:
    """The location that a link's ``source`` names. It is relative to the store's root folder itself."""
    if is_url(source):
        return canonical(source)
    if is_url(store) and not source.lower().startswith("file://") and not os.path.isabs(source):
        parts = urlsplit(store)
        return parts._replace(path=posixpath.normpath(posixpath.join(parts.path or "/", source))).geturl()
    return canonical(source if source.lower().startswith("file://") else os.path.join(store, source))


def relative_source(target: str, store: str) -> str:
    """The inverse of ``absolute_source``: relative where the two can be moved together."""
    if not is_url(target) and not is_url(store):
        return os.path.relpath(target, store).replace(os.sep, "/")
    if is_url(target) and is_url(store) and urlsplit(target)[:2] == urlsplit(store)[:2]:
        return posixpath.relpath(urlsplit(target).path or "/", urlsplit(store).path or "/")
    return target


def contains(outer: str, inner: str) -> bool:
    return inner == outer or inner.startswith((outer.rstrip("/") + "/", outer + os.sep))
