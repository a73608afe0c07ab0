"""``IndexStore``: a chunk index as a zarr-python store."""

import asyncio
import os
from collections.abc import Iterable
from typing import Any

from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype

from hdmf_zarr.arrays.store import SessionStore, off_loop
from hdmf_zarr.arrays.zarr_view import TreeSession
from hdmf_zarr.chunks.source import NodeArray
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.formats.opening import open_for_reading
from hdmf_zarr.formats.snapshot import Format
from hdmf_zarr.formats.zarr3.documents import encode_root
from hdmf_zarr.model import paths
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.places.access import Access

_Request = tuple[Shape, "asyncio.Future[Any]"]


class IndexStore(SessionStore):
    """A read-only Zarr v3 store of the HDF5 file behind a chunk index or a LINDI file, for zarr, xarray and dask.

    :param path: The index: a path or a URL.
    :param index_source: Where the HDF5 file is, if it has moved.
    :param storage_options: Settings and credentials for URLs.
    :param allowed_locations: Folders and URL prefixes that a remote index may point to, besides its own host.
    """

    supports_writes = False
    supports_deletes = False
    session: TreeSession

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        index_source: str | os.PathLike[str] | None = None,
        storage_options: dict[str, Any] | None = None,
        allowed_locations: Iterable[Any] | None = None,
    ) -> None:
        session = open_for_reading(path, "r", Access.of(storage_options, allowed_locations, index_source))
        if not isinstance(session, TreeSession) or session.source.format not in (Format.INDEX, Format.LINDI):
            raise InvalidStoreError(f"{session.location} is a Zarr store, not a chunk index")
        self._attach(session)

    def _attach(self, session: TreeSession) -> None:
        super().__init__(session, read_only=True)
        self._waiting: dict[tuple[asyncio.AbstractEventLoop, NodeArray], list[_Request]] = {}
        self._fetching: set[asyncio.Task[None]] = set()

    def __reduce__(self) -> Any:
        return _of_session, (self.session,)

    def __repr__(self) -> str:
        return f"IndexStore({self.path!r})"

    def with_read_only(self, read_only: bool = False) -> "IndexStore":
        if not read_only:
            raise ValueError(f"{self.path} is a chunk index, which is only read; convert it first")
        return self

    def close(self) -> None:
        """Let go of the HDF5 file, where arrays were read through HDF5. The store stays readable."""
        self.session.close()

    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        found = self.session.chunk_at(key)
        if found is None or byte_range is not None:
            return await super().get(key, prototype, byte_range)
        # zarr asks for several chunks at once. Those that come before the task runs are fetched together.
        loop, (array, coords) = asyncio.get_running_loop(), found
        if (loop, array) not in self._waiting:
            task = loop.create_task(self._fetch(array))
            self._fetching.add(task)
            task.add_done_callback(self._fetching.discard)
        answer = loop.create_future()
        self._waiting.setdefault((loop, array), []).append((coords, answer))
        return (prototype or default_buffer_prototype()).buffer.from_bytes(bytes(await answer))

    async def _fetch(self, array: NodeArray) -> None:
        requests = self._waiting.pop((asyncio.get_running_loop(), array))
        try:
            chunks = await off_loop(array.encoded_chunks, [coords for coords, _ in requests])
        except Exception as error:
            for _, answer in requests:
                if not answer.done():
                    answer.set_exception(error)
        else:
            for (_, answer), data in zip(requests, chunks, strict=True):
                if not answer.done():
                    answer.set_result(data)

    async def exists(self, key: str) -> bool:
        return self.session.chunk_at(key) is not None or await super().exists(key)

    def _get(self, key: str, start: int, size: int | None) -> Any:
        if key == paths.METADATA_NAME:
            return encode_root(self.session.documents, consolidate=True)[start:][:size]
        return super()._get(key, start, size)


def _of_session(session: TreeSession) -> IndexStore:
    store = IndexStore.__new__(IndexStore)
    store._attach(session)
    return store
