"""A snapshot as a zarr-python ``Store``, so that all of zarr's own API sees it and changes it safely."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.buffer import default_buffer_prototype
from zarr.storage import LocalStore

from hdmf_zarr.arrays.zarr_view import portable, zarr_view
from hdmf_zarr.edit.editor import Editor
from hdmf_zarr.errors import NotFoundError
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.documents import decode_document, encode_document
from hdmf_zarr.model import paths
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.pickles import restore
from hdmf_zarr.places.locations import canonical
from hdmf_zarr.places.opening import PlaceLike, open_place
from hdmf_zarr.places.place import Place


@cache
def _executor(process: int) -> ThreadPoolExecutor:
    """Our own threads, one set per process: zarr's may all be waiting for a store beneath this one."""
    return ThreadPoolExecutor(16, thread_name_prefix="hdmf-zarr-store")


async def off_loop(function: Callable[..., Any], *arguments: Any) -> Any:
    return await asyncio.get_running_loop().run_in_executor(_executor(os.getpid()), function, *arguments)


class SnapshotStore(Store):
    supports_writes = True
    supports_deletes = True
    supports_listing = True

    def __init__(self, snapshot: Snapshot, *, read_only: bool = False) -> None:
        super().__init__(read_only=read_only)
        self.snapshot, self.view = snapshot, zarr_view(snapshot)
        self._is_open = True

    @property
    def path(self) -> str:
        return self.snapshot.location

    @property
    def root(self) -> Path:
        return Path(self.path)

    @property
    def read_only(self) -> bool:
        return self._read_only or not self.snapshot.is_writable

    def with_read_only(self, read_only: bool = False) -> "SnapshotStore":
        return SnapshotStore(self.snapshot, read_only=read_only)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SnapshotStore) and other.path == self.path

    def __hash__(self) -> int:
        return hash(self.path)

    def __str__(self) -> str:
        return f"file://{self.path}" if self.snapshot.place.traits.is_local else self.path

    __repr__ = __str__

    def __reduce__(self) -> Any:
        return restore, ("store", self.snapshot)

    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        match byte_range:
            case RangeByteRequest(start=start, end=end):
                span: tuple[int, int | None] = start, end - start
            case OffsetByteRequest(offset=offset):
                span = offset, None
            case SuffixByteRequest(suffix=suffix):
                span = -suffix, suffix
            case _:
                span = 0, None
        data = await off_loop(self._get, key, *span)
        return None if data is None else (prototype or default_buffer_prototype()).buffer.from_bytes(bytes(data))

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, span) for key, span in key_ranges))

    async def exists(self, key: str) -> bool:
        return await self.get(key, byte_range=RangeByteRequest(0, 1)) is not None

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()
        await off_loop(self._set, key, value.to_bytes())

    async def delete(self, key: str) -> None:
        self._check_writable()
        await off_loop(self._set, key, None)

    async def delete_dir(self, prefix: str) -> None:
        self._check_writable()
        path = paths.normalize(prefix)
        # What is not a node may be a folder of chunks.
        is_node = path in self.snapshot.paths
        for key in [paths.metadata_key(path)] if is_node else await off_loop(self._keys, path):
            await off_loop(self._set, key, None)

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in await off_loop(self._keys, paths.normalize(prefix)):
            yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        path, snapshot = paths.normalize(prefix), self.snapshot
        if path in snapshot.paths and snapshot.is_group(path):
            names = [*(paths.split(member)[1] for member in snapshot.members(path)), paths.METADATA_NAME]
        else:
            start = len(paths.key_prefix(path))
            names = sorted({key[start:].partition("/")[0] for key in await off_loop(self._keys, path)})
        for name in names:
            yield name

    def _keys(self, path: str) -> Iterable[str]:
        documents = (paths.metadata_key(other) for other in list(self.snapshot.paths) if paths.is_within(other, path))
        return sorted({*documents, *self.view.object_keys(path)})

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    def _object(self, key: str) -> tuple[str, Shape] | None:
        """The array and the position that a chunk key names."""
        path = paths.nearest("/" + key, self.snapshot.paths)
        if self.snapshot.is_group(path):
            return None
        coords = self.view.metadata(path).object_coords(key[len(path) :])
        return None if coords is None else (path, coords)

    def _get(self, key: str, start: int, size: int | None) -> Any:
        path, name = paths.split("/" + key)
        if name == paths.METADATA_NAME and path in self.snapshot.paths:
            return encode_document(portable(self.view.document(path)))[start:][:size]
        found = self._object(key)
        return self.view.read(*found, start, size) if found else None

    def _set(self, key: str, data: bytes | None) -> None:
        editor: Editor = self.snapshot.editor()
        path, name = paths.split("/" + key)
        with editor.lock:
            if name != paths.METADATA_NAME:
                if found := self._object(key):
                    editor.buffer(found[0]).replace_object(found[1], data)
                elif data is not None:
                    raise ValueError(f"{key} is neither metadata nor a chunk of an array in {self.path}")
            elif data is not None:
                editor.put_foreign(path, portable(decode_document(data)))
            elif path == paths.ROOT:
                raise ValueError(f"the root of {self.path} cannot be deleted while it is open")
            elif path in editor.documents:
                editor.remove_directly(path)


def place_for(given: PlaceLike, storage_options: dict[str, Any] | None = None) -> Place:
    """As ``open_place``, but the ``.store`` of one of our own nodes is the place that it shows."""
    if isinstance(given, SnapshotStore):
        if given.snapshot.format.is_store:
            return given.snapshot.place
        given = given.path
    if isinstance(given, str) and not given:
        raise NotFoundError("the path is empty; the working directory is '.'")
    return open_place(given, storage_options)


def whereabouts_of(node: Any) -> tuple[str, str]:
    """The location of a node's store, and its path in there."""
    store = node.store
    return store.path if isinstance(store, SnapshotStore) else open_place(store).location, paths.normalize(node.path)


def get_store_path(store: Any) -> str:
    """The resolved folder of a local store, and for any other its name."""
    if isinstance(store, SnapshotStore):
        return store.path
    return canonical(store.root) if isinstance(store, LocalStore) else str(store)
