"""The public ``index_hdf5``."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from typing import Any

from hdmf_zarr.errors import DestinationError, SourceError
from hdmf_zarr.formats.hdf5.chunks import reporting_to
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.formats.hdf5.snapshot import Hdf5Snapshot
from hdmf_zarr.formats.index.contents import Origins
from hdmf_zarr.formats.lindi.writer import encode_lindi
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.table import INDEX_SIGNATURE
from hdmf_zarr.indexing.virtual import write_references
from hdmf_zarr.indexing.writer import encode_index
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.schema import label_dimensions
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.atomic_file import atomic_file, taken_error
from hdmf_zarr.places.disk_cache import CacheLike
from hdmf_zarr.places.locations import canonical, has_suffix, split_location
from hdmf_zarr.places.opening import PlaceLike, open_file, open_folder, open_place
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.plan.links import check_references, inline_links
from hdmf_zarr.runtime.display import ByteCounter, Progress, ProgressBar

LINDI_SUFFIX = ".lindi.json"


def index_hdf5(
    source: str | os.PathLike[str],
    destination: PlaceLike,
    *,
    num_dataset_chunks_threshold: int | None = None,
    source_location: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool | Progress = False,
    storage_options: dict[str, Any] | None = None,
    allowed_locations: Iterable[Any] | None = None,
    cache: CacheLike | None = None,
) -> None:
    """Write an index of where each chunk of an HDF5 file lies, through which the file reads as a Zarr store.

    :param destination: The index file. A name that ends in ``.lindi.json`` gives LINDI's format. The store of an
        Icechunk session gets virtual references, and then the source may itself be an index.
    :param num_dataset_chunks_threshold: A dataset with more chunks is not listed, and is read through HDF5 itself.
    :param source_location: Where readers will find the source: a URL, an absolute path, or a path from the index's
        folder. The default is where it is now.
    :param overwrite: Replace an index at the destination, once the new one is whole.
    :param progress: ``True`` for a bar on a terminal, or a function of the bytes done and the bytes in all.
    :param storage_options: Settings and credentials for URLs. They are never written to the index.
    :param allowed_locations: Folders and URL prefixes that a remote source may link to, besides its own host.
    :param cache: A folder, or a ``DiskCache``, that keeps what is fetched of a source at a URL.
    """
    threshold = num_dataset_chunks_threshold
    if threshold is not None and threshold < 0:
        raise ValueError(f"the threshold of chunks cannot be negative: {threshold}")
    access = Access.of(storage_options, allowed_locations, cache=cache)
    if not isinstance(destination, str | os.PathLike):
        if threshold is not None:
            raise ValueError("a threshold of chunks is for index files; Icechunk needs a reference to every chunk")
        return _index_into(open_place(destination), canonical(source), access, source_location, overwrite, progress)
    origin, target = canonical(source), canonical(destination)
    check_destination(target, storage_options, overwrite=overwrite)
    with ExitStack() as cleanup:
        file = Hdf5File.open(origin, access.storage_options)
        cleanup.callback(file.handle.close)
        if file.raw is None:
            raise SourceError(f"cannot index {file.location}: it is not one plain file")
        bar = cleanup.enter_context(closing(ProgressBar()))
        counter = ByteCounter(file.raw.size, bar.start(split_location(origin)[1], progress))
        counter.add(0)
        with reporting_to(counter.add):
            opened = Hdf5Snapshot(
                file, open_folder(origin, access.storage_options), access, max_listed_chunks=threshold
            )
            tree, linked = inline_links(opened, cleanup)
        label_dimensions(tree)
        origins = Origins(
            opened, tree, linked, target, None if source_location is None else os.fsdecode(source_location)
        )
        encode = encode_lindi if has_suffix(target, LINDI_SUFFIX) else encode_index
        write_file(target, encode(tree, origins, target, threshold), storage_options, overwrite=overwrite)
        counter.add(file.raw.size)


def _index_into(
    place: Place, origin: str, access: Access, alias: Any, overwrite: bool, progress: bool | Progress
) -> None:
    if not place.traits.is_versioned:
        raise DestinationError(f"cannot index into {place.location}: of zarr's stores, only Icechunk's has references")
    place.check_writable()
    alias = None if alias is None else canonical(alias)
    with ExitStack() as cleanup:
        opened = cleanup.enter_context(open_snapshot(origin, replace(access, index_source=alias)))
        if opened.format.is_store:
            raise SourceError(f"cannot index {origin}: it is a store, and not an HDF5 file or a chunk index")
        opened.check_whole()
        check_references(opened)
        tree, _ = inline_links(opened, cleanup)
        label_dimensions(tree := dict(tree))
        shown = cleanup.enter_context(closing(ProgressBar())).start(split_location(origin)[1], progress)
        alias = None if opened.format.is_index else alias
        write_references(opened, tree, place, alias=alias, overwrite=overwrite, progress=shown)


def check_destination(location: str, storage_options: dict[str, Any] | None, *, overwrite: bool) -> None:
    if has_suffix(location, ".lindi.tar", ".lindi.d", ".lindi"):
        raise DestinationError(f"cannot write {location}: of LINDI's forms, only {LINDI_SUFFIX} is written")
    if (file := open_file(location, storage_options)) is None:
        if not is_url(location) and os.path.lexists(location):
            raise DestinationError(f"cannot write {location}: it exists, and is not a file")
        return
    head = bytes(file.read(0, min(len(INDEX_SIGNATURE), file.size))) if file.size else b""
    if head not in (INDEX_SIGNATURE, b"") and not (has_suffix(location, LINDI_SUFFIX) and head.lstrip()[:1] == b"{"):
        raise DestinationError(f"cannot replace {location}: it is not a chunk index")
    if not overwrite:
        raise taken_error(location)


def write_file(
    location: str, parts: Iterable[Buffer], storage_options: dict[str, Any] | None, *, overwrite: bool
) -> None:
    # An upload is all or nothing by itself.
    with nullcontext(location) if is_url(location) else atomic_file(location, overwrite=overwrite) as written:
        folder, name = split_location(written)
        open_folder(folder, storage_options).write(name, parts)
