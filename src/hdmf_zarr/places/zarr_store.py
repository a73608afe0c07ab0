"""Any zarr-python ``Store``."""

import asyncio
import glob
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from typing import Any
from urllib.parse import quote

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.buffer import default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore, ObjectStore, WrapperStore, ZipStore

from hdmf_zarr.errors import StoreChangedError
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.paths import CONTROL_PREFIX, METADATA_NAME
from hdmf_zarr.places.disk_cache import cache_in
from hdmf_zarr.places.file import REMOTE_CONCURRENCY
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.places.fsspec_files import FsspecFile, exclusive, filesystem_for, own_options, reported
from hdmf_zarr.places.icechunk import session_place
from hdmf_zarr.places.locations import join_location
from hdmf_zarr.places.place import Place, PlaceAddress, Traits, warn_of_unsafe_swaps
from hdmf_zarr.places.urls import Url, is_url, location_parts, parse_url, scrubbed
from hdmf_zarr.workarounds.zarr import around, ensure_open, inner_store, sync


def store_location(store: Store) -> str:
    """The resolved path of a store on a disk, the URL of an fsspec one, otherwise a name that is no path."""
    store = _innermost(store)
    if isinstance(store, LocalStore):
        return os.path.realpath(store.root)
    if isinstance(store, ZipStore) and store.path is not None:  # it has none if it was given an open file
        return os.path.realpath(store.path)
    if isinstance(store, FsspecStore):
        location = str(store.fs.unstrip_protocol(store.path))
        return parse_url(location) if is_url(location) else os.path.realpath(store.path)
    # Taken for a path, the name would let the store's links reach local files.
    name = scrubbed(str(store))
    return name if is_url(name) else f"store://{quote(name, safe='')}"


def _innermost(store: Store) -> Store:
    return _innermost(inner_store(store)) if isinstance(store, WrapperStore) else store


def _for_another_process(store: Any) -> Any:
    """The store, with any zip file beneath it opened anew, for reading.

    Forked copies of a ``ZipStore`` share one file position. In zarr 3.1, unpickling one of mode ``w`` empties it.
    """
    if isinstance(store, ZipStore) and store.path is not None:
        return ZipStore(store.path, mode="r")
    if isinstance(store, WrapperStore) and isinstance(_innermost(store), ZipStore):
        return around(store, _for_another_process(inner_store(store)))
    return store


def place_of_store(store: Any) -> Place:
    if type(store) is LocalStore:
        return Folder(store_location(store))
    if not isinstance(store, Store):
        raise TypeError(f"a {type(store).__name__} is not a path, a URL or a zarr Store")
    if (icechunk := sys.modules.get("icechunk")) and isinstance(inner := _innermost(store), icechunk.IcechunkStore):
        return session_place(store, inner.session)
    return ZarrStorePlace(store)


def fsspec_place(url: Url, storage_options: dict[str, Any] | None) -> Place:
    filesystem_for(url, storage_options)  # says what is missing
    with reported("open", url, storage_options):
        store = FsspecStore.from_url(url.revealed(), storage_options=own_options(storage_options) or None)
    is_cached = cache_in(storage_options) and "::" not in url
    return CachedFsspecPlace(store, url, storage_options) if is_cached else ZarrStorePlace(store, url)


class ZarrStorePlace(Place):
    def __init__(self, store: Store, location: str | None = None) -> None:
        self.store, inner = store, _innermost(store)
        self.location = location or store_location(store)
        is_remote = isinstance(inner, FsspecStore | ObjectStore) and is_url(self.location)
        is_web = self.location.startswith(("http:", "https:")) or "HTTPStore" in self.location
        self.traits = Traits(
            is_remote=is_remote,
            can_list=store.supports_listing and not is_web,
            concurrency=REMOTE_CONCURRENCY if is_remote else None,
        )
        # A child holds on to what it inherited, because a zip file that is dropped writes its directory.
        self._given, self._process = store, os.getpid()
        ensure_open(store)

    def address(self) -> PlaceAddress:
        return "store", _for_another_process(self._given), location_parts(self.location)

    def _run(self, action: str, key: str, request: Any) -> Any:
        if self._process != os.getpid():
            self.store, self._process = ensure_open(_for_another_process(self._given)), os.getpid()
        if not self.traits.is_remote:
            return sync(request)
        filesystem = getattr(_innermost(self.store), "fs", None)
        turn = nullcontext() if filesystem is None else exclusive(filesystem)
        with reported(action, f"{self.location}/{key}", getattr(filesystem, "storage_options", None)), turn:
            return sync(request)

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        if (data := self._run("read", key, self._get(key, start, size))) is None:
            return None
        # More than was asked for is the whole object, from a server that ignores ranges.
        is_whole = len(data) > (-start if start < 0 else len(data) if size is None else size)
        return (data[start:] if is_whole else data)[:size]

    async def _get(self, key: str, start: int, size: int | None) -> bytes | None:
        span: Any = None
        if start < 0:
            # fsspec's caches of whole files cannot count from the end.
            filesystem = getattr(_innermost(self.store), "fs", None)
            is_copied = getattr(getattr(filesystem, "sync_fs", filesystem), "local_file", False)
            span = None if is_copied and self.traits.is_remote else SuffixByteRequest(-start)
        elif size is not None:
            span = RangeByteRequest(start, start + max(1, size))
        elif start:
            span = OffsetByteRequest(start)
        try:
            found = await self.store.get(key, default_buffer_prototype(), span)
        except Exception:
            # obstore refuses a range that starts at or past the end.
            if span and isinstance(_innermost(self.store), ObjectStore) and await self.store.getsize(key) <= start:
                return b""
            raise
        return None if found is None else found.to_bytes()

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        async def sizes() -> Any:
            # A zip file may list its folders, and a name twice.
            found = dict.fromkeys([key async for key in self.store.list_prefix(prefix) if not key.endswith("/")])
            # Asked for what lies below a file, fsspec gives the file, by its absolute path.
            inner = _innermost(self.store)
            own_path = inner.path if isinstance(inner, FsspecStore) else None
            keys = [key for key in found if key.startswith(prefix) and key != own_path]
            return zip(keys, await asyncio.gather(*map(self.store.getsize, keys)), strict=True)

        return iter(self._run("list", prefix, sizes()))

    def folders(self, prefix: str) -> Iterable[str]:
        async def names() -> set[str]:
            # An ObjectStore needs the running loop as soon as it is asked.
            return {name.strip("/") async for name in self.store.list_dir(prefix.rstrip("/"))}

        return [name for name in self._run("list", prefix, names()) if name and "/" not in name]

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        self._run("write", key, self.store.set(key, default_buffer_prototype().buffer.from_bytes(b"".join(parts))))

    def swap(self, key: str, data: bytes, expected: bytes | None) -> bool:
        if self.traits.is_remote and (scheme := self.location.partition("://")[0]) != "memory":
            warn_of_unsafe_swaps(f"a zarr Store for {scheme}://")
        return super().swap(key, data, expected)

    def delete(self, key: str) -> None:
        # A ZipStore cannot delete. Our marker then stays, and means nothing once there is a root.
        if self.store.supports_deletes or not key.startswith(CONTROL_PREFIX):
            self._run("delete", key, self._delete(key))

    async def _delete(self, key: str) -> None:
        inner = _innermost(self.store)
        if (
            isinstance(inner, FsspecStore)
            and not self.store.read_only
            and glob.has_magic(path := f"{inner.path}/{key}")
        ):
            # An FsspecStore takes the path for a pattern, and deletes whatever matches it instead.
            with suppress(FileNotFoundError):
                await inner.fs._rm_file(path)
        else:
            await self.store.delete(key)

    def delete_all(self, prefix: str) -> None:
        super().delete_all(prefix)
        if prefix and isinstance(self.store, LocalStore):
            sync(self.store.delete_dir(prefix))


class CachedFsspecPlace(ZarrStorePlace):
    """Each read asks for the object's version, and takes its bytes from the disk cache if they are there."""

    def __init__(self, store: Store, url: Url, storage_options: dict[str, Any] | None) -> None:
        super().__init__(store, url)
        self._options = storage_options

    def address(self) -> PlaceAddress:
        return "fsspec", location_parts(self.location), self._options

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        # Times may be too coarse for the quick changes of a commit, by which writers keep apart.
        if not key.endswith(METADATA_NAME) and CONTROL_PREFIX not in key:
            url = parse_url(join_location(self.location, key))
            with suppress(StoreChangedError):
                if (file := FsspecFile.open(url, self._options)) and file.cached:
                    wanted = range(file.size)[start:][:size]
                    return file.read(wanted.start, len(wanted))
        return super().read(key, start, size)
