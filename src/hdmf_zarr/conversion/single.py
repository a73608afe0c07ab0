"""Converting one file: read its tree, and hand it to the writer of the format that is wanted."""

import itertools
import os
import time
import warnings
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from hdmf_zarr.conversion.carrying import carry_files
from hdmf_zarr.conversion.checking import check_finished
from hdmf_zarr.conversion.content import Content, gather_content, goes_to_hdf5
from hdmf_zarr.conversion.origin import hdf5_has_mark, input_state, origin_mark, store_has_mark
from hdmf_zarr.conversion.report import Outcome
from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.conversion.writing import (
    StoreWriting,
    holds_zipped_store,
    preview_hdf5,
    preview_store,
    write_folder,
    write_hdf5,
    write_zip,
)
from hdmf_zarr.errors import DestinationError, HdmfZarrError, HdmfZarrWarning, IncompleteStoreError
from hdmf_zarr.formats.existing import Existing, existing_at
from hdmf_zarr.formats.external_files import file_at
from hdmf_zarr.formats.notes import excluded_from
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import grid
from hdmf_zarr.model.nodes import arrays_of
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import contains, has_suffix
from hdmf_zarr.places.opening import PlaceLike, open_place
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.places.zip import ZIP_SUFFIX
from hdmf_zarr.plan.links import dangles, external_links
from hdmf_zarr.plan.rules import Rule, check_all_match
from hdmf_zarr.runtime.display import Progress


def convert_one(
    source: PlaceLike, destination: PlaceLike, settings: Settings, progress: Progress | None = None
) -> Outcome:
    started = time.perf_counter()
    origin = open_place(source, settings.access.storage_options)
    target = open_place(destination, settings.destination_options)
    _check_places(origin, target, destination)
    is_path = isinstance(destination, str | os.PathLike)
    is_zipped = is_path and (target.traits.is_archive or has_suffix(target.location, ZIP_SUFFIX))
    mark = origin_mark(origin, settings)
    may_skip = settings.resume and not settings.overwrite
    if may_skip and _is_finished(target, mark, settings, is_zipped):
        return replace(_skip(origin, target, settings, progress), seconds=time.perf_counter() - started)
    with ExitStack() as cleanup:
        opened = cleanup.enter_context(open_snapshot(origin, settings.access))
        to_hdf5 = goes_to_hdf5(opened, target.location, settings)
        if to_hdf5 and settings.delegate:
            # HDF5 has one writer, so one worker does it all.
            return settings.delegate(convert_one, source, target, settings.alone())  # type: ignore[no-any-return]
        content = gather_content(opened, target.location, settings, cleanup)
        if settings.batch is None:  # there, a rule need only fit some file
            check_rules(settings.rules, content.matched, content.decisive, origin.location)
        outcome = _outcome(content, target, settings)
        if to_hdf5 and settings.dry_run:
            estimate = preview_hdf5(content, target.location, settings)
        elif to_hdf5:
            write_hdf5(content, target.location, mark, settings, progress)
        else:
            state = partial(input_state, origin, content.linked, settings.access)
            writing = StoreWriting(content, state, mark, settings, progress)
            try:
                if settings.dry_run:
                    estimate = preview_store(writing, target, is_zipped=is_zipped)
                else:
                    (write_zip if is_zipped else write_folder)(writing, target)
            except DestinationError as error:
                if not may_skip or is_zipped or existing_at(target) is not Existing.STORE:
                    raise
                if store_has_mark(target, mark):  # another run has finished it meanwhile
                    return replace(_skip(origin, target, settings, progress), seconds=time.perf_counter() - started)
                raise DestinationError(
                    f"{error}. It was not made from this version of {origin.location} with these options and rules; "
                    "delete it, or pass --overwrite"
                ) from error
        files = carry_files(content.source.tree, origin.location, target.location, settings)
    if settings.dry_run:
        seconds = estimate.started - started + estimate.seconds
        planned = {"bytes_after": round(estimate.nbytes), "seconds": seconds, "arrays": estimate.arrays}
        return replace(outcome, status="planned", external_files=files, **planned)  # type: ignore[arg-type]
    after = _size_of(target, settings.destination_options, is_file=to_hdf5 or is_zipped)
    seconds = time.perf_counter() - started
    return replace(outcome, bytes_after=after, seconds=seconds, is_verified=settings.verify, external_files=files)


def check_rules(rules: Iterable[Rule], matched: set[Rule], decisive: set[Rule], where: str) -> None:
    check_all_match(rules, matched, where)
    for rule in rules:
        if rule not in decisive:
            message = f"{rule.label} has no effect, because the first rule to set something wins; move it up"
            warnings.warn(message, HdmfZarrWarning, stacklevel=4)


def _check_places(origin: Place, target: Place, destination: PlaceLike) -> None:
    if contains(target.location, origin.location) or contains(origin.location, target.location):
        raise DestinationError(f"cannot convert {origin.location} to {target.location}: one lies inside the other")
    if is_url(target.location) and target.location.startswith(("http:", "https:")):
        raise DestinationError(f"cannot write to {target.location}: a web server is only read")
    if getattr(destination, "read_only", False):
        raise DestinationError(f"cannot write to {target.location}: its Store is read-only")


def _outcome(content: Content, target: Place, settings: Settings) -> Outcome:
    opened = content.opened
    return Outcome(
        str(opened.location),
        str(target.location),
        "converted",
        sum(grid.nbytes(node.shape, node.dtype) for _, node in arrays_of(content.source.tree)),
        bytes_before=_size_of(opened.place, settings.access.storage_options, is_file=not opened.format.is_store),
        excluded=content.excluded,
    )


def _size_of(place: Place, storage_options: dict[str, Any] | None, *, is_file: bool | None = None) -> int | None:
    """What a file or a store takes, where the service will say."""
    with suppress(OSError, HdmfZarrError):
        if (is_file is not False or place.traits.is_archive) and (file := file_at(place.location, storage_options)):
            with closing(file):
                return file.size
        if place.traits.can_list:
            return sum(size for _, size in place.list(""))
    return None


def _is_finished(target: Place, mark: str, settings: Settings, is_zipped: bool) -> bool:
    if is_zipped and not holds_zipped_store(target.location, settings.destination_options):
        return False
    if target.traits.is_local and os.path.isfile(target.location):
        return settings.to != "zarr" and hdf5_has_mark(target.location, mark)
    return settings.to != "hdf5" and store_has_mark(target, mark)


def _skip(origin: Place, target: Place, settings: Settings, progress: Progress | None) -> Outcome:
    access = Access(settings.destination_options, settings.access.allowed)
    is_verified = settings.verify and not settings.dry_run
    with warnings.catch_warnings(action="ignore"), open_snapshot(target, access) as done:
        if not settings.dry_run:
            _check_whole(done, settings.jobs)
        _check_links(done, settings)
        if is_verified:
            with open_snapshot(origin, settings.access) as opened:
                check_finished(opened, target, settings, progress)
        return Outcome(
            str(origin.location),
            str(target.location),
            "skipped",
            bytes_before=_size_of(origin, settings.access.storage_options),
            bytes_after=_size_of(target, settings.destination_options, is_file=not done.format.is_store),
            is_verified=is_verified,
            excluded=excluded_from(done),
            external_files=carry_files(done.browse(), origin.location, target.location, settings),
        )


def _check_whole(store: Snapshot, jobs: int | None) -> None:
    """People delete a source once it is skipped. The store may have been added to, so it is not simply written anew."""
    for path, problem in itertools.chain(store.metadata_faults(), store.object_faults(jobs)):
        raise IncompleteStoreError(
            f"{store.location} was converted before, but is not whole. In {path}, {problem}. "
            "`hdmf-zarr verify` says more, and --overwrite converts it again"
        )


def _check_links(store: Snapshot, settings: Settings) -> None:
    """Since then, a file may have joined the batch, or a store that it links to may have been deleted."""
    if settings.batch is None or not store.format.is_store:
        return
    others = settings.batch.destinations
    for path in external_links(store.tree):
        link: Any = store.tree[path]
        other = link.target.source
        if link.is_dangling and other in others:
            with open_snapshot(other, settings.access) as found:
                if not dangles(found, link.target.path):
                    raise IncompleteStoreError(
                        f"{store.location} was converted while {other} was missing, so its link {path} dangles; "
                        "delete it to have it converted again"
                    )
        # The batch sees to those that it makes.
        is_ours = contains(settings.batch.destination, other) and other not in others.values()
        if is_ours and not link.is_dangling and dangles(store, path):
            raise IncompleteStoreError(
                f"{store.location} was converted before, but {path} links to {other}, which is gone"
            )
