"""Opening a store in one of h5py's modes."""

import gc
import os
from contextlib import ExitStack

from hdmf_zarr.commit.lock import FolderLock
from hdmf_zarr.commit.transaction import (
    UNFINISHED,
    Creation,
    Swap,
    Transaction,
    Update,
    clear,
    finish_journal,
    undo_half_swap,
)
from hdmf_zarr.edit.editor import Session, writers_of
from hdmf_zarr.errors import DestinationError, InvalidStoreError, SourceError, StoreLockedError
from hdmf_zarr.formats.existing import Occupant, no_store_error, occupant
from hdmf_zarr.formats.zarr3.catalog import Catalog, read_catalog
from hdmf_zarr.formats.zarr3.documents import decode_document, group_document
from hdmf_zarr.model import paths
from hdmf_zarr.places.locations import Place, open_storage
from hdmf_zarr.places.place import Storage

READ_MODES = ("r", "r-")
CREATE_MODES = ("w", "w-", "x")
MODES = (*READ_MODES, "r+", "a", *CREATE_MODES)


def open_session(storage: Storage, mode: str, *, force: bool = False) -> Session:
    """``force`` lets mode ``w`` replace a file or a Zarr v2 store."""
    if mode not in MODES:
        raise ValueError(f"invalid mode {mode!r} for {storage.location}; use one of {', '.join(MODES)}")
    if mode in READ_MODES:
        _settle_abandoned_writers(storage, closing=False)
        return Session(storage, read_catalog(storage, use_consolidated=mode == "r"))
    if mode in CREATE_MODES or (mode == "a" and prepare_to_write(storage) is Occupant.NOTHING):
        return create_session(storage, replace=mode == "w", force=force)
    with ExitStack() as on_error:
        found = prepare_to_write(storage)
        lock = lock_folder(storage, on_error)
        if found is not Occupant.STORE:
            raise no_store_error(storage)
        finish_journal(storage)
        storage.delete_all(paths.CONTROL_PREFIX)
        # Only locally is a stale consolidated copy noticed, and building on one would lose what it lacks.
        catalog = read_catalog(storage, use_consolidated=storage.is_local)
        on_error.pop_all()
        return Session(storage, catalog, is_writable=True, folder_lock=lock)


def create_session(
    storage: Storage, *, replace: bool, force: bool = False, token: bytes = b"", resume: bool = False
) -> Session:
    """Begin a new store. ``token`` identifies the job; with ``resume``, what the same job staged is kept."""
    found = prepare_to_write(storage)
    with ExitStack() as on_error:
        lock = lock_folder(storage, on_error)
        check_replaceable(
            storage.location, found, replace=replace or (resume and found is Occupant.UNFINISHED), force=force
        )
        transaction: Transaction
        if found in (Occupant.NOTHING, Occupant.UNFINISHED):
            owns_folder = storage.is_local and not os.path.isdir(storage.location)
            if owns_folder:
                os.makedirs(storage.location, exist_ok=True)
                lock = lock_folder(storage, on_error)
                if occupant(storage) is not Occupant.NOTHING:
                    raise StoreLockedError(f"{storage.location} was created by another writer just now")
            transaction = Creation(storage, owns_folder=owns_folder)
        else:
            if found is Occupant.STORE:
                finish_journal(storage)
            transaction = Swap(storage.location) if storage.is_local else Update(storage, replaces=True)
            on_error.callback(transaction.release)
        earlier = transaction.staging.read(UNFINISHED) if resume else None
        if earlier and bytes(earlier) != token:
            raise SourceError(
                f"cannot resume {storage.location}: the source or the options have changed since it was begun; "
                "convert it again with --overwrite"
            )
        if not earlier:
            if found is not Occupant.NOTHING:
                clear(transaction.staging)
            on_error.callback(transaction.abort)
            transaction.staging.write(UNFINISHED, [token])
        on_error.pop_all()
    catalog = Catalog(storage, {paths.ROOT: group_document({})})
    return Session(storage, catalog, is_writable=True, creation=transaction, folder_lock=lock)


def check_replaceable(location: str, found: Occupant, *, replace: bool, force: bool) -> None:
    if found is Occupant.FOREIGN_FOLDER:
        raise DestinationError(f"{location} already exists, and is {found.value}; it is never replaced")
    if found is not Occupant.NOTHING and not replace:
        raise DestinationError(f"{location} already exists, and is {found.value}")
    if found in (Occupant.FILE, Occupant.LEGACY_STORE) and not force:
        raise DestinationError(
            f"{location} already exists, and is {found.value}; replacing it needs force_overwrite=True"
        )


def prepare_to_write(storage: Storage) -> Occupant:
    """See that no other writer in this process has the location, and say what is there."""
    for session in writers_of(storage.location) if storage.is_local else ():
        with session.lock:
            if not os.path.lexists(storage.location):
                session.discard("was deleted while it was open")
    _settle_abandoned_writers(storage, closing=True)
    if writers_of(storage.location):
        raise StoreLockedError(f"{storage.location} is already open for writing; close it there first")
    if storage.is_local:
        undo_half_swap(storage.location)
    return occupant(storage)


def lock_folder(storage: Storage, cleanup: ExitStack) -> FolderLock | None:
    if not storage.is_local or not os.path.isdir(storage.location):
        return None
    lock = FolderLock(storage.location)
    cleanup.callback(lock.release)
    return lock


def _settle_abandoned_writers(storage: Storage, *, closing: bool) -> None:
    """Save what was changed through an IO that its program has dropped without closing it."""
    if not any(closing or session.is_dirty for session in writers_of(storage.location)):
        return
    gc.collect()
    for session in writers_of(storage.location):
        if session.owner is not None and session.owner() is None:
            if closing:
                session.close()
            elif not session.has_failed:
                session.commit()


def open_single_array(place: Place, path: str) -> Session:
    """A session for one array of any Zarr v3 store, whether or not the store's root is a group."""
    storage = open_storage(place)
    try:
        document = decode_document(storage.read(paths.metadata_key(path)) or b"")
    except ValueError as error:
        raise InvalidStoreError(f"there is no Zarr v3 array at {path} in {storage.location}") from error
    return Session(storage, Catalog(storage, {paths.ROOT: group_document({}), path: document}))
