"""Single files, as opposed to stores."""

import os
from typing import Any

from hdmf_zarr.errors import SourceError
from hdmf_zarr.storage.byte_ranges import ByteSource, LocalFile


def open_file(location: str, storage_options: dict[str, Any] | None = None) -> ByteSource | None:
    """``None`` if there is no file at this location."""
    try:
        return LocalFile(location) if os.path.isfile(location) else None
    except OSError as error:
        raise SourceError(f"cannot read {location}: {error.strerror}") from error
