"""Opening a store in one of h5py's modes."""

import gc
import os
from contextlib import ExitStack

from hdmf_zarr.commit.lock import FolderLock
from hdmf_zarr.commit.transaction import (
    UNFINISHED,
    FirstWrite,
    FolderSwap,
    Journal,
    Transaction,
    clear,
    finish_journal,
    undo_half_swap,
)
from hdmf_zarr.edit.editor import Session, writers_of
from hdmf_zarr.errors import DestinationError, InvalidStoreError, SourceError, StoreLockedError
from hdmf_zarr.formats.existing import Existing, existing_at, no_store_error
from hdmf_zarr.formats.zarr3.catalog import Catalog, read_catalog
from hdmf_zarr.formats.zarr3.documents import decode_document, group_document
from hdmf_zarr.model import paths
from hdmf_zarr.places.locations import PlaceLike, open_place
from hdmf_zarr.places.place import Place

READ_MODES = ("r", "r-")
CREATE_MODES = ("w", "w-", "x")
MODES = (*READ_MODES, "r+", "a", *CREATE_MODES)


def open_session(place: Place, mode: str, *, force: bool = False) -> Session:
    """``force`` lets mode ``w`` replace a file or a Zarr v2 store."""
    if mode not in MODES:
        raise ValueError(f"invalid mode {mode!r} for {place.location}; use one of {', '.join(MODES)}")
    if mode in READ_MODES:
        _settle_abandoned_writers(place, closing=False)
        return Session(place, read_catalog(place, use_consolidated=mode == "r"))
    if mode in CREATE_MODES or (mode == "a" and prepare_to_write(place) is Existing.NOTHING):
        return create_session(place, replace=mode == "w", force=force)
    with ExitStack() as on_error:
        found = prepare_to_write(place)
        lock = lock_folder(place, on_error)
        if found is not Existing.STORE:
            raise no_store_error(place)
        finish_journal(place)
        place.delete_all(paths.CONTROL_PREFIX)
        # Only locally is a stale consolidated copy noticed, and building on one would lose what it lacks.
        catalog = read_catalog(place, use_consolidated=place.is_local)
        on_error.pop_all()
        return Session(place, catalog, is_writable=True, folder_lock=lock)


def create_session(
    place: Place, *, replace: bool, force: bool = False, token: bytes = b"", resume: bool = False
) -> Session:
    """Begin a new store. ``token`` identifies the job; with ``resume``, what the same job staged is kept."""
    found = prepare_to_write(place)
    with ExitStack() as on_error:
        lock = lock_folder(place, on_error)
        check_replaceable(
            place.location, found, replace=replace or (resume and found is Existing.UNFINISHED), force=force
        )
        transaction: Transaction
        if found in (Existing.NOTHING, Existing.UNFINISHED):
            owns_folder = place.is_local and not os.path.isdir(place.location)
            if owns_folder:
                os.makedirs(place.location, exist_ok=True)
                lock = lock_folder(place, on_error)
                if existing_at(place) is not Existing.NOTHING:
                    raise StoreLockedError(f"{place.location} was created by another writer just now")
            transaction = FirstWrite(place, owns_folder=owns_folder)
        else:
            if found is Existing.STORE:
                finish_journal(place)
            transaction = FolderSwap(place.location) if place.is_local else Journal(place, replaces=True)
            on_error.callback(transaction.release)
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
    catalog = Catalog(place, {paths.ROOT: group_document({})})
    return Session(place, catalog, is_writable=True, creation=transaction, folder_lock=lock)


def check_replaceable(location: str, found: Existing, *, replace: bool, force: bool) -> None:
    if found is Existing.FOREIGN_FOLDER:
        raise DestinationError(f"{location} already exists, and is {found.value}; it is never replaced")
    if found is not Existing.NOTHING and not replace:
        raise DestinationError(f"{location} already exists, and is {found.value}")
    if found in (Existing.FILE, Existing.ZARR2_STORE) and not force:
        raise DestinationError(
            f"{location} already exists, and is {found.value}; replacing it needs force_overwrite=True"
        )


def prepare_to_write(place: Place) -> Existing:
    """See that no other writer in this process has the location, and say what is there."""
    for session in writers_of(place.location) if place.is_local else ():
        with session.lock:
            if not os.path.lexists(place.location):
                session.discard("was deleted while it was open")
    _settle_abandoned_writers(place, closing=True)
    if writers_of(place.location):
        raise StoreLockedError(f"{place.location} is already open for writing; close it there first")
    if place.is_local:
        undo_half_swap(place.location)
    return existing_at(place)


def lock_folder(place: Place, cleanup: ExitStack) -> FolderLock | None:
    if not place.is_local or not os.path.isdir(place.location):
        return None
    lock = FolderLock(place.location)
    cleanup.callback(lock.release)
    return lock


def _settle_abandoned_writers(place: Place, *, closing: bool) -> None:
    """Save what was changed through an IO that its program has dropped without closing it."""
    if not any(closing or session.is_dirty for session in writers_of(place.location)):
        return
    gc.collect()
    for session in writers_of(place.location):
        if session.owner is not None and session.owner() is None:
            if closing:
                session.close()
            elif not session.has_failed:
                session.commit()


def open_single_array(given: PlaceLike, path: str) -> Session:
    """A session for one array of any Zarr v3 store, whether or not the store's root is a group."""
    place = open_place(given)
    try:
        document = decode_document(place.read(paths.metadata_key(path)) or b"")
    except ValueError as error:
        raise InvalidStoreError(f"there is no Zarr v3 array at {path} in {place.location}") from error
    return Session(place, Catalog(place, {paths.ROOT: group_document({}), path: document}))
