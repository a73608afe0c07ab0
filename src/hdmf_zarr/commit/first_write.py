"""A new store, written in place."""

import os
from contextlib import suppress

from hdmf_zarr.commit.transaction import Transaction, clear
from hdmf_zarr.formats.existing import Existing
from hdmf_zarr.model.paths import CONTROL_PREFIX, METADATA_NAME
from hdmf_zarr.places.place import Place


class FirstWrite(Transaction):
    """It is not a store until it has a root, which is written last."""

    @staticmethod
    def suits(place: Place, found: Existing, replaces: bool) -> bool:
        return found in (Existing.NOTHING, Existing.UNFINISHED)

    def __init__(self, place: Place, replaces: bool) -> None:
        super().__init__(place, replaces=False)
        self._owns_folder = place.traits.is_local and not os.path.isdir(place.location)
        if self._owns_folder:
            os.makedirs(place.location, exist_ok=True)

    def commit(self, root: bytes | None) -> None:
        self.place.publish(METADATA_NAME, [root])
        with suppress(OSError):  # the store is whole; the next writer tidies up
            self.place.delete_all(CONTROL_PREFIX)

    def abort(self) -> bool:
        self.place.delete(METADATA_NAME)
        clear(self.place)
        if self._owns_folder:
            os.rmdir(self.place.location)
        return True
