"""What is at a location, if it is not known to be a store, and which of the files there are not a store's."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from functools import cache

from hdmf_zarr.errors import (
    DestinationError,
    IncompleteStoreError,
    InvalidStoreError,
    NotFoundError,
)
from hdmf_zarr.formats.zarr3.documents import CONSOLIDATED, MAX_DOCUMENT_BYTES, is_our_root, is_sealed
from hdmf_zarr.formats.zarr3.journal import COMMIT, UNFINISHED, is_half_swapped
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import RESERVED
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.paths import SWAP_SUFFIX
from hdmf_zarr.model.schema import DEFAULT_SPEC_GROUP
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import parallel_map

# What file managers leave in a folder that was only looked at, and the drafts of Zarr writers.
_LITTER = re.compile(
    rf"\.DS_Store|\._.*|(?i:Thumbs\.db|desktop\.ini)|\.nfs[0-9a-f]+|.*({SWAP_SUFFIX}|[0-9a-f]{{32}}\.partial)"
)
_DOCUMENTS = (paths.METADATA_NAME, ".zarray", ".zgroup", ".zattrs", ".zmetadata")
_CHUNK = re.compile(r"(c|\d+)([./]\d+)*")
NO_ROOT = f"is a damaged store: it has members, but its own {paths.METADATA_NAME} is missing"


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
    if (root := place.read(paths.METADATA_NAME, 0, 64)) is not None:
        is_foreign = not is_our_root(root) and _is_other_json(place.read(paths.METADATA_NAME))
        return Existing.FOREIGN_FOLDER if is_foreign else Existing.STORE
    keys = [COMMIT, UNFINISHED, ".zgroup", ".zarray"]
    commit, unfinished, *legacy = parallel_map(lambda key: place.read(key, 0, 64), keys, place.traits.jobs)
    # A first write that ends just now writes its root, and then removes its marker.
    if commit is not None or (unfinished is None and place.read(paths.METADATA_NAME, 0, 1) is not None):
        return Existing.STORE
    if unfinished is not None:
        return Existing.UNFINISHED
    if any(data is not None for data in legacy):
        return Existing.ZARR2_STORE
    if place.traits.is_local:
        names: Iterable[str] = os.listdir(place.location)
    else:
        names = (key.partition("/")[0] for key, _ in place.list("")) if place.traits.can_list else ()
    is_empty = all(name == paths.CONTROL_FOLDER or _LITTER.fullmatch(name) for name in names)
    return Existing.NOTHING if is_empty else Existing.FOREIGN_FOLDER


def is_litter(key: str) -> bool:
    return _LITTER.fullmatch(key.rpartition("/")[2]) is not None


def _is_other_json(data: Buffer | None) -> bool:
    """What is no JSON at all may be the root of a damaged store."""
    with suppress(*MALFORMED):
        json.loads(text := bytes(data or b""))
        return b'"zarr_format"' not in text and RESERVED.encode() not in text
    return False


def foreign_keys(place: Place, keys: Iterable[str], arrays: Iterable[str] = ()) -> list[str]:
    """Those of a store's keys that no Zarr writer has put there, or that belong to another store inside it.

    ``arrays`` are known to be such, although their documents may not be written yet.
    """
    if place.traits.is_versioned:
        return []
    keys = sorted(key for key in keys if not key.startswith(paths.CONTROL_PREFIX))
    documents = {"/" + key for key in keys if paths.split(key)[1] in _DOCUMENTS[:3]}
    nodes = {paths.split(path)[0]: paths.split(path)[1] for path in documents} | dict.fromkeys(arrays, ".zarray")

    @cache
    def is_array(node: str) -> bool:
        return nodes.get(node) == ".zarray" or b'"chunk_grid"' in bytes(place.read(paths.metadata_key(node)) or b"")

    def is_foreign(key: str) -> bool:
        folder, name = paths.split("/" + key)
        if name == paths.METADATA_NAME and folder.endswith(".zarr"):
            return is_sealed(place.read(key) or b"")
        # Our own chunks need no document, which an unfinished or a damaged store may lack.
        if name in _DOCUMENTS or _LITTER.fullmatch(name) or (name[0] == "c" and _CHUNK.fullmatch(name)):
            return False
        node = paths.nearest(folder, nodes)
        return not (_CHUNK.fullmatch(key[len(paths.key_prefix(node)) :]) and is_array(node))

    return list(filter(is_foreign, keys))


def check_all_is_ours(place: Place, keys: Iterable[str] | None = None) -> None:
    """Refuse to replace a store that holds other files."""
    if foreign := foreign_keys(place, (key for key, _ in place.list("")) if keys is None else keys):
        more = f" and {len(foreign) - 1} more files" if foreign[1:] else ""
        raise DestinationError(
            f"cannot replace {place.location}: that would delete {foreign[0]}{more}, which is no part of the store; "
            "move that out first"
        )


def lacks_its_root(place: Place, prefix: str, folders: Iterable[str]) -> bool:
    """Whether a folder that has no root document holds the members of a store, and not stores."""

    def is_member(name: str) -> bool:
        if (data := place.read(f"{prefix}{name}/{paths.METADATA_NAME}", 0, MAX_DOCUMENT_BYTES)) is None:
            is_array, is_group = (
                place.read(f"{prefix}{name}/{key}", 0, 1) is not None for key in (".zarray", ".zgroup")
            )
        else:
            is_array, is_group = b'"chunk_grid"' in bytes(data) and CONSOLIDATED.encode() not in bytes(data), True
            if is_our_root(data):  # of the groups that we write, only a root says its format
                return b'"format":' not in bytes(data)
        return is_array or (is_group and (name == DEFAULT_SPEC_GROUP or is_named_as_store))

    is_named_as_store = f"{place.location}/{prefix}".rstrip("/").endswith(".zarr")
    return any(is_member(name) for name in sorted(folders) if not name.endswith((".zarr", ".nwb")))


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
        return NotFoundError(f"there is no Zarr store at {location}, and no file")
    if found is Existing.FOREIGN_FOLDER and place.traits.can_list and lacks_its_root(place, "", place.folders("")):
        return InvalidStoreError(f"{location} {NO_ROOT}")
    return InvalidStoreError(
        f"{location} is {found.value}" + (", not a Zarr v3 store" if found is not Existing.FOREIGN_FOLDER else "")
    )
