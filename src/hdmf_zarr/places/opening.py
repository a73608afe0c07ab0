"""Single files, as opposed to stores."""

import os
from typing import Any

from hdmf_zarr.errors import SourceError
from hdmf_zarr.places.file import File, LocalFile
from hdmf_zarr.places.fsspec_files import FsspecFile, filesystem_for
from hdmf_zarr.places.remote.file import HEAD_BYTES, RemoteFile
from hdmf_zarr.places.remote.options import SERVICES, connection_for
from hdmf_zarr.places.remote.service import Service
from hdmf_zarr.places.urls import Url, is_url, parse_url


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
        service = service_for(url := parse_url(location), storage_options)
        return FsspecFile.open(url, storage_options) if service is None else RemoteFile.open(service, head_bytes)
    try:
        return LocalFile(location) if os.path.isfile(location) else None
    except OSError as error:
        raise SourceError(f"cannot read {location}: {error.strerror}") from error
