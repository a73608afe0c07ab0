"""A folder on a local or mounted disk."""

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.paths import CONTROL_FOLDER
from hdmf_zarr.places.locations import join_location
from hdmf_zarr.places.place import Place, PlaceAddress, Traits, gathered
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
    traits = Traits(is_local=True)

    def __init__(self, root: str) -> None:
        self.location = root

    def address(self) -> PlaceAddress:
        return "folder", self.location

    def plain_folder(self) -> str:
        return self.location

    def below(self, name: str) -> "Folder":
        path = join_location(self.location, name)
        return Folder(os.path.realpath(path) if os.path.islink(path) else path)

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

    def children(self, prefix: str) -> tuple[set[str], dict[str, int]]:
        entries = self._entries(prefix)
        # A dangling link is kept, so that whoever opens it reports it.
        files = {entry.name: entry.stat().st_size if entry.is_file() else 0 for entry in entries if not entry.is_dir()}
        return {entry.name for entry in entries if entry.is_dir()}, files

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

    def publish(self, key: str, parts: Iterable[Buffer], *, is_durable: bool = True) -> None:
        draft = f"{CONTROL_FOLDER}/{uuid.uuid4().hex}"
        try:
            self.write(draft, parts)
        except Exception:
            self.delete(draft)
            raise
        if is_durable:
            _sync(self._path(draft))
        os.makedirs(os.path.dirname(self._path(key)), exist_ok=True)
        os.replace(self._path(draft), self._path(key))

    def delete(self, key: str) -> None:
        with suppress(*_NO_SUCH_KEY):
            os.unlink(self._path(key))
        # Folders exist only for their keys; rmdir fails at the first that still has some.
        with suppress(OSError):
            while key := key.rpartition("/")[0]:
                os.rmdir(self._path(key))

    def delete_all(self, prefix: str, *, keeping: str | None = None) -> None:
        for entry in self._entries(prefix):
            if entry.name != keeping:
                remove_path(entry.path)
        if prefix and not keeping:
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
        probe = f"{CONTROL_FOLDER}/case"
        self.write(probe, [])
        try:
            return self.version(f"{CONTROL_FOLDER}/CASE") is not None
        finally:
            self.delete(probe)


def remove_path(path: str) -> None:
    """Whatever is there, but not what a link leads to."""
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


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
