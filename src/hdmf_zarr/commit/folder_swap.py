"""Replacing what is at a local path."""

import ctypes
import errno
import os
import re
import stat
from contextlib import closing, suppress
from pathlib import Path

from hdmf_zarr.commit.claim import Claim
from hdmf_zarr.commit.lock import FolderLock
from hdmf_zarr.commit.transaction import Transaction, overtaken_error
from hdmf_zarr.formats.existing import Existing, check_all_is_ours
from hdmf_zarr.formats.zarr3.journal import is_half_swapped, sibling
from hdmf_zarr.model.paths import CONTROL_PREFIX, METADATA_NAME
from hdmf_zarr.places.folder import Folder, remove_path
from hdmf_zarr.places.place import Place


class FolderSwap(Transaction):
    """The new store is written beside the old. It counts when the two trade places."""

    @staticmethod
    def suits(place: Place, found: Existing, replaces: bool) -> bool:
        """A mount point cannot be renamed, and nor can a folder in one that may not be written to."""
        if not (replaces and place.traits.is_local):
            return False
        is_fixed = is_mount_point(place.location) or not os.access(os.path.dirname(place.location), os.W_OK)
        return found is Existing.FILE or not is_fixed

    def __init__(self, place: Place, base: bytes | None, replaces: bool) -> None:
        super().__init__(place, base, replaces)
        self._location, self._draft = place.location, sibling(place.location, "new")
        self._is_swapped = False
        self.claim = _claim(place)
        self.stage = self.view = Folder(self._draft)

    def commit(self, root: bytes) -> None:
        assert self.claim is not None
        self.stage.write(METADATA_NAME, [root])
        self.stage.delete_all(CONTROL_PREFIX)
        if os.path.isdir(self._location):
            with suppress(OSError):  # some disks have no permissions
                os.chmod(self._draft, stat.S_IMODE(os.stat(self._location).st_mode))
        # The old store is about to go, so the new one must be on the disk.
        self.stage.make_durable(key for key, _ in self.stage.list(""))
        self.claim.renew(at_once=True)
        check_all_is_ours(self.place)
        if self.place.read(METADATA_NAME) != self.base:
            raise overtaken_error(self.place)
        # A lock is on a folder, so the new one needs its own before it has the store's name.
        self.lock = FolderLock(self._draft, self._location)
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
        if self.claim and self.claim.is_held():
            _put_back(self._location)
            remove_path(self._draft)
        return not self._is_swapped

    @staticmethod
    def bring_back(place: Place) -> str | None:
        """Where a swap in two renames stopped after the first."""
        if not (place.traits.is_local and is_half_swapped(place.location)):
            return None
        with closing(_claim(place)):
            _put_back(place.location)
        return "brought back the store that was being replaced"

    @staticmethod
    def remove_remains(place: Place, *, insists: bool) -> None:
        """Only on request, since a conversion could resume from them."""
        if insists and place.traits.is_local and FolderSwap.suits(place, Existing.STORE, True):
            with closing(_claim(place)):
                remove_path(sibling(place.location, "new"))
                remove_path(sibling(place.location, "old"))


def _claim(place: Place) -> Claim:
    folder, name = os.path.split(sibling(place.location, "writer"))
    return Claim(Folder(folder), name, place.location)


def _put_back(location: str) -> None:
    if is_half_swapped(location):
        os.rename(sibling(location, "old"), location)


def is_mount_point(folder: str) -> bool:
    """``os.path.ismount`` misses a folder of the same disk that is bound here, as a container's volume often is."""
    with suppress(OSError):
        points = {line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines()}
        return re.sub(rb"[ \t\n\\]", lambda found: b"\\%03o" % ord(found[0]), os.fsencode(folder)) in points
    return os.path.ismount(folder)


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
