"""A bounded folder of entries that processes share without locks."""

import operator
import os
import secrets
import shutil
import time
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.runtime.forks import ProcessLock
from hdmf_zarr.runtime.gc_pause import gc_paused

DEFAULT_MAX_BYTES = 10 << 30
#: All that is ever written or deleted lies in here. Another layout would take another name.
_OWN_FOLDER = "hdmf-zarr-cache-1"
#: A file whose length is the number of blocks in use, or more. Appending to it is how processes add up what they write.
_TALLY = "tally"
_BLOCK_BYTES = 4096
_SHARE_KEPT = 0.8
_PATIENCE_SECONDS = 30
_turns = ProcessLock()


class DiskCache:
    """A folder that keeps what was fetched from URLs. Give one as ``cache=`` to set its bound.

    Any number of processes may use the folder at once, and any of it may be deleted at any time.

    :param folder: Where to keep it. It is made when it is first needed.
    :param max_bytes: When the cache would outgrow this, 10 GiB by default, what was used longest ago is deleted.
    """

    def __init__(self, folder: str | os.PathLike[str], max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise TypeError(f"a cache is a folder or a DiskCache, not a {type(folder).__name__}")
        if not (path := os.fsdecode(folder)) or is_url(path) or os.path.isfile(os.path.expanduser(path)):
            raise ValueError(f"a cache needs a folder on a disk, which {path.partition('://')[0]!r} is not")
        self.folder = os.path.abspath(os.path.expanduser(path))
        is_whole = isinstance(max_bytes, float) and max_bytes.is_integer()
        self.max_bytes = int(max_bytes) if is_whole else operator.index(max_bytes)
        if self.max_bytes < 0:
            raise ValueError(f"max_bytes cannot be negative, and is {max_bytes}")
        self._root = os.path.join(self.folder, _OWN_FOLDER)

    def __repr__(self) -> str:
        return f"DiskCache({self.folder!r}, max_bytes={self.max_bytes})"

    @classmethod
    def of(cls, given: Any) -> "DiskCache":
        """From itself, a folder or an ``address``."""
        return given if isinstance(given, cls) else cls(**given) if isinstance(given, dict) else cls(given)

    def address(self) -> dict[str, Any]:
        return {"folder": self.folder, "max_bytes": self.max_bytes}

    def clear(self) -> None:
        """Delete all that it keeps, and nothing else in the folder."""
        shutil.rmtree(self._root, ignore_errors=True)

    # An entry's name is a digest in hex, or that and one more name after a slash.

    def names(self, group: str) -> list[str]:
        with suppress(OSError):
            return os.listdir(self._path(group))
        return []

    def get(self, name: str) -> memoryview | None:
        """``None`` for one that is absent or damaged."""
        path = self._path(name)
        try:
            with open(path, "rb", buffering=0) as file:
                found = memoryview(file.read())
        except OSError:
            return None
        is_sound = found[-4:] == _checksum(name, found[:-4])
        with suppress(OSError):
            os.utime(path) if is_sound else os.unlink(path)
        return found[:-4] if is_sound else None

    def put(self, name: str, data: Buffer) -> None:
        """It appears whole or not at all. A disk that does not take it is no reason to stop reading."""
        blocks, checksum = _blocks(len(data) + 4) + 1, _checksum(name, data)  # one more for its folder
        if blocks > self.max_bytes // _BLOCK_BYTES:
            return
        path = self._path(name)
        draft = f"{path}.{secrets.token_hex(4)}.partial"
        try:
            with gc_paused(), _turns.lock:
                self._make_room(blocks)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(draft, "xb") as file:
                    file.writelines([data, checksum])
                os.replace(draft, path)
        except OSError as error:
            with suppress(OSError):
                os.unlink(draft)
            if not isinstance(error, FileNotFoundError | FileExistsError):  # as when another process makes room
                _warn(self.folder, error.strerror)

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """Wait while another process fetches the same. It only saves traffic, so without locks nobody waits."""
        path, deadline = os.path.join(self._root, f"{name}.turn"), time.monotonic() + _PATIENCE_SECONDS
        with ExitStack() as held:
            with suppress(OSError, ImportError):
                import fcntl

                os.makedirs(self._root, exist_ok=True)
                file = held.enter_context(open(path, "ab", buffering=0))
                while time.monotonic() < deadline:  # its holder may be suspended
                    try:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        held.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a fork may keep the file open
                        break
                    except BlockingIOError:
                        time.sleep(0.002)
            try:
                yield
            finally:
                with suppress(OSError):
                    os.unlink(path)

    def _path(self, name: str) -> str:
        return os.path.join(self._root, name[:2], *name[2:].split("/"))

    def _make_room(self, blocks: int) -> None:
        """Blocks are counted before they are written, so a process that is killed leaves too high a tally."""
        os.makedirs(self._root, exist_ok=True)
        limit = self.max_bytes // _BLOCK_BYTES
        with open(os.path.join(self._root, _TALLY), "ab", buffering=0) as tally:
            if not (used := tally.tell()):  # it is new, or was lost
                used = tally.write(bytes(self._trim(limit))) or 0
            if used + blocks > limit:
                # Set first, so that others neither trim as well nor have their blocks forgotten.
                tally.truncate(kept := min(int(limit * _SHARE_KEPT), limit - blocks))
                self._trim(kept)
            tally.write(bytes(blocks))

    def _trim(self, most: int) -> int:
        """Delete the least recently used until at most so many blocks are in use, and say how many are."""
        files, used = [], 0
        for folder, _, names in os.walk(self._root):
            if folder == self._root:
                continue
            used += 1
            for name in names:
                with suppress(OSError):
                    found = os.stat(path := os.path.join(folder, name))
                    files.append((found.st_mtime_ns, _blocks(found.st_size), path))
        used += sum(blocks for _, blocks, _ in files)
        for _, blocks, path in sorted(files):
            if used <= most:
                break
            used -= blocks
            with suppress(OSError):
                os.unlink(path)
                while (path := os.path.dirname(path)) != self._root:
                    os.rmdir(path)
                    used -= 1
        return used


def _blocks(size: int) -> int:
    return -(-size // _BLOCK_BYTES)


def _checksum(name: str, data: Buffer) -> bytes:
    """Of the name too, so that no entry passes for another."""
    return zlib.crc32(data, zlib.crc32(name.encode())).to_bytes(4)


@cache
def _warn(folder: str, cause: str) -> None:
    warnings.warn(f"nothing more is kept in the cache {folder}: {cause}", HdmfZarrWarning, stacklevel=2)


#: What the argument ``cache`` takes.
CacheLike = str | os.PathLike[str] | DiskCache


def with_cache(storage_options: dict[str, Any] | None, cache: Any) -> dict[str, Any] | None:
    """A cache travels among the storage options, which already reach every place, file and worker."""
    if cache is None and (cache := (storage_options or {}).get("cache")) is None:
        return storage_options
    return (storage_options or {}) | {"cache": DiskCache.of(cache).address()}


def cache_in(storage_options: dict[str, Any] | None) -> DiskCache | None:
    return None if (given := (storage_options or {}).get("cache")) is None else DiskCache.of(given)
