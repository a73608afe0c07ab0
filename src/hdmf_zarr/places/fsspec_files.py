"""Files behind the URL schemes that only fsspec knows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from hdmf_zarr.errors import HdmfZarrError, StorageError, StoreChangedError
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.cached import CachedVersion, is_settled, name_for, unsigned
from hdmf_zarr.places.disk_cache import cache_in
from hdmf_zarr.places.file import REMOTE_GAP_BYTES, File
from hdmf_zarr.places.urls import Url, scrubbed
from hdmf_zarr.runtime.extras import require
from hdmf_zarr.runtime.forks import ProcessLock
from hdmf_zarr.runtime.gc_pause import gc_paused

# fsspec leaves the name of the time to each file system.
_TIME_FIELDS = ("mtime", "created", "modify", "LastModified", "last_modified", "updated", "modificationTime")
# One for all file systems, since those in a chain share the one below.
_turns = ProcessLock()


@contextmanager
def exclusive(filesystem: Any) -> Iterator[None]:
    """Blocking file systems, such as tar and FTP, may share one position or connection, so threads take turns."""
    from fsspec.implementations.local import LocalFileSystem
    from fsspec.implementations.memory import MemoryFileSystem

    inner = getattr(filesystem, "sync_fs", filesystem)
    if inner.async_impl or isinstance(inner, LocalFileSystem | MemoryFileSystem):
        yield
    else:
        with gc_paused(), _turns.lock:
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
    require("fsspec", purpose=url)
    from fsspec import url_to_fs

    with reported("open", url, storage_options):
        return url_to_fs(url.revealed(), **own_options(storage_options))


def own_options(storage_options: dict[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (storage_options or {}).items() if name != "cache"}


def _seconds(written: Any) -> float:
    """0 for a time in no form that is known."""
    with suppress(ValueError, TypeError):
        if isinstance(written, str):  # FTP's has no T
            written = datetime.fromisoformat(f"{written[:8]}T{written[8:]}" if written[:14].isdigit() else written)
        if isinstance(written, datetime):
            return written.replace(tzinfo=written.tzinfo or UTC).timestamp()
        return float(written)
    return 0


class FsspecFile(File):
    gap = REMOTE_GAP_BYTES

    def __init__(self, url: Url, storage_options: dict[str, Any] | None, details: dict[str, Any]) -> None:
        self._filesystem, self._path = filesystem_for(url, storage_options)
        self._process = os.getpid()
        self._arguments = url, storage_options, details
        self.location, self.size, self.etag = url, details["size"], details.get("ETag") or details.get("etag")
        written = next(filter(None, map(details.get, _TIME_FIELDS)), None)
        self.stamp = self.size, self.etag or str(written)
        # The time of an archive's member says nothing of the archive.
        if (cache := cache_in(storage_options)) and (self.etag or is_settled(_seconds(written))) and "::" not in url:
            # The options may name the host.
            where = [value for name, value in own_options(storage_options).items() if name in ("host", "port")]
            self.cached = CachedVersion(cache, name_for(unsigned(f"{url}?{url.query}"), where, self.stamp))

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
            raise self._truncated(offset + size)
        if self.cached is None:
            return self._fetch(offset, size)
        before, missing, after = self.cached.held(range(offset, offset + size))
        if missing:
            before.append(self._fetch(missing.start, len(missing)))
            # A reply does not say which version it is of.
            if (now := self.open(*self._arguments[:2])) is None or now.stamp != self.stamp:
                raise StoreChangedError(f"{self.location} has changed since it was opened")
            self.cached.keep(missing.start, before[-1])
        return b"".join([*before, *after])

    def _fetch(self, offset: int, size: int) -> Buffer:
        if self._process != os.getpid():  # a fork shares the parent's position or connection
            self._filesystem, self._process = filesystem_for(*self._arguments[:2])[0], os.getpid()
        with reported("read", self.location, self._arguments[1]), exclusive(self._filesystem):
            data = self._filesystem.cat_file(self._path, start=offset, end=offset + size) if size else b""
        if len(data) != size:
            raise StorageError(f"cannot read {self.location}: {len(data)} bytes came where {size} were asked for")
        return data
