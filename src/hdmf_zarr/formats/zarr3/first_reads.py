"""The small arrays that hdmf looks into as it opens a file. The root holds copies, so that they cost no request.

The copies lie inside the consolidated metadata, which any other writer makes anew, and count only in a sealed root.
"""

import itertools
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from hdmf_zarr.errors import HdmfZarrError, StorageError
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.catalog import count_pages, is_listed_as
from hdmf_zarr.formats.zarr3.documents import Copies
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.schema import is_read_on_opening
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import parallel_map

_MAX_PREFETCHED_BYTES, _MAX_OBJECTS = 8 * MIB, 16
#: For the copies of one array, and for all.
_MAX_COPY_BYTES, _MAX_COPIES_BYTES = MIB // 4, 8 * MIB
# A page of a listing takes as long as so many requests side by side.
_REQUESTS_PER_PAGE = 20
#: What decides the names of an array's first objects.
_DECIDING_KEYS = ("shape", "data_type", "chunk_grid", "chunk_key_encoding")


def prefetch(store: Any, nodes: Iterable[str]) -> None:
    """Put those among these nodes in the cache. What fails here fails again when it is read."""
    wanted = [
        (array, coords)
        for path in nodes
        if _is_looked_into(store, path)
        for array, coords in _first_objects(store, path, store.stored)
        if array.cached((0,) * len(coords)) is None
    ]
    with suppress(HdmfZarrError):
        copies = _current_copies(store, wanted)
        missing = [key for array, coords in wanted if (key := array.key(coords)) not in copies]
        fetched = dict(zip(missing, store.view.read_many(missing), strict=True))
        for array, coords in wanted:
            with suppress(HdmfZarrError, ValueError):
                key = array.key(coords)
                data = copies[key] if key in copies else array.checked(coords, fetched[key])
                for chunk, part in array.chunks_in(coords, data).items():
                    array.remember(chunk, array.decode(chunk, part))


def copies_after(store: Any, earlier: Copies, changed: Collection[str]) -> Copies:
    """For the root of a commit that changes these nodes."""

    # Thousands of arrays are alike, and parsing a document takes longer than reading a small object.
    names: dict[str, list[str]] = {}

    def copy(path: str) -> dict[str, str]:
        if not _is_looked_into(store, path):
            return {}
        found, room = {}, _MAX_COPY_BYTES
        form = repr([path.endswith("/id"), *map(store.documents[path].get, _DECIDING_KEYS)])
        if not (wanted := names.get(form)):
            objects = _first_objects(store, path, lambda path: StoredArray(store, path))
            wanted = names[form] = [array.metadata.object_name(coords) for array, coords in objects]
        for name in wanted:
            data = store.view.read(paths.key_prefix(path) + name, 0, room + 1)
            if data is not None and (room := room - len(data)) >= 0:
                found[name] = b64encode(data).decode()
            room = max(0, room)
        return found

    def is_outdated(path: str) -> bool:
        """By other software. On a disk it costs little to look."""
        found = ((store.view.read(paths.key_prefix(path) + name), text) for name, text in earlier[path].items())
        return store.view.traits.is_local and any(b64encode(data or b"").decode() != text for data, text in found)

    copies = {path: earlier[path] for path in earlier.keys() & store.documents.keys() - set(changed)}
    fresh = [*(path for path in changed if path in store.documents), *filter(is_outdated, copies)]
    copies |= dict(zip(fresh, parallel_map(copy, fresh, store.view.traits.jobs), strict=True))
    by_size = sorted((sum(map(len, found.values())), path) for path, found in copies.items() if found)
    totals = itertools.accumulate(size for size, _ in by_size)
    return {path: copies[path] for (_, path), total in zip(by_size, totals, strict=True) if total <= _MAX_COPIES_BYTES}


def size_of_copies(documents: Mapping[str, Any], stored: Mapping[str, int]) -> int:
    """About what they add to the root of a new store, whose arrays take these bytes."""
    sizes = []
    for path, size in stored.items():
        document, (parent, name) = documents[path], paths.split(path)
        if is_read_on_opening(name, document["shape"], document["attributes"], documents[parent]["attributes"]):
            if name == "id":
                size //= -(-document["shape"][0] // document["chunk_grid"]["configuration"]["chunk_shape"][0])
            sizes += [size * 4 // 3 + len(f'"{path}":{{"c.0":""}},')] if size <= _MAX_COPY_BYTES else []
    return min(sum(sizes), _MAX_COPIES_BYTES)


def _is_looked_into(store: Any, path: str) -> bool:
    document, (parent, name), shape = store.documents[path], paths.split(path), store.shape(path)
    of_parent = store.documents.get(parent, document)["attributes"]
    return shape is not None and 0 not in shape and is_read_on_opening(name, shape, document["attributes"], of_parent)


def _first_objects(store: Any, path: str, open_array: Any) -> Iterator[tuple[StoredArray, Shape]]:
    with suppress(HdmfZarrError):
        metadata = (array := open_array(path)).metadata
        size = grid.nbytes(tuple(map(min, metadata.shape, metadata.object_shape)), metadata.stored)
        # Of a table's ids only the first is looked at.
        count = min(1 if path.endswith("/id") else _MAX_OBJECTS, _MAX_PREFETCHED_BYTES // max(1, size))
        for coords in itertools.islice(grid.positions(grid.whole(metadata.object_grid)), count):
            yield array, coords


def _current_copies(store: Any, wanted: list[tuple[StoredArray, Shape]]) -> dict[str, Buffer]:
    """Other software may have replaced a chunk and left the root alone. Where the place can be listed, that shows."""
    copies: dict[str, Buffer] = {}
    for array, coords in wanted:
        with suppress(*MALFORMED):
            copies[array.key(coords)] = b64decode(store.catalog.copies[array.path][array.metadata.object_name(coords)])
    place: Place = store.view
    if not copies or not place.traits.can_list:
        return copies
    if store.catalog.listing is None and count_pages(store.documents) * _REQUESTS_PER_PAGE > len(copies):
        return {}
    try:
        listing = store.catalog.listing or dict(place.stamps())
    except StorageError:  # a public bucket need not allow it, and is then no more than a web server
        return copies
    return {key: data for key, data in copies.items() if is_listed_as(listing, key, data)}
