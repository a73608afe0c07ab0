"""The store of an Icechunk session. It holds only documents and chunks, and is strict about both."""

import asyncio
import json
import os
import pickle
import re
import secrets
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import Any

from hdmf_zarr.errors import ReadOnlyError, SourceError, StorageError
from hdmf_zarr.model.attributes import RESERVED
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.paths import METADATA_NAME
from hdmf_zarr.places.file import REMOTE_CONCURRENCY
from hdmf_zarr.places.place import Place, PlaceAddress, Traits
from hdmf_zarr.places.urls import scrubbed
from hdmf_zarr.runtime.extras import require
from hdmf_zarr.runtime.forks import on_fork

#: The key, in the root's reserved attribute, of the size and time of each local file that holds virtual chunks.
LOCAL_SOURCES = "local_sources"
_CHUNK = re.compile(r"(.+/)?c((?:/[0-9]+)*)", re.DOTALL)
_SIZES_AT_ONCE = 256
_open: "weakref.WeakValueDictionary[str, SessionPlace]" = weakref.WeakValueDictionary()


class _Process:
    """Icechunk's threads do not survive a fork, and it does not start them again."""

    has_threads = is_forked = False


on_fork(lambda: setattr(_Process, "is_forked", _Process.has_threads))


def is_document(key: str) -> bool:
    return key.rpartition("/")[2] == METADATA_NAME


def chunk_of(key: str) -> tuple[str, tuple[int, ...]] | None:
    """The prefix of a chunk's array, and its position."""
    found = _CHUNK.fullmatch(key)
    return (found[1] or "", tuple(map(int, found[2].split("/")[1:]))) if found else None


def session_place(store: Any, session: Any) -> "SessionPlace":
    """A session that can be written has one location for as long as it is in use, and no other has that."""
    if session.read_only:
        return SessionPlace(store, session, f"icechunk://{session.snapshot_id}")
    known = (place.location for place in list(_open.values()) if place.is_of(session))
    name = re.sub(r"[^\w.-]", "-", session.branch or "fork")
    return SessionPlace(store, session, next(known, None) or f"icechunk://{name}-{secrets.token_hex(4)}")


def session_at(token: str, location: str, pickled: bytes) -> "SessionPlace":
    """A repository in memory does not survive pickling, so the process that has the session goes on with that."""
    return _open.get(token) or SessionPlace(None, None, location, pickled)


class SessionPlace(Place):
    """Keys that Icechunk cannot hold are absent, and a range is cut at the end of its value, as anywhere else."""

    traits = Traits(is_versioned=True, consolidates=False, separator="/", concurrency=REMOTE_CONCURRENCY)

    def __init__(self, store: Any, session: Any, location: str, pickled: bytes = b"") -> None:
        self._store, self._session, self.location, self._pickled = store, session, location, pickled
        self._token = secrets.token_hex(8)
        #: The root of a session that is only read. It is asked for after each chunk that has no checksum.
        self._fixed_root: bytes | None = None
        _open[self._token] = self

    @property
    def store(self) -> Any:
        if _Process.is_forked:
            raise StorageError(
                f"cannot use {self.location} in a forked process, where Icechunk would wait for ever; "
                "start workers with the method 'spawn' or 'forkserver'"
            )
        _Process.has_threads = True
        if self._store is None:
            require("icechunk", purpose=self.location)
            self._store = pickle.loads(self._pickled)
        return self._store

    @property
    def session(self) -> Any:
        store = self.store
        return self._session or store.session

    def is_of(self, session: Any) -> bool:
        return bool(self._session == session)

    def address(self) -> PlaceAddress:
        """Icechunk pickles no session that can be committed. A fork of one shows what that holds now."""
        if not (pickled := self._pickled):
            with self.reported("pickle", ""):
                session = self.session if self.session.read_only else self.session.fork()
            pickled = pickle.dumps(session.store.with_read_only(True))
        return "icechunk", self._token, self.location, pickled

    @contextmanager
    def reported(self, action: str, key: str) -> Iterator[None]:
        from icechunk import IcechunkError

        try:
            yield
        except IcechunkError as error:
            cause = scrubbed(str(error).strip().partition("\n")[0])
            kind = SourceError if "virtual" in cause else StorageError
            raise kind(f"cannot {action} {self.location}/{key}: {cause}") from error

    # Reading

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        if is_document(key):
            return None if (data := self._document(key)) is None else data[start:][:size]
        if (chunk := chunk_of(key)) is None:
            return None
        with self.reported("read", key):
            self._check_local_sources(*chunk)
            return _run(_read_range(self.store, key, start, size))

    def _document(self, key: str) -> bytes | None:
        if key == METADATA_NAME and self._fixed_root:
            return self._fixed_root
        is_fixed = key == METADATA_NAME and self.session.read_only
        with self.reported("read", key):
            data = _run(_get(self.store, key))
        if is_fixed:
            self._fixed_root = data
        return data

    @cached_property
    def _local_sources(self) -> dict[str, list[int]]:
        with suppress(*MALFORMED):
            return dict(json.loads(self._document(METADATA_NAME) or b"")["attributes"][RESERVED][LOCAL_SOURCES])
        return {}

    def _check_local_sources(self, prefix: str, coords: tuple[int, ...]) -> None:
        """Icechunk notices a newer file, but not an older one that was put in its place."""
        for path, stamp in self._local_sources.items():
            # Icechunk reports a file that is gone.
            if os.path.exists(path) and local_stamp(os.stat(path)) != stamp and self._is_virtual(prefix, coords):
                raise SourceError(
                    f"cannot read /{prefix[:-1]} in {self.location}: {path} has changed since it was indexed"
                )

    def _is_virtual(self, prefix: str, coords: tuple[int, ...]) -> bool:
        from icechunk import ChunkType

        is_array = self._document(prefix + METADATA_NAME) is not None
        return is_array and self.session.chunk_type(f"/{prefix[:-1]}", coords) == ChunkType.virtual

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        async def keys(node: str) -> Any:
            return [key async for key in self.store.list_prefix(node) if key.startswith(prefix)]

        async def sizes(some: Iterable[str]) -> Any:
            return await asyncio.gather(*map(self.store.getsize, some))

        # Only a node can be listed, and the prefix may be that of some chunks of one.
        node = prefix if not prefix or self._document(prefix + METADATA_NAME) else (chunk_of(prefix[:-1]) or [None])[0]
        if node is None or (node and not self._document(node + METADATA_NAME)):
            return
        with self.reported("list", prefix):
            found = iter(_run(keys(node)))
            while some := tuple(islice(found, _SIZES_AT_ONCE)):
                # Chunks that lie beyond an array since it shrank are listed, and have no size.
                yield from (item for item in zip(some, _run(sizes(some)), strict=True) if item[1])

    def folders(self, prefix: str) -> Iterable[str]:
        async def names() -> set[str]:
            return {name async for name in self.store.list_dir(prefix.rstrip("/"))}

        with self.reported("list", prefix):
            return _run(names()) - {METADATA_NAME}

    # Writing

    def check_writable(self) -> None:
        if self.store.read_only or self.session.read_only:
            raise ReadOnlyError(
                f"cannot write to {self.location}: its session is read-only, as one also is once it has been "
                "committed. Take a new one from `writable_session`"
            )

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        value = _prototype().buffer.from_bytes(b"".join(parts))
        if key == METADATA_NAME:
            vars(self).pop("_local_sources", None)
        with self.reported("write", key):
            _run(self.store.set(key, value))

    def delete(self, key: str) -> None:
        """With a node's document goes all that is below it."""
        with self.reported("delete", key):
            _run(self.store.delete(key))


def local_stamp(status: os.stat_result) -> list[int]:
    """Whole seconds, which any copy that keeps times keeps."""
    return [status.st_size, int(status.st_mtime)]


# zarr takes long to import, and every conversion loads this module.


def _run(request: Any) -> Any:
    from hdmf_zarr.workarounds.zarr import sync

    return sync(request)


def _prototype() -> Any:
    from zarr.buffer import default_buffer_prototype

    return default_buffer_prototype()


async def _get(store: Any, key: str, span: Any = None) -> bytes | None:
    found = await store.get(key, _prototype(), span)
    return None if found is None else found.to_bytes()


async def _read_range(store: Any, key: str, start: int, size: int | None) -> bytes | None:
    from zarr.abc.store import RangeByteRequest, SuffixByteRequest

    if not start and size is None:
        return await _get(store, key)
    if start < 0 or size:
        with suppress(ValueError):  # it reaches past an end
            span = SuffixByteRequest(-start) if start < 0 else RangeByteRequest(start, start + (size or 0))
            return None if (data := await _get(store, key, span)) is None else data[:size]
    if not await store.exists(key):
        return None
    wanted = range(await store.getsize(key))[start:][:size]
    return await _get(store, key, RangeByteRequest(wanted.start, wanted.stop)) if wanted else b""
