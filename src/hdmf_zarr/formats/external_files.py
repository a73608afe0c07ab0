"""The videos and images that a file names, and that lie beside it."""

import ntpath
import os
import posixpath
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from hdmf_zarr.model import paths
from hdmf_zarr.model.dtypes import Kind, kind_of
from hdmf_zarr.model.grid import MIB
from hdmf_zarr.model.nodes import Buffer, Tree, arrays_of
from hdmf_zarr.model.schema import type_of
from hdmf_zarr.places.file import File
from hdmf_zarr.places.locations import canonical, contains, join_location
from hdmf_zarr.places.opening import open_file, open_folder
from hdmf_zarr.places.remote.retries import RequestError

# An ImageSeries' own, and those of ndx-pose.
_NAMES = ("external_file", "original_videos", "labeled_videos")
_TYPE = "ExternalImage"
_BLOCK_BYTES = 8 * MIB


def named_files(tree: Tree) -> dict[str, str]:
    """Each name as it is stored, with the path of the first array that has it."""
    found: dict[str, str] = {}
    for path, node in arrays_of(tree):
        is_list = paths.split(path)[1] in _NAMES or type_of(node.attributes) == _TYPE
        if is_list and node.source and (kind_of(node.dtype) is Kind.TEXT or node.dtype.kind in "SU"):
            for name in filter(None, map(os.fsdecode, node.values().ravel().tolist())):
                found.setdefault(name, path)
    return found


def is_relative(name: str) -> bool:
    return "://" not in name and not name.startswith(("/", "\\")) and not ntpath.splitdrive(name)[0]


def key_of(name: str, holder: str) -> str | None:
    """Where a named file lies in the folder in which its holder has the key ``holder``. ``None`` if outside."""
    key = posixpath.normpath(posixpath.join(posixpath.dirname(holder), name.replace("\\", "/")))
    return key if is_relative(name) and paths.is_safe_key(key) else None


def keys_within(key: str, holder: str, folder: str, destination: str, options: dict[str, Any] | None) -> list[str]:
    """A name may be that of a folder of frames. One that holds the holder itself, or the results, is no such folder."""
    location = canonical(join_location(folder, key))
    if holder.startswith(f"{key}/") or contains(location, destination):
        return []
    return sorted(f"{key}/{name}" for name in names_in_folder(location, options) if paths.is_safe_key(name))


def names_in_folder(location: str, storage_options: dict[str, Any] | None) -> Iterator[str]:
    """Of all files below it."""
    if (place := open_folder(location, storage_options)).traits.can_list:
        try:
            yield from (name for name, _ in place.list(""))
        except RequestError as error:
            if not error.is_refusal:  # a bucket may be read where it may not be listed
                raise


def file_at(location: str, storage_options: dict[str, Any] | None) -> File | None:
    return open_file(location, storage_options, head_bytes=1)


def has_file(location: str, storage_options: dict[str, Any] | None) -> bool:
    if (file := file_at(location, storage_options)) is None:
        return False
    with closing(file):
        return True


def blocks_of(file: File) -> Iterator[Buffer]:
    return (file.read(start, min(_BLOCK_BYTES, file.size - start)) for start in range(0, file.size, _BLOCK_BYTES))


def is_same_content(one: File, other: File, *, reads_all: bool) -> bool:
    """Unless it reads all, it goes by the sizes and both ends."""
    if one.size != other.size:
        return False
    if reads_all or one.size <= 2 * MIB:
        return all(bytes(a) == bytes(b) for a, b in zip(blocks_of(one), blocks_of(other), strict=True))
    return all(bytes(one.read(start, MIB)) == bytes(other.read(start, MIB)) for start in (0, one.size - MIB))
