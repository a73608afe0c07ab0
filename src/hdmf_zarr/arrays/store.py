"""A session as a zarr-python ``Store``, so that all of zarr's own API sees it and changes it safely."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype

from hdmf_zarr.edit.buffer import open_array
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.documents import CONSOLIDATED, decode_document, encode_document, is_group
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import RESERVED
from hdmf_zarr.model.elements import data_type_from_json, data_type_to_json, fill_from_json, fill_to_json


def portable(document: Document) -> Document:
    """A document with its compound type spelled in the way that every zarr release reads."""
    data_type = document.get("data_type")
    if not isinstance(data_type, dict) or data_type.get("name") not in ("struct", "structured"):
        return document
    stored = data_type_from_json(data_type)
    fill = fill_to_json(fill_from_json(document["fill_value"], stored), stored)
    return document | {"data_type": data_type_to_json(stored), "fill_value": fill}


@cache
def _executor(process: int) -> ThreadPoolExecutor:
    """Our own threads, one set per process: zarr's may all be waiting for a store beneath this one."""
    return ThreadPoolExecutor(16, thread_name_prefix="hdmf-zarr-store")


async def off_loop(function: Callable[..., Any], *arguments: Any) -> Any:
    return await asyncio.get_running_loop().run_in_executor(_executor(os.getpid()), function, *arguments)


class SessionStore(Store):
    supports_writes = True
    supports_deletes = True
    supports_listing = True

    def __init__(self, session: Session, *, read_only: bool = False) -> None:
        super().__init__(read_only=read_only)
        self.session = session
        self._is_open = True

    @property
    def path(self) -> str:
        return self.session.location

    @property
    def root(self) -> Path:
        return Path(self.path)

    @property
    def read_only(self) -> bool:
        return self._read_only or not self.session.is_writable

    def with_read_only(self, read_only: bool = False) -> "SessionStore":
        return SessionStore(self.session, read_only=read_only)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SessionStore) and other.path == self.path

    def __hash__(self) -> int:
        return hash(self.path)

    def __str__(self) -> str:
        return f"file://{self.path}" if self.session.base.is_local else self.path

    __repr__ = __str__

    def __reduce__(self) -> Any:
        return _from_excerpt, (self.session.excerpt(),)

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
        is_node = path in self.session.documents
        for key in [paths.metadata_key(path)] if is_node else await off_loop(self._keys, path):
            await off_loop(self._set, key, None)

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in await off_loop(self._keys, paths.normalize(prefix)):
            yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        path = paths.normalize(prefix)
        document = self.session.documents.get(path)
        if document is not None and is_group(document):
            names = [
                paths.split(other)[1]
                for other in self.session.documents
                if other != path and paths.split(other)[0] == path
            ]
            names.append(paths.METADATA_NAME)
        else:
            start = len(paths.key_prefix(path))
            names = sorted({key[start:].partition("/")[0] for key in await off_loop(self._keys, path)})
        for name in names:
            yield name

    def _keys(self, path: str) -> Iterable[str]:
        self.session.flush_arrays()  # the path may lie inside an array
        keys = {paths.metadata_key(other) for other in self.session.documents if paths.is_within(other, path)}
        if self.session.place.can_list:
            keys |= {
                key
                for key, _ in self.session.place.list(paths.key_prefix(path))
                if not key.startswith(paths.CONTROL_PREFIX)
            }
        return sorted(keys)

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    def _object(self, key: str) -> tuple[Any, Any] | None:
        """The array and position that a chunk key names."""
        path = paths.nearest("/" + key, self.session.documents)
        if path == paths.ROOT or is_group(self.session.documents[path]):
            return None
        array = open_array(self.session, path)
        coords = array.metadata.object_coords(key[len(path) :])
        array.flush()
        return None if coords is None else (array, coords)

    def _get(self, key: str, start: int, size: int | None) -> Any:
        path, name = paths.split("/" + key)
        if name == paths.METADATA_NAME and path in self.session.documents:
            self.session.flush_arrays(path)
            return encode_document(portable(self.session.documents[path]))[start:][:size]
        found = self._object(key)
        return found[0].read_object(found[1], start, size) if found else None

    def _set(self, key: str, data: bytes | None) -> None:
        session = self.session
        path, name = paths.split("/" + key)
        with session.lock:
            if name != paths.METADATA_NAME:
                if found := self._object(key):
                    found[0].replace_object(found[1], None if data is None else [data])
                elif data is not None:
                    raise ValueError(f"{key} is neither metadata nor a chunk of an array in {self.path}")
            elif data is not None:
                self._put_document(path, portable(decode_document(data)))
            elif path == paths.ROOT:
                raise ValueError(f"the root of {self.path} cannot be deleted while it is open")
            elif path in session.documents:
                session.remove(path)

    def _put_document(self, path: str, document: Document) -> None:
        session = self.session
        ancestor = path
        while ancestor != paths.ROOT:
            ancestor, name = paths.split(ancestor)
            paths.check_name(ancestor, name)
        session.flush_arrays(path)
        document.pop(CONSOLIDATED, None)
        # zarr writes back the attributes that it read, and the chunk record may have moved on since.
        if reserved := session.documents.get(path, {}).get("attributes", {}).get(RESERVED):
            document["attributes"][RESERVED] = reserved
        session.put(path, document)
        if path in session.arrays:
            session.arrays[path].reload()


def _from_excerpt(excerpt: Any) -> SessionStore:
    return SessionStore(Session.from_excerpt(*excerpt), read_only=True)
