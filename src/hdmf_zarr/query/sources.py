"""From what a user names (places, folders, prefixes and globs) to the files of a query."""

import os
import re
import warnings
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from hdmf_zarr.errors import HdmfZarrWarning, NotFoundError, StorageError
from hdmf_zarr.formats.existing import lacks_its_root
from hdmf_zarr.formats.finding import ZIPPED_STORE_SUFFIX, find_sources, is_store, matching
from hdmf_zarr.formats.table import HDF5_SUFFIXES
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import REMOTE_CONCURRENCY
from hdmf_zarr.places.locations import canonical, has_suffix, join_location
from hdmf_zarr.places.opening import PlaceLike, open_folder, open_place
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.urls import is_url, location_parts, parse_url
from hdmf_zarr.runtime.threads import parallel_map

#: What counts in a folder, besides stores. Other JSON, tar and zip files lie beside many recordings.
_SUFFIXES = (*HDF5_SUFFIXES, ZIPPED_STORE_SUFFIX, ".nwb.zip", ".idx", ".index", ".lindi.json", ".lindi.tar")
_ALL_SUFFIXES = re.compile("(?i)(" + "|".join(map(re.escape, (*_SUFFIXES, ".zarr"))) + ")+$")
_WILDCARD = re.compile(r"[*?\[]")


class Source(NamedTuple):
    #: What the rows call it: an absolute path in which links are left as they are, or a URL without credentials.
    name: str
    place: PlaceLike
    #: Why it is known to be bad already.
    error: str | None = None


def sources_in(locations: Any, access: Access) -> list[Source]:
    """In the order given, and by name within a folder or a glob. A file that is named twice counts once."""
    is_one = isinstance(locations, str | os.PathLike) or not isinstance(locations, Iterable)
    given = [locations] if is_one else list(locations)
    if not given:
        raise ValueError("the list of locations is empty")
    found: dict[Any, Source] = {}
    jobs = REMOTE_CONCURRENCY if any(isinstance(item, str) and is_url(item) for item in given) else 1
    for sources in parallel_map(lambda item: _expanded(item, access), given, jobs):
        _warn_of_copies(sources)
        for source in sources:
            found.setdefault(
                location_parts(source.place) if isinstance(source.place, str) else id(source.place), source
            )
    return list(found.values())


def _expanded(given: PlaceLike, access: Access) -> list[Source]:
    if not isinstance(given, str | os.PathLike):
        return [Source(open_place(given).location, given)]
    location = os.fsdecode(given)
    if is_url(location) or location.lower().startswith("file://"):
        location = canonical(location)
    elif not location:
        raise ValueError("a location is an empty text")
    else:
        # Links keep their names, since those in an annexed data set lead to files that are named by a hash.
        absolute = os.path.abspath(os.path.expanduser(location))
        location = absolute if canonical(absolute) == canonical(location) else canonical(location)
    is_glob = _WILDCARD.search(parse_url(location).path if is_url(location) else location)
    if is_glob and not os.path.lexists(location) and (found := _matches(location, access)) is not None:
        return found
    if found := _within(location, access):
        return found
    raise NotFoundError(f"{location} holds no store, and no file that ends in {', '.join(_SUFFIXES)}")


def _within(location: str, access: Access) -> list[Source]:
    """What a folder holds, or else the location itself. Opening that will say if nothing is there."""
    itself = [Source(str(location), location)]
    if is_url(location) and has_suffix(location, *_SUFFIXES, ".zarr", ".zip"):
        return itself
    if not is_url(location) and not os.path.isdir(location):
        return itself
    folder = _folder(location, access)
    try:
        folders, files = folder.children("") if folder.traits.can_list else ((), ())
    except OSError:  # a bucket may be read where it may not be listed
        return itself
    if is_store(folders, files) or (is_url(location) and not (folders or files)) or lacks_its_root(folder, "", folders):
        return itself
    found = [(join_location(location, item.name), item.error) for item in find_sources(folder, _SUFFIXES, zarr3=True)]
    return [Source(str(place), place, error) for place, error in found]


def _matches(location: str, access: Access) -> list[Source] | None:
    """``None`` for a URL that only looks like a pattern."""
    parts = (parse_url(location).path if is_url(location) else location.replace(os.sep, "/")).split("/")

    def base_of(count: int) -> str:
        path = "/".join(parts[:count])
        return parse_url(location).with_path(path) if is_url(location) else os.path.normpath(path + "/")

    # A folder that exists is taken at its word, whatever its name holds.
    count = next(n for n, part in enumerate(parts) if _WILDCARD.search(part) and not os.path.lexists(base_of(n + 1)))
    base, pattern = base_of(count), "/".join(parts[count:])
    folder = _folder(base, access)
    if not folder.traits.can_list:
        if "*" in pattern:
            raise StorageError(f"cannot match {location}: a web server cannot be listed, so give a list of URLs")
        return None
    children = cache(folder.children)
    # A pattern that ends in a star says nothing of which files it wants, and so means those of a folder.
    suffixes = _SUFFIXES if pattern.endswith("*") else ""

    def visible(names: Iterable[str]) -> list[str]:
        return [name for name in names if not name.startswith(".") or "/." in f"/{pattern}"]

    def folders(prefix: str) -> list[str]:
        if prefix and is_store(*children(prefix)):
            return []
        return visible(folder.folders(prefix) if folder.traits.is_local else children(prefix)[0])

    def ends(prefix: str) -> list[str]:
        below, files = children(prefix)
        wanted = [name for name in files if name.lower().endswith(suffixes)]
        return [] if prefix and is_store(below, files) else visible([*below, *wanted])

    names = matching(pattern, folders, lambda name: True, ends, folder.traits.jobs)
    found = parallel_map(lambda name: _within(join_location(base, name), access), names, folder.traits.jobs)
    if sources := list(dict.fromkeys(source for sources in found for source in sources)):
        return sources
    raise NotFoundError(f"no NWB file or store matches {location}")


def _folder(location: str, access: Access) -> Place:
    return open_folder(canonical(location), access.storage_options)


def _warn_of_copies(sources: list[Source]) -> None:
    """A file often lies beside its conversion or its index, and would silently count twice."""
    seen: dict[str, str] = {}
    for source in sources:
        if (first := seen.setdefault(_ALL_SUFFIXES.sub("", source.name), source.name)) != source.name:
            message = f"both {first} and {source.name} are read; if they are one session, pick one kind with a glob"
            return warnings.warn(message, HdmfZarrWarning, stacklevel=5)
