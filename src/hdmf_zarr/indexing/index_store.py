"""``IndexStore``: a chunk index as a zarr-python store."""

import asyncio
import os
from collections.abc import Iterable
from typing import Any

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.buffer import default_buffer_prototype

from hdmf_zarr.arrays.store import SnapshotStore, off_loop
from hdmf_zarr.arrays.zarr_view import MadeView
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.documents import encode_root
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.pickles import restore
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.disk_cache import CacheLike

_Request = tuple[Shape, "asyncio.Future[Any]"]


class IndexStore(SnapshotStore):
    """A read-only Zarr v3 store of the HDF5 file behind a chunk index or a LINDI file, for zarr, xarray and dask.

    :param path: The index: a path or a URL.
    :param index_source: Where the HDF5 file is, if it has moved.
    :param storage_options: Settings and credentials for URLs.
    :param allowed_locations: Folders and URL prefixes that a remote index may point to, besides its own host.
    :param cache: A folder, or a ``DiskCache``, that keeps what is fetched from URLs.
    """

    supports_writes = False
    supports_deletes = False
    view: MadeView

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        index_source: str | os.PathLike[str] | None = None,
        storage_options: dict[str, Any] | None = None,
        allowed_locations: Iterable[Any] | None = None,
        cache: CacheLike | None = None,
    ) -> None:
        access = Access.of(storage_options, allowed_locations, index_source, cache)
        snapshot = open_snapshot(path, access, wants_zarr=True)
        if not snapshot.format.is_index:
            raise InvalidStoreError(f"{snapshot.location} is a Zarr store, not a chunk index")
        self._attach(snapshot)

    @classmethod
    def of(cls, snapshot: Snapshot) -> "IndexStore":
        store = cls.__new__(cls)
        store._attach(snapshot)
        return store

    def _attach(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot, read_only=True)
        self._waiting: dict[tuple[asyncio.AbstractEventLoop, str], list[_Request]] = {}
        self._fetching: set[asyncio.Task[None]] = set()

    def __reduce__(self) -> Any:
        return restore, ("index store", self.snapshot)

    def __repr__(self) -> str:
        return f"IndexStore({self.path!r})"

    def with_read_only(self, read_only: bool = False) -> "IndexStore":
        if not read_only:
            raise ValueError(f"{self.path} is a chunk index, which is only read; convert it first")
        return self

    def close(self) -> None:
        """Let go of the HDF5 file, where arrays were read through HDF5. The store stays readable."""
        self.snapshot.close()

    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        found = await self._locate(key)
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

    async def _fetch(self, array: str) -> None:
        requests = self._waiting.pop((asyncio.get_running_loop(), array))
        try:
            chunks = await off_loop(self.view.chunks, array, [coords for coords, _ in requests])
        except Exception as error:
            for _, answer in requests:
                if not answer.done():
                    answer.set_exception(error)
        else:
            for (_, answer), data in zip(requests, chunks, strict=True):
                if not answer.done():
                    answer.set_result(data)

    async def exists(self, key: str) -> bool:
        return await self._locate(key) is not None or await super().exists(key)

    async def _locate(self, key: str) -> tuple[str, Shape] | None:
        """The array and the position of a chunk. Making a document may take reads, so that leaves zarr's loop."""
        path = paths.split("/" + key)[0]
        found = self._object(key) if self.view.has_made(path) else await off_loop(self._object, key)
        return found if found and grid.is_inside(found[1], self.view.metadata(found[0]).object_grid) else None

    def _get(self, key: str, start: int, size: int | None) -> Any:
        if key == paths.METADATA_NAME:
            return encode_root({path: self.view.document(path) for path in self.snapshot.paths}, consolidate=True)[
                start:
            ][:size]
        return super()._get(key, start, size)
