"""Files behind the URL schemes that only fsspec knows."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hdmf_zarr.errors import HdmfZarrError, SourceError, StorageError
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.file import REMOTE_GAP_BYTES, File
from hdmf_zarr.places.urls import Url, scrubbed
from hdmf_zarr.runtime.forks import on_fork
from hdmf_zarr.runtime.gc_pause import gc_paused

# fsspec leaves the name of the time to each file system.
_TIME_FIELDS = ("mtime", "created", "modify", "LastModified", "last_modified", "updated", "modificationTime")


class _Turns:
    #: One for all file systems, since those in a chain share the one below.
    lock = threading.Lock()


@contextmanager
def exclusive(filesystem: Any) -> Iterator[None]:
    """Blocking file systems, such as tar and FTP, may share one position or connection, so threads take turns."""
    from fsspec.implementations.local import LocalFileSystem
    from fsspec.implementations.memory import MemoryFileSystem

    inner = getattr(filesystem, "sync_fs", filesystem)
    if inner.async_impl or isinstance(inner, LocalFileSystem | MemoryFileSystem):
        yield
    else:
        with gc_paused(), _Turns.lock:
            yield


@contextmanager
def reported(action: str, where: str, *secrets: Any) -> Iterator[None]:
    """Turn whatever another library raises into an error that names the place and no credential."""
    try:
        yield
    except (HdmfZarrError, ImportError):
        raise
    except Exception as error:
        raise StorageError(
            f"cannot {action} {where}: {scrubbed(str(error) or type(error).__name__, secrets)}"
        ) from None


def filesystem_for(url: Url, storage_options: dict[str, Any] | None) -> tuple[Any, str]:
    try:
        from fsspec import url_to_fs
    except ImportError:
        raise ImportError(f"{url} needs the package fsspec, which the extra `remote` installs") from None
    with reported("open", url, storage_options):
        return url_to_fs(url.revealed(), **storage_options or {})


class FsspecFile(File):
    gap = REMOTE_GAP_BYTES

    def __init__(self, url: Url, storage_options: dict[str, Any] | None, details: dict[str, Any]) -> None:
        self._filesystem, self._path = filesystem_for(url, storage_options)
        self._process = os.getpid()
        self._arguments = url, storage_options, details
        self.location, self.size, self.etag = url, details["size"], details.get("ETag") or details.get("etag")
        self.stamp = self.size, self.etag or str(next(filter(None, map(details.get, _TIME_FIELDS)), None))

    @classmethod
    def open(cls, url: Url, storage_options: dict[str, Any] | None) -> "FsspecFile | None":
        filesystem, path = filesystem_for(url, storage_options)
        with reported("read", url, storage_options), exclusive(filesystem):
            filesystem.invalidate_cache()  # or an old listing answers
            try:
                details = filesystem.info(path)
            except FileNotFoundError:
                return None
        return cls(url, storage_options, details) if details["type"] == "file" and details["size"] is not None else None

    def __reduce__(self) -> Any:
        return FsspecFile, self._arguments

    def read(self, offset: int, size: int) -> Buffer:
        if offset + size > self.size:
            raise SourceError(f"{self.location} is truncated: it ends before byte {offset + size}")
        if self._process != os.getpid():  # a fork shares the parent's position or connection
            self._filesystem, self._process = filesystem_for(*self._arguments[:2])[0], os.getpid()
        with reported("read", self.location, self._arguments[1]), exclusive(self._filesystem):
            data = self._filesystem.cat_file(self._path, start=offset, end=offset + size) if size else b""
        if len(data) != size:
            raise StorageError(f"cannot read {self.location}: {len(data)} bytes came where {size} were asked for")
        return data


on_fork(lambda: setattr(_Turns, "lock", threading.Lock()))
