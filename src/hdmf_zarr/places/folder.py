"""A folder on a local or mounted disk."""

import errno
import glob
import os
import secrets
import shutil
import stat
import sys
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from hdmf_zarr.errors import StoreLockedError
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.paths import CONTROL_FOLDER, SWAP_SUFFIX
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
_SWAP_ATTEMPTS = 50
Result = TypeVar("Result")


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
        _fill(_in_folder(path, partial(os.open, path, _CREATE, 0o666)), parts, path)

    def publish(self, key: str, parts: Iterable[Buffer]) -> None:
        draft = f"{CONTROL_FOLDER}/{uuid.uuid4().hex}"
        try:
            self.write(draft, parts)
        except Exception:
            self.delete(draft)
            raise
        _in_folder(self._path(key), partial(os.replace, self._path(draft), self._path(key)))

    def swap(self, key: str, data: bytes, expected: bytes | None) -> bool:
        """It needs no lock. Each writes a draft, deletes all others, compares, and renames its draft.

        Of two that overlap, the later finds the other's draft or its result. So one that stalls or dies blocks nobody.
        Drafts lie beside the key, because creating one there makes a network disk look at that folder afresh.
        """
        path = self._path(key)
        for attempt in range(_SWAP_ATTEMPTS):
            own = f"{self._draft_stem(key)}{secrets.token_hex(8)}{SWAP_SUFFIX}"
            try:
                _fill(os.open(own, _CREATE, 0o666), [data], path)
                _sync(own)
                self.remove_drafts(key, keeping=own)
                if (found := self.read(key)) != expected:
                    return found == data  # a network disk may carry out a rename and then report it failed
                os.replace(own, path)
                return True
            except FileNotFoundError:
                if not os.path.isdir(os.path.dirname(path)):
                    return False
            finally:
                with suppress(OSError):
                    os.unlink(own)
            time.sleep(secrets.randbelow(1 + attempt) / 1000)
        raise StoreLockedError(f"cannot write {path}: other writers keep doing so")

    def _draft_stem(self, key: str) -> str:
        folder, name = os.path.split(self._path(key))
        return os.path.join(folder, f".{zlib.crc32(os.fsencode(name)):08x}.")

    def remove_drafts(self, key: str, keeping: str | None = None) -> None:
        """Those of ``swap``. Whoever is about to rename one starts again."""
        for draft in glob.glob(f"{glob.escape(self._draft_stem(key))}*{SWAP_SUFFIX}"):
            with suppress(FileNotFoundError):
                if draft != keeping:
                    os.unlink(draft)

    def delete(self, key: str) -> None:
        with suppress(*_NO_SUCH_KEY):
            os.unlink(self._path(key))
        self._prune(key)

    def _prune(self, key: str) -> None:
        """Folders exist only for their keys. ``rmdir`` fails at the first that still has some."""
        with suppress(OSError):
            while key := key.rpartition("/")[0]:
                os.rmdir(self._path(key))

    def delete_while(self, guard: str, keys: Sequence[str]) -> None:
        """Each key moves into the guard's folder, so looking for that and deleting are one step."""
        folder = os.path.dirname(self._path(guard))
        for number, key in enumerate(keys):
            with suppress(*_NO_SUCH_KEY):
                os.replace(self._path(key), f"{folder}/{number}")
            self._prune(key)

    def delete_all(self, prefix: str) -> None:
        for entry in self._entries(prefix):
            remove_path(entry.path)
        self._prune(prefix)

    def promote(self, source: str, target: str) -> None:
        def move() -> None:
            if os.path.exists(self._path(source)):
                os.replace(self._path(source), self._path(target))

        _in_folder(self._path(target), move)

    def can_promote(self, keys: Iterable[str]) -> bool:
        """No rename crosses from one disk to another, as it would through a link or a mount point."""
        folders = _with_ancestors(key.rpartition("/")[0] for key in keys)
        return len({os.stat(path).st_dev for path in map(self._path, folders) if os.path.isdir(path)}) <= 1

    def make_durable(self, keys: Iterable[str]) -> None:
        run_parallel(_sync, list(map(self._path, _with_ancestors(keys))), _SYNC_JOBS)

    def ignores_case(self) -> bool:
        probe = f"{CONTROL_FOLDER}/case-{secrets.token_hex(4)}"
        self.write(probe, [])
        try:
            return self.version(probe.replace("case", "CASE")) is not None
        finally:
            self.delete(probe)


def remove_path(path: str) -> None:
    """Whatever is there, but not what a link leads to. Another process may be removing it too."""
    while os.path.lexists(path):
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)


def _with_ancestors(keys: Iterable[str]) -> set[str]:
    pending, seen = set(keys), {""}
    while pending:
        seen |= pending
        pending = {key.rpartition("/")[0] for key in pending} - seen
    return seen


def _in_folder(path: str, create: Callable[[], Result]) -> Result:
    """Make the folder for a new file if it is missing. Another writer may prune it again while it is empty."""
    for _ in range(3):
        with suppress(FileNotFoundError):
            return create()
        with suppress(FileNotFoundError):
            _make_folder(os.path.dirname(path))
    return create()


def _make_folder(path: str) -> None:
    """Mostly its parent is there, and ``makedirs`` would look first."""
    try:
        os.mkdir(path)
    except (FileNotFoundError, FileExistsError):
        os.makedirs(path, exist_ok=True)


def _fill(descriptor: int, parts: Iterable[Buffer], path: str) -> None:
    try:
        for data in gathered(parts, _GATHER_BYTES):
            view = memoryview(data)
            while view:
                view = view[_write_some(descriptor, view, path) :]
    finally:
        os.close(descriptor)


def _write_some(descriptor: int, data: memoryview, path: str) -> int:
    try:
        return os.write(descriptor, data)
    except OSError as error:
        error.filename = path
        raise


def _sync(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return  # a deleted key, or a folder on Windows
    try:
        if sys.platform == "darwin":
            import fcntl

            # There, fsync leaves the data in the drive's cache. Network disks refuse the real flush.
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
