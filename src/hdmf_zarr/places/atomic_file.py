"""Local files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hdmf_zarr.errors import DestinationError
from hdmf_zarr.places.folder import Folder

# Leaves room in a file name for what the draft adds.
_NAME_CHARACTERS = 50


@contextmanager
def atomic_file(location: str, *, overwrite: bool) -> Iterator[str]:
    """A path to write to, beside ``location``. Unless the block raises, that file then takes its place."""
    folder, name = os.path.split(location)
    draft = os.path.join(folder, f".{name[:_NAME_CHARACTERS]}.{secrets.token_hex(4)}.partial")
    os.makedirs(folder, exist_ok=True)
    try:
        yield draft
        Folder(folder).make_durable([os.path.basename(draft)])
        _publish(draft, location, overwrite=overwrite)
        Folder(folder).make_durable([])
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _publish(draft: str, location: str, *, overwrite: bool) -> None:
    if not overwrite:
        try:
            # Unlike a rename, this cannot replace a file that has appeared since the check.
            return os.link(draft, location)
        except FileExistsError:
            raise taken_error(location) from None
        except OSError:
            pass  # the disk has no hard links
    os.replace(draft, location)


def taken_error(location: str) -> DestinationError:
    return DestinationError(f"{location} already exists; pass --overwrite (overwrite=True) to replace it")
