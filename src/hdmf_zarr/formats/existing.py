"""What is at a location, if it is not known to be a store."""

import os
from collections.abc import Iterable
from enum import Enum

from hdmf_zarr.errors import (
    IncompleteStoreError,
    InvalidStoreError,
    NotFoundError,
)
from hdmf_zarr.formats.zarr3.journal import COMMIT, UNFINISHED, is_half_swapped
from hdmf_zarr.model import paths
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import parallel_map


class Existing(Enum):
    """What is at a location."""

    NOTHING = "nothing"
    STORE = "a Zarr v3 store"
    ZARR2_STORE = "a Zarr v2 store"
    UNFINISHED = "an unfinished store"
    FILE = "a file"
    FOREIGN_FOLDER = "a folder that is not a Zarr store"


def existing_at(place: Place) -> Existing:
    if place.traits.is_local and not os.path.isdir(place.location):
        return Existing.FILE if os.path.lexists(place.location) else Existing.NOTHING
    keys = [paths.METADATA_NAME, COMMIT, UNFINISHED, ".zgroup", ".zarray"]
    root, commit, unfinished, *legacy = parallel_map(lambda key: place.read(key, 0, 1), keys, place.traits.jobs)
    if root is not None or commit is not None:
        return Existing.STORE
    if unfinished is not None:
        return Existing.UNFINISHED
    if any(data is not None for data in legacy):
        return Existing.ZARR2_STORE
    if place.traits.is_local:
        names: Iterable[str] = os.listdir(place.location)
    else:
        names = (key.partition("/")[0] for key, _ in place.list("")) if place.traits.can_list else ()
    return Existing.FOREIGN_FOLDER if any(name != paths.CONTROL_FOLDER for name in names) else Existing.NOTHING


def no_store_error(place: Place) -> Exception:
    """Why a location without a root document does not open."""
    location, found = place.location, existing_at(place)
    if place.traits.is_local and is_half_swapped(location):
        return IncompleteStoreError(f"replacing {location} was interrupted; run `hdmf-zarr recover {location}`")
    if found is Existing.UNFINISHED:
        return IncompleteStoreError(
            f"{location} is incomplete: its first write has not finished. "
            "If that has died, write it again or use `hdmf-zarr convert --resume`"
        )
    if found is Existing.NOTHING:
        return NotFoundError(f"there is no Zarr store at {location}")
    return InvalidStoreError(
        f"{location} is {found.value}" + (", not a Zarr v3 store" if found is not Existing.FOREIGN_FOLDER else "")
    )
