"""Keeping one who creates or replaces a local store apart from all other writers, from the time that they open it.

Where there are no locks, the later one is refused when it commits. The lock is on the folder, so it ends with its
process and leaves no file.
"""

import os
import tempfile
import weakref
from contextlib import suppress
from importlib import import_module

from hdmf_zarr.commit.claim import busy_error
from hdmf_zarr.runtime.forks import on_fork

try:
    import fcntl
except ImportError:  # Windows
    fcntl = None  # type: ignore[assignment]

_SEATS = 1024
_held: "weakref.WeakSet[FolderLock]" = weakref.WeakSet()


class FolderLock:
    def __init__(self, folder: str, store: str | None = None, *, is_shared: bool = False) -> None:
        self._descriptor: int | None = None
        self._is_shared = is_shared
        _held.add(self)
        try:
            is_ours = self._lock_stand_in(folder) if fcntl is None else self._lock_itself(folder)
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        except (OSError, ImportError):
            return  # some network file systems cannot lock a folder
        if not is_ours:
            self.forget()
            raise busy_error(store or folder)

    def _lock_itself(self, folder: str) -> bool:
        self._descriptor = os.open(folder, os.O_RDONLY)
        fcntl.flock(self._descriptor, (fcntl.LOCK_SH if self._is_shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        # The writer before us may have swapped the folder between our open and our lock.
        return os.path.samestat(os.fstat(self._descriptor), os.stat(folder))

    def _lock_stand_in(self, folder: str) -> bool:
        """Windows locks only files, and an open one in the folder would keep that from being renamed."""
        status = os.stat(folder)
        path = os.path.join(tempfile.gettempdir(), f"hdmf-zarr-{status.st_dev:x}-{status.st_ino:x}.lock")
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_TEMPORARY", 0))
        return self._take_seats()

    def _take_seats(self) -> bool:
        """It has no shared locks either. So each who shares locks one byte, and one who does not locks them all."""
        assert self._descriptor is not None
        msvcrt = import_module("msvcrt")
        for seat in range(_SEATS if self._is_shared else 1):
            with suppress(PermissionError):
                os.lseek(self._descriptor, seat, os.SEEK_SET)
                msvcrt.locking(self._descriptor, msvcrt.LK_NBLCK, 1 if self._is_shared else _SEATS)
                return True
        return False

    def share(self) -> None:
        """Let other writers in, now that the store is there."""
        was_shared, self._is_shared = self._is_shared, True
        if self._descriptor is None or was_shared:
            return
        with suppress(OSError):
            if fcntl is not None:
                fcntl.flock(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            else:
                msvcrt = import_module("msvcrt")
                msvcrt.locking(self._descriptor, msvcrt.LK_UNLCK, _SEATS)
                self._take_seats()

    def release(self) -> None:
        if self._descriptor is not None and fcntl is not None:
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
