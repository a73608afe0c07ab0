"""A new store, written in place."""

import os
from contextlib import suppress

from hdmf_zarr.commit.claim import WRITER, Claim
from hdmf_zarr.commit.transaction import Transaction, clear, overtaken_error, remove_markers
from hdmf_zarr.errors import StoreLockedError
from hdmf_zarr.formats.existing import Existing
from hdmf_zarr.model.paths import CONTROL_FOLDER, METADATA_NAME
from hdmf_zarr.places.place import Place


class FirstWrite(Transaction):
    """It is not a store until it has a root, which is written last."""

    @staticmethod
    def suits(place: Place, found: Existing, replaces: bool) -> bool:
        return found in (Existing.NOTHING, Existing.UNFINISHED)

    def __init__(self, place: Place, base: bytes | None, replaces: bool) -> None:
        super().__init__(place, None, replaces=False)
        self._owns_folder = place.traits.is_local and not os.path.isdir(place.location)
        if place.traits.is_local:
            os.makedirs(os.path.join(place.location, CONTROL_FOLDER), exist_ok=True)
        if place.traits.is_shared:
            self.claim = Claim(place, WRITER, place.location)
            if place.read(METADATA_NAME, 0, 1) is not None:
                self.release()
                raise StoreLockedError(f"{place.location} was created by another writer just now")

    def commit(self, root: bytes) -> None:
        if self.claim:
            self.claim.renew(at_once=True)
        if not self.place.swap(METADATA_NAME, root, None):
            raise overtaken_error(self.place)
        with suppress(OSError):  # the store is whole; the next writer tidies up
            remove_markers(self.place)

    def abort(self) -> bool:
        if self.place.read(METADATA_NAME, 0, 1) is not None:
            return False
        # A stage that was taken over is the other writer's. One that was moved away has left only our later files.
        if self.claim is None or self.claim.is_held() or self.place.read(WRITER) is None:
            clear(self.place)
            self.release()
            if self._owns_folder:
                with suppress(OSError):
                    os.rmdir(self.place.location)
        return True
