"""Finding the files and stores in a folder or under a prefix, without opening them."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.formats.existing import NO_ROOT, lacks_its_root
from hdmf_zarr.model import paths
from hdmf_zarr.places.locations import canonical, contains, join_location
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import parallel_map

ZIPPED_STORE_SUFFIX = ".zarr.zip"
_ZARR2_MARK = ".zgroup"
_STORE_MARKS = {paths.METADATA_NAME, paths.CONTROL_FOLDER}


class Found(NamedTuple):
    #: The path from the folder that was searched.
    name: str
    #: 0 for a store, whose size would take a listing.
    size: int = 0
    #: Why a folder could not be looked into.
    error: str | None = None
    #: For a store that is a folder.
    zarr_format: int | None = None


def is_store(folders: Collection[str], files: Collection[str]) -> bool:
    """Whether a folder with these children is a store, whole or not."""
    return _ZARR2_MARK in files or not _STORE_MARKS.isdisjoint([*folders, *files])


def find_sources(root: Place, suffixes: tuple[str, ...], *, zarr3: bool) -> list[Found]:
    """The files whose names end so, the Zarr v2 stores, and if asked the others. Hidden names are passed over."""
    found: list[Found] = []
    links: list[str] = []

    def visit(prefix: str) -> list[str]:
        try:
            folders, files = root.children(prefix)
        except OSError as error:
            if not prefix:
                raise
            found.append(Found(prefix[:-1], error=str(error)))
            return []
        if prefix and is_store(folders, files):
            if zarr3 or _ZARR2_MARK in files:
                found.append(Found(prefix[:-1], zarr_format=2 if _ZARR2_MARK in files else 3))
            return []
        if prefix and lacks_its_root(root, prefix, folders):
            found.append(Found(prefix[:-1], error=f"it {NO_ROOT}"))
            return []
        if root.traits.is_local and prefix and os.path.islink(os.path.join(root.location, prefix[:-1])):
            links.append(join_location(root.location, prefix[:-1]))
            return []  # a link to a store counts, but a link to a folder may lead in a circle
        wanted = [name for name in files if name.lower().endswith(suffixes) and not name.startswith(".")]
        found.extend(Found(prefix + name, files[name]) for name in wanted)
        return [f"{prefix}{name}/" for name in folders if not name.startswith(".")]

    level = [""]
    while level:
        level = [prefix for below in parallel_map(visit, level, root.traits.jobs) for prefix in below]
    _warn_of_links(links, root.location)
    return sorted(found, key=lambda item: paths.order(item.name))


def _warn_of_links(links: list[str], root: str) -> None:
    """One that leads within the folder hides nothing, and one that leads above it is a way back."""
    for link in sorted(links):
        if not contains(root, target := canonical(link)) and not contains(target, root):
            message = f"{link} is passed over, as it is a link to a folder; give that folder by itself"
            warnings.warn(message, HdmfZarrWarning, stacklevel=3)


#: Gives the names directly under a prefix.
Listing = Callable[[str], Iterable[str]]


def matching(
    pattern: str, folders: Listing, may_enter: Callable[[str], bool], ends: Listing | None = None, jobs: int = 1
) -> list[str]:
    """The paths, sorted, that match a glob pattern.

    Its last part is held against ``ends``, or else against ``folders``. ``**`` goes only where ``may_enter`` lets it.
    """

    def step(prefix: str, parts: list[str]) -> Iterator[tuple[str, list[str]]]:
        head, *rest = parts
        if head == "**":
            yield prefix, rest or ["*"]
            yield from ((f"{prefix}{name}/", parts) for name in folders(prefix) if may_enter(prefix + name))
        else:
            names = list((folders if rest else ends or folders)(prefix))
            # A name such as "day[1]" does not match itself.
            matches = [head] if "[" in head and head in names else [name for name in names if fnmatchcase(name, head)]
            yield from ((f"{prefix}{name}/", rest) for name in matches)

    found, level = set(), [("", pattern.rstrip("/").split("/"))]
    while level:
        reached = [item for items in parallel_map(lambda item: list(step(*item)), level, jobs) for item in items]
        found |= {prefix[:-1] for prefix, rest in reached if not rest}
        level = [item for item in reached if item[1]]
    return sorted(found)
