"""Recovering a store after a crash."""

from contextlib import ExitStack

from hdmf_zarr.commit.transaction import (
    finish_journal,
    remove_swap_leftovers,
    undo_half_swap,
)
from hdmf_zarr.edit.modes import lock_folder, prepare_to_write
from hdmf_zarr.errors import IncompleteStoreError
from hdmf_zarr.formats.existing import Occupant, no_store_error
from hdmf_zarr.formats.zarr3.catalog import read_catalog
from hdmf_zarr.model import paths
from hdmf_zarr.places.place import Storage


def recover_store(storage: Storage) -> list[str]:
    """Restore the last whole state after a crash, and say what was done."""
    done = (
        ["brought back the store that was being replaced"]
        if storage.is_local and undo_half_swap(storage.location)
        else []
    )
    with ExitStack() as cleanup:
        found = prepare_to_write(storage)
        lock_folder(storage, cleanup)
        if found is Occupant.UNFINISHED:
            raise IncompleteStoreError(
                f"{storage.location} never was complete, so there is no state to restore; "
                "write it again or use `hdmf-zarr convert --resume`"
            )
        if found is not Occupant.STORE:
            raise no_store_error(storage)
        if finish_journal(storage):
            done.append("put in place a write that was saved but interrupted")
        elif any(storage.list(paths.CONTROL_PREFIX)):
            done.append("removed the remains of a write that was never saved")
        storage.delete_all(paths.CONTROL_PREFIX)
        if storage.is_local:
            remove_swap_leftovers(storage.location)
        read_catalog(storage)
    return done
