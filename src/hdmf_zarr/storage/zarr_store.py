"""Any zarr-python ``Store``."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any
from urllib.parse import quote

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore, ObjectStore, WrapperStore, ZipStore

from hdmf_zarr.model.compression import Buffer
from hdmf_zarr.model.paths import CONTROL_FOLDER
from hdmf_zarr.storage.base import Storage
from hdmf_zarr.storage.byte_ranges import REMOTE_CONCURRENCY
from hdmf_zarr.storage.fsspec_files import filesystem_for, reported
from hdmf_zarr.storage.local import LocalStorage
from hdmf_zarr.storage.urls import Url, is_url, parse_url, scrubbed


def store_location(store: Store) -> str:
    """The resolved path of a store on a disk, the URL of an fsspec one, otherwise a name that is no path."""
    store = _innermost(store)
    if isinstance(store, LocalStore | ZipStore):
        return os.path.realpath(store.root if isinstance(store, LocalStore) else str(store.path))
    if isinstance(store, FsspecStore):
        location = str(store.fs.unstrip_protocol(store.path))
        return parse_url(location) if is_url(location) else os.path.realpath(store.path)
    # Taken for a path, the name would let the store's links reach local files.
    name = scrubbed(str(store))
    return name if is_url(name) else f"store://{quote(name, safe='')}"


def _innermost(store: Store) -> Store:
    return _innermost(store._store) if isinstance(store, WrapperStore) else store


def storage_of(store: Any) -> Storage:
    if type(store) is LocalStore:
        return LocalStorage(store_location(store))
    if not isinstance(store, Store):
        raise TypeError(f"a {type(store).__name__} is not a path, a URL or a zarr Store")
    return ZarrStoreStorage(store)


def fsspec_storage(url: Url, storage_options: dict[str, Any] | None) -> Storage:
    filesystem_for(url, storage_options)  # says what is missing
    with reported("open", url, storage_options):
        store = FsspecStore.from_url(url.revealed(), storage_options=storage_options)
    return ZarrStoreStorage(store, url)


class ZarrStoreStorage(Storage):
    def __init__(self, store: Store, location: str | None = None) -> None:
        self.store, inner = store, _innermost(store)
        self.location = location or store_location(store)
        self.is_remote = isinstance(inner, FsspecStore | ObjectStore) and is_url(self.location)
        is_web = self.location.startswith(("http:", "https:")) or "HTTPStore" in self.location
        self.can_list = store.supports_listing and not is_web
        self.concurrency = REMOTE_CONCURRENCY if self.is_remote else None
        sync(store._ensure_open())

    def _run(self, action: str, key: str, request: Any) -> Any:
        if not self.is_remote:
            return sync(request)
        options = getattr(getattr(_innermost(self.store), "fs", None), "storage_options", None)
        with reported(action, f"{self.location}/{key}", options):
            return sync(request)

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        span: Any = None
        if start < 0:
            span = SuffixByteRequest(-start)
        elif size is not None:
            span = RangeByteRequest(start, start + size)
        elif start:
            span = OffsetByteRequest(start)
        found = self._run("read", key, self.store.get(key, default_buffer_prototype(), span))
        if found is None:
            return None
        # More than was asked for is the whole object, from a server that ignores ranges.
        data = found.to_bytes()
        is_whole = len(data) > (-start if start < 0 else len(data) if size is None else size)
        return (data[start:] if is_whole else data)[:size]

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        async def sizes() -> Any:
            # Asked for what lies below a file, fsspec gives the file, by its absolute path.
            found = await _collect(self.store.list_prefix(prefix))
            keys = [key for key in found if key.startswith(prefix) and key != getattr(self.store, "path", None)]
            return zip(keys, await asyncio.gather(*map(self.store.getsize, keys)), strict=True)

        return iter(self._run("list", prefix, sizes()))

    def folders(self, prefix: str) -> Iterable[str]:
        names = self._run("list", prefix, _collect(self.store.list_dir(prefix.rstrip("/"))))
        return {name.strip("/") for name in names} - {""}

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        self._run("write", key, self.store.set(key, default_buffer_prototype().buffer.from_bytes(b"".join(parts))))

    def delete(self, key: str) -> None:
        # A ZipStore cannot delete. Our marker then stays, and means nothing once there is a root.
        if self.store.supports_deletes or not key.startswith(CONTROL_FOLDER):
            self._run("delete", key, self.store.delete(key))

    def delete_all(self, prefix: str) -> None:
        super().delete_all(prefix)
        if prefix and isinstance(self.store, LocalStore):
            sync(self.store.delete_dir(prefix))


async def _collect(keys: AsyncIterator[str]) -> tuple[str, ...]:
    return tuple([key async for key in keys])
