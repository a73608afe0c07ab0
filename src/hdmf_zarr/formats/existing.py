"""What is at a location, if it is not known to be a store."""

import os
from collections.abc import Iterable
from enum import Enum

from hdmf_zarr.commit.transaction import UNFINISHED, is_half_swapped
from hdmf_zarr.errors import (
    IncompleteStoreError,
    InvalidStoreError,
    NotFoundError,
)
from hdmf_zarr.formats.zarr3.journal import COMMIT
from hdmf_zarr.model import paths
from hdmf_zarr.places.place import Storage
from hdmf_zarr.runtime.threads import parallel_map


class Occupant(Enum):
    """What is at a location."""

    NOTHING = "nothing"
    STORE = "a Zarr v3 store"
    LEGACY_STORE = "a Zarr v2 store"
    UNFINISHED = "an unfinished store"
    FILE = "a file"
    FOREIGN_FOLDER = "a folder that is not a Zarr store"


def occupant(storage: Storage) -> Occupant:
    if storage.is_local and not os.path.isdir(storage.location):
        return Occupant.FILE if os.path.lexists(storage.location) else Occupant.NOTHING
    keys = [paths.METADATA_NAME, COMMIT, UNFINISHED, ".zgroup", ".zarray"]
    root, commit, unfinished, *legacy = parallel_map(
        lambda key: storage.read(key, 0, 1), keys, storage.concurrency or 1
    )
    if root is not None or commit is not None:
        return Occupant.STORE
    if unfinished is not None:
        return Occupant.UNFINISHED
    if any(data is not None for data in legacy):
        return Occupant.LEGACY_STORE
    if storage.is_local:
        names: Iterable[str] = os.listdir(storage.location)
    else:
        names = (key.partition("/")[0] for key, _ in storage.list("")) if storage.can_list else ()
    return Occupant.FOREIGN_FOLDER if any(name != paths.CONTROL_FOLDER for name in names) else Occupant.NOTHING


def no_store_error(storage: Storage) -> Exception:
    """Why a location without a root document does not open."""
    location, found = storage.location, occupant(storage)
    if storage.is_local and is_half_swapped(location):
        return IncompleteStoreError(f"replacing {location} was interrupted; run `hdmf-zarr recover {location}`")
    if found is Occupant.UNFINISHED:
        return IncompleteStoreError(
            f"{location} is incomplete: its first write has not finished. "
            "If that has died, write it again or use `hdmf-zarr convert --resume`"
        )
    if found is Occupant.NOTHING:
        return NotFoundError(f"there is no Zarr store at {location}")
    return InvalidStoreError(
        f"{location} is {found.value}" + (", not a Zarr v3 store" if found is not Occupant.FOREIGN_FOLDER else "")
    )
