"""Recovering a store after a crash."""

from contextlib import ExitStack

from hdmf_zarr.commit.transaction import (
    finish_journal,
    remove_swap_leftovers,
    undo_half_swap,
)
from hdmf_zarr.edit.modes import lock_folder, prepare_to_write
from hdmf_zarr.errors import IncompleteStoreError
from hdmf_zarr.formats.existing import Existing, no_store_error
from hdmf_zarr.formats.zarr3.catalog import read_catalog
from hdmf_zarr.model import paths
from hdmf_zarr.places.place import Place


def recover_store(place: Place) -> list[str]:
    """Restore the last whole state after a crash, and say what was done."""
    done = (
        ["brought back the store that was being replaced"] if place.is_local and undo_half_swap(place.location) else []
    )
    with ExitStack() as cleanup:
        found = prepare_to_write(place)
        lock_folder(place, cleanup)
        if found is Existing.UNFINISHED:
            raise IncompleteStoreError(
                f"{place.location} never was complete, so there is no state to restore; "
                "write it again or use `hdmf-zarr convert --resume`"
            )
        if found is not Existing.STORE:
            raise no_store_error(place)
        if finish_journal(place):
            done.append("put in place a write that was saved but interrupted")
        elif any(place.list(paths.CONTROL_PREFIX)):
            done.append("removed the remains of a write that was never saved")
        place.delete_all(paths.CONTROL_PREFIX)
        if place.is_local:
            remove_swap_leftovers(place.location)
        read_catalog(place)
    return done
