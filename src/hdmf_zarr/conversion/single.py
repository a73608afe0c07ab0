"""Converting one file: read its tree, and hand it to the writer of the format that is wanted."""

import itertools
import os
import time
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from hdmf_zarr.conversion.origin import (
    hdf5_comment,
    hdf5_has_mark,
    input_state,
    origin_mark,
    store_has_mark,
)
from hdmf_zarr.conversion.report import Outcome
from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.conversion.writing import StoreWriting, holds_zipped_store, write_folder, write_hdf5, write_zip
from hdmf_zarr.errors import DestinationError, IncompleteStoreError, SourceError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.table import HDF5_SUFFIXES
from hdmf_zarr.model import grid
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.nodes import arrays_of, root_of
from hdmf_zarr.model.schema import TYPE_KEYS
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import contains, has_suffix
from hdmf_zarr.places.opening import PlaceLike, open_place
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.places.zip import ZIP_SUFFIX
from hdmf_zarr.plan.links import check_references, inline_links
from hdmf_zarr.runtime.display import Progress

_SCHEMA_MARKS = {"nwb_version", SPEC_LOCATION, *TYPE_KEYS}


def convert_one(
    source: PlaceLike, destination: PlaceLike, settings: Settings, progress: Progress | None = None
) -> Outcome:
    started = time.perf_counter()
    origin = open_place(source, settings.access.storage_options)
    target = open_place(destination, settings.destination_options)
    if contains(target.location, origin.location) or contains(origin.location, target.location):
        raise DestinationError(f"cannot convert {origin.location} to {target.location}: one lies inside the other")
    if is_url(target.location) and target.location.startswith(("http:", "https:")):
        raise DestinationError(f"cannot write to {target.location}: a web server is only read")
    if getattr(destination, "read_only", False):
        raise DestinationError(f"cannot write to {target.location}: its Store is read-only")
    is_path = isinstance(destination, str | os.PathLike)
    is_zipped = is_path and (target.traits.is_archive or has_suffix(target.location, ZIP_SUFFIX))
    outcome = partial(Outcome, str(origin.location), str(target.location))
    mark = origin_mark(origin, settings)
    if settings.resume and not settings.overwrite and _is_finished(target, mark, settings, is_zipped):
        return outcome("skipped", 0, time.perf_counter() - started)
    with ExitStack() as cleanup:
        opened = cleanup.enter_context(open_snapshot(origin, settings.access))
        if settings.requires_schema:
            _check_schema(opened)
        opened.check_whole()
        is_named_hdf5 = opened.format.reads_as_zarr and has_suffix(target.location, *HDF5_SUFFIXES)
        to_hdf5 = settings.to == "hdf5" or (settings.to is None and is_named_hdf5)
        if to_hdf5 and settings.delegate:
            # HDF5 has one writer, so one worker does it all.
            return settings.delegate(convert_one, source, target, replace(settings, executor=None, delegate=None))
        check_references(opened)
        tree, linked = inline_links(opened, cleanup, everything=to_hdf5, doomed=target.location)
        whole = opened.with_tree(tree)
        whole.may_grow = opened.may_grow and not linked
        if to_hdf5:
            write_hdf5(whole, target.location, settings, progress, comment=hdf5_comment(mark))
        else:
            state = partial(input_state, origin, linked, settings.access)
            write = write_zip if is_zipped else write_folder
            write(StoreWriting(whole, state, mark, settings, progress), target)
    nbytes = sum(grid.nbytes(node.shape, node.dtype) for _, node in arrays_of(tree))
    return outcome("converted", nbytes, time.perf_counter() - started)


def _check_schema(source: Snapshot) -> None:
    marks = root_of(source.tree).attributes.keys() & _SCHEMA_MARKS
    if not marks and "/nwb_version" not in source.tree:
        raise SourceError(f"{source.location} is not an NWB file; pass --any-hdf5 to convert it all the same")


def _is_finished(target: Place, mark: str, settings: Settings, is_zipped: bool) -> bool:
    if is_zipped and not holds_zipped_store(target.location, settings.destination_options):
        return False
    if target.traits.is_local and os.path.isfile(target.location):
        return settings.to != "zarr" and hdf5_has_mark(target.location, mark)
    if settings.to == "hdf5" or not store_has_mark(target, mark):
        return False
    _check_whole(target, settings.jobs)
    return True


def _check_whole(target: Place, jobs: int | None) -> None:
    """People delete a source once it is skipped. The store may have been added to, so it is not simply written anew."""
    with warnings.catch_warnings(action="ignore"), open_snapshot(target, Access()) as store:
        faults = itertools.chain(store.metadata_faults(), store.object_faults(jobs))
        for path, problem in faults:
            raise IncompleteStoreError(
                f"{target.location} was converted before, but is not whole. In {path}, {problem}. "
                "`hdmf-zarr verify` says more, and --overwrite converts it again"
            )
