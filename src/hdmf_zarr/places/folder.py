"""A folder on a local or mounted disk."""

import errno
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from hdmf_zarr.codecs.compression import Buffer
from hdmf_zarr.model.paths import CONTROL_FOLDER
from hdmf_zarr.places.place import Place, gathered
from hdmf_zarr.runtime.threads import run_parallel

_BINARY = getattr(os, "O_BINARY", 0)
# Without O_NONBLOCK, a named pipe in place of a file would hang the open.
_READ = os.O_RDONLY | _BINARY | getattr(os, "O_NONBLOCK", 0)
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | _BINARY
_NO_SUCH_KEY = (FileNotFoundError, NotADirectoryError, IsADirectoryError)
_GATHER_BYTES = 1 << 17
_SYNC_JOBS = 16


class FileVersion(NamedTuple):
    inode: int
    modified: int
    size: int


class Folder(Place):
    is_local = True

    def __init__(self, root: str) -> None:
        self.location = root

    def _path(self, key: str) -> str:
        return f"{self.location}/{key}"

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        try:
            descriptor = os.open(self._path(key), _READ)
        except _NO_SUCH_KEY:
            return None
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                return None
            start = max(0, status.st_size + start) if start < 0 else min(start, status.st_size)
            wanted = status.st_size - start if size is None else min(size, status.st_size - start)
            if start:
                os.lseek(descriptor, start, os.SEEK_SET)
            data = os.read(descriptor, wanted)
            while len(data) < wanted and (more := os.read(descriptor, wanted - len(data))):
                data += more
            return data
        finally:
            os.close(descriptor)

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        pending = [prefix]
        while pending:
            folder = pending.pop()
            for entry in self._entries(folder):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{folder}{entry.name}/")
                elif entry.is_file():
                    yield folder + entry.name, entry.stat().st_size

    def folders(self, prefix: str) -> Iterable[str]:
        here = None
        for entry in self._entries(prefix):
            if entry.is_dir(follow_symlinks=False):
                yield entry.name
            elif entry.is_symlink() and entry.is_dir():
                # A link to a folder is followed only downwards or sideways, and only once along a path.
                here = here or os.path.realpath(self._path(prefix))
                is_first_link = here == os.path.normpath(self._path(prefix))
                if is_first_link and not (here + os.sep).startswith(
                    os.path.realpath(entry.path).rstrip(os.sep) + os.sep
                ):
                    yield entry.name

    def _entries(self, prefix: str) -> Iterable[os.DirEntry[str]]:
        try:
            with os.scandir(self._path(prefix)) as entries:
                return tuple(entries)
        except _NO_SUCH_KEY:
            return ()

    def version(self, key: str) -> FileVersion | None:
        try:
            status = os.stat(self._path(key))
        except _NO_SUCH_KEY:
            return None
        return FileVersion(status.st_ino, status.st_mtime_ns, status.st_size)

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        path = self._path(key)
        try:
            descriptor = os.open(path, _CREATE, 0o666)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            descriptor = os.open(path, _CREATE, 0o666)
        try:
            for data in gathered(parts, _GATHER_BYTES):
                view = memoryview(data)
                while view:
                    view = view[_write_some(descriptor, view, path) :]
        finally:
            os.close(descriptor)

    def publish(self, key: str, data: Buffer) -> None:
        draft = f"{CONTROL_FOLDER}/draft"
        self.write(draft, [data])
        _sync(self._path(draft))
        os.replace(self._path(draft), self._path(key))

    def delete(self, key: str) -> None:
        with suppress(*_NO_SUCH_KEY):
            os.unlink(self._path(key))
        # Folders exist only for their keys; rmdir fails at the first that still has some.
        with suppress(OSError):
            while key := key.rpartition("/")[0]:
                os.rmdir(self._path(key))

    def delete_all(self, prefix: str) -> None:
        for entry in self._entries(prefix):
            if entry.is_dir(follow_symlinks=False):
                shutil.rmtree(entry.path)
            else:
                os.unlink(entry.path)
        if prefix:
            with suppress(*_NO_SUCH_KEY):
                os.rmdir(self._path(prefix))

    def promote(self, source: str, target: str) -> None:
        if os.path.exists(self._path(source)):
            os.makedirs(os.path.dirname(self._path(target)), exist_ok=True)
            os.replace(self._path(source), self._path(target))

    def make_durable(self, keys: Iterable[str]) -> None:
        pending, seen = set(keys), {""}
        while pending:
            seen |= pending
            pending = {key.rpartition("/")[0] for key in pending} - seen
        run_parallel(_sync, [self._path(key) for key in seen], _SYNC_JOBS)

    def ignores_case(self) -> bool:
        """Whether two names that differ only in case would be one file here."""
        probe = f"{CONTROL_FOLDER}/case"
        self.write(probe, [])
        try:
            return self.version(f"{CONTROL_FOLDER}/CASE") is not None
        finally:
            self.delete(probe)


def _write_some(descriptor: int, data: memoryview, path: str) -> int:
    try:
        return os.write(descriptor, data)
    except OSError as error:
        error.filename = path
        raise


def _sync(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    except (FileNotFoundError, PermissionError):
        return  # a deleted key, or a folder on Windows
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
