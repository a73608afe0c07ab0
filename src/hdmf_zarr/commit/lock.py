"""One writer per local store. The lock is on the folder, so it ends with its process and leaves no file."""

import os
import weakref
from contextlib import suppress

from hdmf_zarr.errors import StoreLockedError
from hdmf_zarr.runtime.forks import on_fork

try:
    import fcntl
except ImportError:  # Windows: only writers within one process are kept apart
    fcntl = None  # type: ignore[assignment]

_held: "weakref.WeakSet[FolderLock]" = weakref.WeakSet()


class FolderLock:
    def __init__(self, folder: str, store: str | None = None) -> None:
        self._descriptor: int | None = None
        if fcntl is None:
            return
        self._descriptor = os.open(folder, os.O_RDONLY)
        _held.add(self)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The writer before us may have swapped the folder between our open and our lock.
            is_ours = os.path.samestat(os.fstat(self._descriptor), os.stat(folder))
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        except OSError:
            return  # some network file systems cannot lock a folder
        if not is_ours:
            self.forget()
            raise StoreLockedError(f"{store or folder} is open for writing elsewhere; close it there first")

    def release(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        self.forget()

    def forget(self) -> None:
        """Close this process's descriptor, which leaves a parent process's lock in place."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    __del__ = forget


def _forget_all() -> None:
    for lock in list(_held):
        lock.forget()


on_fork(_forget_all)
