"""Opening a store for writing in one of h5py's modes, and recovering one whose writer has died."""

import gc
import os
from contextlib import ExitStack
from functools import partial

from hdmf_zarr.commit.kinds import begin_transaction, bring_back, finish_commits, remove_remains
from hdmf_zarr.commit.lock import FolderLock
from hdmf_zarr.commit.transaction import clear
from hdmf_zarr.edit.editor import Editor, writers_of
from hdmf_zarr.errors import DestinationError, IncompleteStoreError, SourceError, StoreLockedError
from hdmf_zarr.formats.existing import Existing, existing_at, no_store_error
from hdmf_zarr.formats.zarr3.catalog import Catalog, read_catalog
from hdmf_zarr.formats.zarr3.documents import group_document
from hdmf_zarr.formats.zarr3.journal import UNFINISHED
from hdmf_zarr.formats.zarr3.snapshot import before_opening
from hdmf_zarr.model import paths
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.place import Place

READ_MODES = ("r", "r-")
CREATE_MODES = ("w", "w-", "x")
MODES = (*READ_MODES, "r+", "a", *CREATE_MODES)


def open_editor(place: Place, mode: str, access: Access | None = None, *, force: bool = False) -> Editor:
    """``force`` lets mode ``w`` replace a file or a Zarr v2 store."""
    if mode not in MODES:
        raise ValueError(f"invalid mode {mode!r} for {place.location}; use one of {', '.join(MODES)}")
    found = None if mode in CREATE_MODES else _prepare_to_write(place)
    if found is None or (mode == "a" and found is Existing.NOTHING):
        return create_store(place, access, replace=mode == "w", force=force)
    with ExitStack() as on_error:
        lock = _lock_folder(place, on_error)
        if found is not Existing.STORE:
            raise no_store_error(place)
        finish_commits(place)
        place.delete_all(paths.CONTROL_PREFIX)
        # Only locally is a stale consolidated copy noticed, and building on one would lose what it lacks.
        catalog = _catalog_of(place, use_consolidated=place.traits.is_local)
        on_error.pop_all()
        return Editor(place, catalog, access or Access(), lock)


def create_store(
    place: Place,
    access: Access | None = None,
    *,
    replace: bool,
    force: bool = False,
    token: bytes = b"",
    resume: bool = False,
) -> Editor:
    """Begin a new store. ``token`` identifies the job; with ``resume``, what the same job staged is kept."""
    found = _prepare_to_write(place)
    with ExitStack() as on_error:
        lock = _lock_folder(place, on_error)
        _check_replaceable(
            place.location, found, replace=replace or (resume and found is Existing.UNFINISHED), force=force
        )
        if found is Existing.STORE:
            finish_commits(place)
        transaction = begin_transaction(place, found, replaces=True)
        on_error.callback(transaction.release)
        # A folder that was not there could not be locked.
        if lock is None and (lock := _lock_folder(place, on_error)) and existing_at(place) is not Existing.NOTHING:
            raise StoreLockedError(f"{place.location} was created by another writer just now")
        earlier = transaction.stage.read(UNFINISHED) if resume else None
        if earlier and bytes(earlier) != token:
            raise SourceError(
                f"cannot resume {place.location}: the source or the options have changed since it was begun; "
                "convert it again with --overwrite"
            )
        if not earlier:
            if found is not Existing.NOTHING:
                clear(transaction.stage)
            on_error.callback(transaction.abort)
            transaction.stage.write(UNFINISHED, [token])
        on_error.pop_all()
    return Editor(place, Catalog(place, {paths.ROOT: group_document({})}), access or Access(), lock, transaction)


def recover_store(place: Place) -> list[str]:
    """Restore the last whole state after a crash, and say what was done."""
    done = bring_back(place)
    with ExitStack() as cleanup:
        found = _prepare_to_write(place)
        _lock_folder(place, cleanup)
        if found is Existing.UNFINISHED:
            raise IncompleteStoreError(
                f"{place.location} never was complete, so there is no state to restore; "
                "write it again or use `hdmf-zarr convert --resume`"
            )
        if found is not Existing.STORE:
            raise no_store_error(place)
        done += finish_commits(place) + remove_remains(place)
        _catalog_of(place, use_consolidated=True)
    return done


def _catalog_of(place: Place, *, use_consolidated: bool) -> Catalog:
    if (catalog := read_catalog(place, use_consolidated=use_consolidated)) is None:
        raise no_store_error(place)
    return catalog


def _check_replaceable(location: str, found: Existing, *, replace: bool, force: bool) -> None:
    if found is Existing.FOREIGN_FOLDER:
        raise DestinationError(f"{location} already exists, and is {found.value}; it is never replaced")
    if found is not Existing.NOTHING and not replace:
        raise DestinationError(f"{location} already exists, and is {found.value}")
    if found in (Existing.FILE, Existing.ZARR2_STORE) and not force:
        raise DestinationError(
            f"{location} already exists, and is {found.value}; replacing it needs force_overwrite=True"
        )


def _prepare_to_write(place: Place) -> Existing:
    """See that no other writer in this process has the location, and say what is there."""
    for editor in writers_of(place.location) if place.traits.is_local else ():
        with editor.lock:
            if not os.path.lexists(place.location):
                editor.discard("was deleted while it was open")
    _settle_abandoned_writers(place.location, closing=True)
    if writers_of(place.location):
        raise StoreLockedError(f"{place.location} is already open for writing; close it there first")
    bring_back(place)
    return existing_at(place)


def _lock_folder(place: Place, cleanup: ExitStack) -> FolderLock | None:
    if not place.traits.is_local or not os.path.isdir(place.location):
        return None
    lock = FolderLock(place.location)
    cleanup.callback(lock.release)
    return lock


def _settle_abandoned_writers(location: str, *, closing: bool) -> None:
    """Save what was changed through an IO that its program has dropped without closing it."""
    if not any(closing or editor.is_dirty for editor in writers_of(location)):
        return
    gc.collect()
    for editor in writers_of(location):
        if editor.owner is not None and editor.owner() is None:
            if closing:
                editor.close()
            elif not editor.has_failed:
                editor.commit()


before_opening.append(partial(_settle_abandoned_writers, closing=False))
