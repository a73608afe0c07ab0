"""From what a user gives (a path, a URL, a zarr ``Store``) to a place or a file."""

import os
from typing import Any

from hdmf_zarr.errors import SourceError
from hdmf_zarr.places.chains import unchained
from hdmf_zarr.places.file import File, LocalFile
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.places.fsspec_files import FsspecFile, filesystem_for
from hdmf_zarr.places.icechunk import session_at
from hdmf_zarr.places.locations import canonical, has_suffix
from hdmf_zarr.places.place import Place, PlaceAddress, Prefixed
from hdmf_zarr.places.remote.file import HEAD_BYTES, RemoteFile
from hdmf_zarr.places.remote.options import SERVICES, Connection, connection_for
from hdmf_zarr.places.remote.place import RemotePlace
from hdmf_zarr.places.remote.service import Service
from hdmf_zarr.places.urls import Url, is_url, location_from, parse_url
from hdmf_zarr.places.zip import ZIP_SUFFIX, ZipPlace, is_zip


def service_for(url: Url, storage_options: dict[str, Any] | None) -> Service | None:
    """``None`` where only fsspec knows the scheme, or one of the options."""
    if url.scheme not in SERVICES:
        return None
    if not url.host:
        raise ValueError(f"{url} names no bucket or host")
    connection = connection_for(url, storage_options)
    if not connection.untranslated:
        return Service(url, connection)
    try:
        filesystem_for(url, storage_options)
    except ImportError as error:
        name = connection.untranslated[0]
        raise ValueError(
            f"cannot open {url}: the storage option {name!r} is unknown, or needs fsspec ({error})"
        ) from None
    return None


def open_file(
    location: str, storage_options: dict[str, Any] | None = None, *, head_bytes: int = HEAD_BYTES
) -> File | None:
    """``None`` if there is no file at this location. A remote one's first bytes come with the request that opens it."""
    if is_url(location):
        url, storage_options = unchained(parse_url(location), storage_options)
        service = service_for(url, storage_options)
        file = FsspecFile.open(url, storage_options) if service is None else RemoteFile.open(service, head_bytes)
        if file is None and url.ending:  # as on a disk, a slash too many does no harm
            return open_file(url.with_path(url.path), storage_options, head_bytes=head_bytes)
        return file
    try:
        return LocalFile(location) if os.path.isfile(location) else None
    except OSError as error:
        raise SourceError(f"cannot read {location}: {error.strerror}") from error


#: A path, a URL or a zarr ``Store``.
PlaceLike = Any


def open_place(given: PlaceLike, storage_options: dict[str, Any] | None = None) -> Place:
    """A folder, a prefix, a zip file or a ``Store``. This makes no request."""
    if isinstance(given, Place):
        return given
    if not isinstance(given, str | os.PathLike):
        # Imported here because zarr takes long to import, and a conversion does without it.
        from hdmf_zarr.places.zarr_store import place_of_store

        return place_of_store(given)
    location = canonical(given)
    if is_url(location):
        location, storage_options = unchained(parse_url(location), storage_options)
        if has_suffix(location, ZIP_SUFFIX) and "::" not in location:
            return ZipPlace(location, open_file, storage_options)
    elif (file := open_file(location, storage_options)) is not None and is_zip(file):
        return ZipPlace(location, open_file, storage_options, file)
    return open_folder(location, storage_options)


def open_folder(location: str, storage_options: dict[str, Any] | None = None) -> Place:
    """The keys under a canonical location, whatever its name suggests."""
    if not is_url(location):
        return Folder(location)
    url, storage_options = unchained(parse_url(location), storage_options)
    if service := service_for(url, storage_options):
        return RemotePlace(service)
    from hdmf_zarr.places.zarr_store import fsspec_place

    return fsspec_place(url, storage_options)


def place_at(address: PlaceAddress) -> Place:
    """The inverse of ``Place.address``. Pickles hold these, so a form that was released stays."""
    match address:
        case "folder", location:
            return Folder(location)
        case "remote", url, connection:
            return RemotePlace(Service(location_from(*url), Connection(**connection)))
        case "zip", url, storage_options, stamp:
            return ZipPlace(location_from(*url), open_file, storage_options, stamp=stamp)
        case "fsspec", url, storage_options:
            return open_folder(location_from(*url), storage_options)
        case "part", base, prefix, url:
            return Prefixed(place_at(base), prefix, location_from(*url))
        case "icechunk", token, location, pickled:
            return session_at(token, location, pickled)
        case "store", store, url:
            from hdmf_zarr.places.zarr_store import ZarrStorePlace

            return ZarrStorePlace(store, location_from(*url))
    raise ValueError(f"this release knows no place of the kind {address[0]!r}")
