"""Replacing what is at a local path."""

import ctypes
import errno
import os
import stat
from contextlib import suppress

from hdmf_zarr.commit.lock import FolderLock
from hdmf_zarr.commit.transaction import Transaction
from hdmf_zarr.formats.existing import Existing
from hdmf_zarr.formats.zarr3.journal import is_half_swapped, sibling
from hdmf_zarr.model.paths import CONTROL_PREFIX, METADATA_NAME
from hdmf_zarr.places.folder import Folder, remove_path
from hdmf_zarr.places.place import Place


class FolderSwap(Transaction):
    """The new store is written beside the old. It counts when the two trade places."""

    @staticmethod
    def suits(place: Place, found: Existing, replaces: bool) -> bool:
        return replaces and place.traits.is_local

    def __init__(self, place: Place, replaces: bool) -> None:
        super().__init__(place, replaces)
        self._location, self._draft = place.location, sibling(place.location, "new")
        self._is_swapped = False
        os.makedirs(self._draft, exist_ok=True)
        self._lock = FolderLock(self._draft, place.location)
        self.stage = self.view = Folder(self._draft)

    def commit(self, root: bytes | None) -> None:
        self.stage.write(METADATA_NAME, [root])
        self.stage.delete_all(CONTROL_PREFIX)
        if os.path.isdir(self._location):
            os.chmod(self._draft, stat.S_IMODE(os.stat(self._location).st_mode))
        # The old store is about to go, so the new one must be on the disk.
        self.stage.make_durable(key for key, _ in self.stage.list(""))
        old = self._draft
        if not _exchange(self._draft, self._location):
            old = sibling(self._location, "old")
            remove_path(old)
            os.rename(self._location, old)
            os.rename(self._draft, self._location)
        self._is_swapped = True
        with suppress(OSError):
            Folder(os.path.dirname(self._location)).make_durable([])
            remove_path(old)

    def abort(self) -> bool:
        if not self._is_swapped:
            self.bring_back(self.place)
        remove_path(self._draft)
        return not self._is_swapped

    def release(self) -> None:
        self._lock.release()

    @staticmethod
    def bring_back(place: Place) -> str | None:
        """Where a swap in two renames stopped after the first."""
        if not (place.traits.is_local and is_half_swapped(place.location)):
            return None
        os.rename(sibling(place.location, "old"), place.location)
        return "brought back the store that was being replaced"

    @staticmethod
    def remove_remains(place: Place) -> None:
        for role in ("new", "old") if place.traits.is_local else ():
            remove_path(sibling(place.location, role))


def _exchange(left: str, right: str) -> bool:
    """Swap two paths in one step. ``False`` where the system or the file system cannot."""
    rename = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None) if os.name == "posix" else None
    working_folder, exchange = -100, 2
    if rename is None:
        return False
    if rename(working_folder, os.fsencode(left), working_folder, os.fsencode(right), exchange) == 0:
        return True
    if (code := ctypes.get_errno()) in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        return False
    raise OSError(code, os.strerror(code), right)
