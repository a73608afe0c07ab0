"""Taking the videos and images that a file names to where its conversion will look for them."""

import os
from contextlib import ExitStack, closing

from hdmf_zarr.conversion.report import ExternalFile, ExternalStatus
from hdmf_zarr.conversion.settings import Membership, Settings
from hdmf_zarr.errors import DestinationError, SourceError, VerificationError
from hdmf_zarr.formats.external_files import (
    blocks_of,
    file_at,
    has_file,
    is_relative,
    is_same_content,
    key_of,
    keys_within,
    named_files,
    names_in_folder,
)
from hdmf_zarr.model.nodes import Tree
from hdmf_zarr.places.atomic_file import atomic_file
from hdmf_zarr.places.file import File
from hdmf_zarr.places.locations import absolute_source, folder_of, join_location, split_location
from hdmf_zarr.places.opening import open_folder
from hdmf_zarr.places.urls import is_url


def carry_files(tree: Tree, source: str, destination: str, settings: Settings) -> list[ExternalFile]:
    """The names stay as they are, so only a batch, which has a folder of its own to fill, copies anything."""
    found = []
    for name, path in named_files(tree).items():
        if (batch := settings.batch) and (key := key_of(name, batch.name)):
            status, size = _carry(key, batch, settings)
        else:
            status, size = _look_for(name, source, destination, settings), 0
        # A series that was copied in through a link has its videos beside the file that it came from.
        home = tree[path].source.location  # type: ignore[union-attr]
        if status == "missing" and home not in (None, source) and not is_url(source) and not is_url(home):
            status = _look_for(name, home, destination, settings)
        found.append(ExternalFile(name, path, status, size))
    return found


def _look_for(name: str, source: str, destination: str, settings: Settings) -> ExternalStatus:
    if not is_relative(name):
        # Where a file says to look is no reason to ask a server, or a remote file's reason to look on this disk.
        is_missing = not is_url(name) and not is_url(source) and not os.path.exists(name)
        return "missing" if is_missing else "elsewhere"
    if "\0" in name or not all(is_url(each) or os.path.isabs(each) for each in (source, destination)):
        return "left behind"
    old, new = (absolute_source(name.replace("\\", "/"), folder_of(each)) for each in (source, destination))
    try:
        if has_file(new, settings.destination_options):
            return "present"
        if has_file(old, settings.access.storage_options):
            return "left behind"
        if not any(names_in_folder(old, settings.access.storage_options)):
            return "missing"
        return "present" if old == new else "left behind"
    except (OSError, SourceError):
        return "left behind"


def _carry(key: str, batch: Membership, settings: Settings) -> tuple[ExternalStatus, int]:
    old, new = join_location(batch.source, key), join_location(batch.destination, key)
    with ExitStack() as cleanup:
        original, copy = file_at(old, settings.access.storage_options), file_at(new, settings.destination_options)
        for file in filter(None, (original, copy)):
            cleanup.callback(file.close)
        if original is None:
            return ("present", 0) if copy else _carry_folder(key, batch, settings)
        if old == new or (copy and is_same_content(original, copy, reads_all=settings.verify or settings.overwrite)):
            return "present", original.size
        if any(name.endswith(".zarr") for name in key.split("/")):
            return "left behind", original.size  # it would land in a store
        if copy and not settings.overwrite:
            raise DestinationError(f"{new} already exists, and differs from {old}; pass --overwrite to replace it")
        if not settings.dry_run:
            _copy(original, new, settings)
        return "copied", original.size


def _carry_folder(key: str, batch: Membership, settings: Settings) -> tuple[ExternalStatus, int]:
    keys = keys_within(key, batch.name, batch.source, batch.destination, settings.access.storage_options)
    fates = [_carry(each, batch, settings) for each in keys]
    statuses = {status for status, _ in fates}
    worst_first: tuple[ExternalStatus, ...] = "left behind", "copied", "present"
    return next((status for status in worst_first if status in statuses), "missing"), sum(size for _, size in fates)


def _copy(original: File, location: str, settings: Settings) -> None:
    def check(written: str) -> None:
        if (copy := file_at(written, settings.destination_options)) is not None:
            with closing(copy):
                if is_same_content(original, copy, reads_all=True):
                    return
        raise VerificationError(f"the copy of {original.location} at {location} differs from it")

    if is_url(location):
        folder, name = split_location(location)
        open_folder(folder, settings.destination_options).write_large(name, blocks_of(original), original.size)
        if settings.verify:
            check(location)
        return
    # Two files of a batch may name it, and be converted at once.
    with atomic_file(location, overwrite=True) as draft:
        with open(draft, "xb") as file:
            file.writelines(blocks_of(original))
        if settings.verify:
            check(draft)
