"""Opening a store for writing in one of h5py's modes, and recovering one whose writer has died."""

import gc
import os
import warnings
import weakref
from contextlib import ExitStack, suppress
from functools import partial

from hdmf_zarr.commit.kinds import begin_transaction, bring_back, finish_commits, remove_remains
from hdmf_zarr.commit.lock import FolderLock
from hdmf_zarr.edit.editor import Editor
from hdmf_zarr.errors import (
    DestinationError,
    HdmfZarrWarning,
    IncompleteStoreError,
    InvalidStoreError,
    StoreLockedError,
)
from hdmf_zarr.formats.amendment import Base
from hdmf_zarr.formats.existing import Existing, existing_at, no_store_error
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.catalog import Catalog, agrees_with_listing, read_catalog, warn_of_faults
from hdmf_zarr.formats.zarr3.documents import group_document
from hdmf_zarr.formats.zarr3.journal import pending_in
from hdmf_zarr.formats.zarr3.snapshot import before_opening
from hdmf_zarr.model import paths
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import contains
from hdmf_zarr.places.place import Place

READ_MODES = ("r", "r-")
CREATE_MODES = ("w", "w-", "x")
MODES = (*READ_MODES, "r+", "a", *CREATE_MODES)
#: A program that opens one store twice for writing has most likely forgotten to close it.
_opened: "weakref.WeakSet[Editor]" = weakref.WeakSet()


def open_editor(
    place: Place, mode: str, access: Access | None = None, *, force: bool = False, trusts_root: bool = True
) -> Editor:
    """``force`` lets mode ``w`` replace a file or a Zarr v2 store. Without ``trusts_root``, a damaged one will do."""
    if mode not in MODES:
        raise ValueError(f"invalid mode {mode!r} for {place.location}; use one of {', '.join(MODES)}")
    found = None if mode in CREATE_MODES else _prepare_to_write(place)
    if found is None or (mode == "a" and found is Existing.NOTHING):
        return create_store(place, access, replace=mode == "w", force=force)
    if found is not Existing.STORE:
        with ExitStack() as cleanup:
            _lock_folder(place, cleanup, is_shared=True)  # whoever is creating it holds the lock
        raise no_store_error(place)
    editor = join_store(place, access, trusts_root=trusts_root)
    _opened.add(editor)
    return editor


def join_store(
    place: Place, access: Access | None = None, *, trusts_root: bool = True, base: Base | None = None
) -> Editor:
    """Become one of the writers of a store, whichever others it has, in this process too.

    ``base`` saves opening that of an amendment again.
    """
    with ExitStack() as on_error:
        lock = _lock_folder(place, on_error, is_shared=True)
        catalog = _catalog_to_build_on(place, trusts_root=trusts_root)
        if remove_remains(place):
            message = f"an earlier writer of {place.location} ended without saving its last changes, which are lost"
            warnings.warn(message, HdmfZarrWarning, stacklevel=2)
        catalog.base = base if catalog.amendment else None
        editor = Editor(place, catalog, access or Access(), lock)
        on_error.pop_all()
        return editor


def _catalog_to_build_on(place: Place, *, trusts_root: bool) -> Catalog:
    """The newest revision, once it is in place. Building on a stale consolidated copy would lose what that lacks."""
    while catalog := read_catalog(place, use_consolidated=trusts_root, is_quiet=True):
        if catalog.place is not place:
            finish_commits(place)
        elif not trusts_root or place.traits.is_local or catalog.amendment or agrees_with_listing(catalog):
            return warn_of_faults(catalog)
        else:
            trusts_root = False
    raise no_store_error(place)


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
        _check_replaceable(place, found, replace=replace or (resume and found is Existing.UNFINISHED), force=force)
        base = _root_to_replace(place) if found is Existing.STORE else None
        transaction = begin_transaction(place, found, base, replaces=True)
        on_error.callback(transaction.release)
        lock = lock or _lock_folder(place, on_error)  # a folder that was not there could not be locked
        transaction.start(token, resume=resume)
        on_error.pop_all()
    editor = Editor(place, Catalog(place, {paths.ROOT: group_document({})}), access or Access(), lock, transaction)
    _opened.add(editor)
    return editor


def open_amendment(place: Place, base: Snapshot, access: Access) -> Editor:
    """Go on with the amendment of ``base`` that is there, or begin one. It takes over the snapshot."""
    if place.traits.is_versioned or base.place.traits.is_versioned:
        raise DestinationError(
            f"cannot amend {base.location} in {place.location}: Icechunk keeps changes itself; use a branch and mode r+"
        )
    if contains(base.location, place.location) or contains(place.location, base.location):
        raise DestinationError(f"cannot amend {base.location} in {place.location}: the one lies inside the other")
    if _prepare_to_write(place) in (Existing.NOTHING, Existing.UNFINISHED):
        fresh = Base.of(base, place.location, access)
        with create_store(place, access, replace=True) as first:
            first.base, first.documents = fresh, fresh.documents
    else:
        fresh = None
    if (found := existing_at(place)) is not Existing.STORE:
        raise DestinationError(f"{place.location} already exists, and is {found.value}")
    with ExitStack() as on_error:
        editor = on_error.enter_context(join_store(place, access, base=fresh))
        if editor.base is None or editor.base.location != base.location:
            what = f"amends {editor.base.location}" if editor.base else "is a whole store"
            raise DestinationError(f"{place.location} already exists, and {what}")
        on_error.pop_all()
    editor.release.append(base.close)
    _opened.add(editor)
    return editor


def _root_to_replace(place: Place) -> bytes | None:
    """One that names no journal, unless that is damaged or lost."""
    with suppress(InvalidStoreError):
        while True:
            finish_commits(place)
            if not pending_in(place, root := place.read(paths.METADATA_NAME)):
                return root and bytes(root)
    root = place.read(paths.METADATA_NAME)
    return root and bytes(root)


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
        done += finish_commits(place, insists=True) + remove_remains(place, insists=True)
        place.remove_drafts(paths.METADATA_NAME)
        if read_catalog(place) is None:
            raise no_store_error(place)
    return done


def writers_of(location: str) -> list[Editor]:
    return [editor for editor in list(_opened) if editor.is_writable and editor.location == location]


def _check_replaceable(place: Place, found: Existing, *, replace: bool, force: bool) -> None:
    location = place.location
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
    place.check_writable()
    for editor in writers_of(place.location) if place.traits.is_local else ():
        with editor.lock:
            if not os.path.lexists(place.location):
                editor.give_up("it was moved or deleted while it was open")
    _settle_abandoned_writers(place.location, closing=True)
    if writers_of(place.location):
        raise StoreLockedError(f"{place.location} is already open for writing; close it there first")
    bring_back(place)
    return existing_at(place)


def _lock_folder(place: Place, cleanup: ExitStack, *, is_shared: bool = False) -> FolderLock | None:
    if not (os.path.isabs(place.location) and os.path.isdir(place.location)):
        return None
    lock = FolderLock(place.location, is_shared=is_shared)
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
