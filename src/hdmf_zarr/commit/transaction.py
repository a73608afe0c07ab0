"""The three ways in which written objects become a store: in place, by a swap of folders, by a journal."""

import ctypes
import errno
import os
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress

from hdmf_zarr.commit.lock import FolderLock
from hdmf_zarr.errors import IncompleteStoreError
from hdmf_zarr.formats.zarr3.journal import COMMIT, JournalView, sealed_changes
from hdmf_zarr.model.paths import CONTROL_FOLDER, CONTROL_PREFIX, METADATA_NAME
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import run_parallel

#: Marks a first write that is under way. It holds what a resumed conversion must match.
UNFINISHED = f"{CONTROL_FOLDER}/unfinished"


class Transaction(ABC):
    #: Where tasks put objects. They report the keys through ``register``.
    stage: Place
    #: The store with the changes so far.
    view: Place

    def register(self, keys: Iterable[str]) -> None:  # noqa: B027
        pass

    @abstractmethod
    def commit(self, root: bytes | None) -> None:
        """Make the changes count, with this root document if it has changed."""

    @abstractmethod
    def abort(self) -> bool:
        """Remove what was staged. ``False`` if it is too late, because the changes count."""

    def release(self) -> None:  # noqa: B027
        """Let go of any lock."""


class FirstWrite(Transaction):
    """A new store, written in place. It is not a store until it has a root."""

    def __init__(self, place: Place, *, owns_folder: bool = False) -> None:
        self.stage = self.view = place
        self._owns_folder = owns_folder

    def commit(self, root: bytes | None) -> None:
        self.stage.publish(METADATA_NAME, root)
        with suppress(OSError):  # the store is whole; the next writer tidies up
            self.stage.delete_all(CONTROL_PREFIX)

    def abort(self) -> bool:
        self.stage.delete(METADATA_NAME)
        clear(self.stage)
        if self._owns_folder:
            os.rmdir(self.stage.location)
        return True


class FolderSwap(Transaction):
    """A local store that replaces what is there. It is written beside it, then the two trade places."""

    def __init__(self, location: str) -> None:
        self._location, self._draft = location, sibling(location, "new")
        self._is_swapped = False
        os.makedirs(self._draft, exist_ok=True)
        self._lock = FolderLock(self._draft, location)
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
            _remove(old)
            os.rename(self._location, old)
            os.rename(self._draft, self._location)
        self._is_swapped = True
        with suppress(OSError):
            Folder(os.path.dirname(self._location)).make_durable([])
            _remove(old)

    def abort(self) -> bool:
        if not self._is_swapped:
            undo_half_swap(self._location)
        _remove(self._draft)
        return not self._is_swapped

    def release(self) -> None:
        self._lock.release()


class Journal(Transaction):
    """Changes to a store through its journal. With ``replaces``, nothing of the old store is kept."""

    def __init__(self, place: Place, *, replaces: bool = False) -> None:
        self._place, self._replaces, self._is_sealed = place, replaces, False
        old = (key for key, _ in place.list("") if not key.startswith(CONTROL_PREFIX)) if replaces else ()
        self._overlay = JournalView(place, deleted=old)
        self.stage, self.view = self._overlay.pending, self._overlay

    def register(self, keys: Iterable[str]) -> None:
        self._overlay.written.update(keys)

    def commit(self, root: bytes | None) -> None:
        if root is not None:
            self._overlay.write(METADATA_NAME, [root])
        self._overlay.seal()
        self._is_sealed = True
        try:
            if self._replaces:
                # Other readers know nothing of the journal, and must not see the old root over new chunks.
                self._place.delete(METADATA_NAME)
            self._overlay.apply()
        except Exception as error:
            location = self._place.location
            raise IncompleteStoreError(
                f"{location}: the changes are saved, but putting them in place failed ({error}); "
                f"run `hdmf-zarr recover {location}`"
            ) from error

    def abort(self) -> bool:
        if self._place.read(COMMIT) is not None:
            return False
        self._place.delete_all(CONTROL_PREFIX)
        return not self._is_sealed


def clear(place: Place) -> None:
    """Empty an unfinished store. Its marker goes last, so that what is left is always known as ours."""
    if isinstance(place, Folder):
        for name in set(os.listdir(place.location)) - {CONTROL_FOLDER}:
            _remove(os.path.join(place.location, name))
    else:
        keys = [key for key, _ in place.list("") if key != UNFINISHED]
        run_parallel(place.delete, keys, place.concurrency or 1)
    place.delete_all(CONTROL_PREFIX)


def finish_journal(place: Place) -> bool:
    """Put in place a commit that was interrupted, if there is one."""
    commit = place.read(COMMIT)
    if commit is not None:
        sealed_changes(place, commit).apply()
    return commit is not None


def sibling(location: str, role: str) -> str:
    folder, name = os.path.split(location)
    return os.path.join(folder, f".{name}.hdmf-zarr-{role}")


def is_half_swapped(location: str) -> bool:
    return not os.path.lexists(location) and os.path.lexists(sibling(location, "old"))


def undo_half_swap(location: str) -> bool:
    """Bring back the old store, where a swap in two renames stopped after the first."""
    if found := is_half_swapped(location):
        os.rename(sibling(location, "old"), location)
    return found


def remove_swap_leftovers(location: str) -> None:
    for role in "new", "old":
        _remove(sibling(location, role))


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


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
