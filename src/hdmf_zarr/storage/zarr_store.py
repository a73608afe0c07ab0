"""Any zarr-python ``Store``."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore

from hdmf_zarr.model.compression import Buffer
from hdmf_zarr.storage.base import Storage

_REMOTE_CONCURRENCY = 32


def store_location(store: Store) -> str:
    """The resolved folder of a ``LocalStore``, the URL of an fsspec one, otherwise the store's own name."""
    if isinstance(store, LocalStore):
        return os.path.realpath(store.root)
    if isinstance(store, FsspecStore):
        return str(store.fs.unstrip_protocol(store.path)).rstrip("/")
    return str(store)


class ZarrStoreStorage(Storage):
    def __init__(self, store: Store, location: str | None = None) -> None:
        self.store = store
        self.location = location or store_location(store)
        self.is_remote = isinstance(store, FsspecStore) or type(store).__name__ == "ObjectStore"
        self.can_list = store.supports_listing
        self.concurrency = _REMOTE_CONCURRENCY if self.is_remote else None
        sync(store._ensure_open())

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        span: Any = None
        if start < 0:
            span = SuffixByteRequest(-start)
        elif size is not None:
            span = RangeByteRequest(start, start + size)
        elif start:
            span = OffsetByteRequest(start)
        found = sync(self.store.get(key, default_buffer_prototype(), span))
        return None if found is None else found.to_bytes()

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        async def sizes() -> Any:
            keys = [key for key in await _collect(self.store.list_prefix(prefix)) if key.startswith(prefix)]
            return zip(keys, await asyncio.gather(*map(self.store.getsize, keys)), strict=True)

        return iter(sync(sizes()))

    def folders(self, prefix: str) -> Iterable[str]:
        return {name.strip("/") for name in sync(_collect(self.store.list_dir(prefix.rstrip("/"))))} - {""}

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        sync(self.store.set(key, default_buffer_prototype().buffer.from_bytes(b"".join(parts))))

    def delete(self, key: str) -> None:
        sync(self.store.delete(key))

    def delete_all(self, prefix: str) -> None:
        super().delete_all(prefix)
        if prefix and isinstance(self.store, LocalStore):
            sync(self.store.delete_dir(prefix))


async def _collect(keys: AsyncIterator[str]) -> tuple[str, ...]:
    return tuple([key async for key in keys])
