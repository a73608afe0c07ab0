"""A single file in a bucket or on a web server, read by ranges."""

from typing import Any

from hdmf_zarr.errors import StorageError, StoreChangedError
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.file import REMOTE_CONCURRENCY, REMOTE_GAP_BYTES, File
from hdmf_zarr.places.remote.objects import MISSING, NO_RANGE, PAST_THE_END, ObjectInfo
from hdmf_zarr.places.remote.retries import RequestError
from hdmf_zarr.places.remote.service import Service, unless
from hdmf_zarr.places.remote.transport import PART_BYTES
from hdmf_zarr.runtime.threads import parallel_map

#: How much of a file comes with the request that opens it.
HEAD_BYTES = 1 << 18
#: The largest file that is held in memory where its server ignores range requests.
MAX_WHOLE_FILE_BYTES = 1 << 28
_BIG_READ_BYTES = 1 << 24


class RemoteFile(File):
    """Every reply is held against the version that was opened."""

    gap = REMOTE_GAP_BYTES
    concurrency = REMOTE_CONCURRENCY

    def __init__(self, service: Service, entry: ObjectInfo, head: bytes = b"") -> None:
        self._service, self._entry, self._head = service, entry, head
        self.location, self.size, self.etag, self.stamp = service.url, entry.size, entry.etag, entry.stamp
        self.modified = entry.modified or None
        self.cached = service.cached.version("", entry) if service.cached else None

    @classmethod
    def open(cls, service: Service, head_bytes: int) -> "RemoteFile | None":
        if not service.is_web and not service.root:
            return None
        with unless(MISSING):
            with unless(*NO_RANGE):
                head, entry = service.get("", (0, head_bytes))
                return cls(service, entry, head or b"")
            return cls(service, *_whole_file(service))
        return None

    def __reduce__(self) -> Any:
        return RemoteFile, (self._service, self._entry)

    def read(self, offset: int, size: int) -> Buffer:
        if offset + size > self.size:
            raise self._truncated(offset + size)
        if offset + size <= len(self._head) or not size:
            return self._head[offset : offset + size]
        if size <= _BIG_READ_BYTES:
            return self._request(offset, size)
        starts, stop = range(offset, offset + size, PART_BYTES), offset + size
        return b"".join(
            parallel_map(lambda at: self._request(at, min(PART_BYTES, stop - at)), starts, self.concurrency)
        )

    def _request(self, offset: int, size: int) -> Buffer:
        try:
            data, entry = self._service.get("", (offset, offset + size))
        except RequestError as error:
            if error.status == MISSING or (error.status == PAST_THE_END and self.size > MAX_WHOLE_FILE_BYTES):
                raise self._changed() from None
            if error.status not in NO_RANGE:
                raise
            entry, whole = _whole_file(self._service)
            self._head = whole if entry.stamp == self.stamp else self._head
            data = whole[offset : offset + size]
        if entry.stamp != self.stamp:
            raise self._changed()
        return data

    def _changed(self) -> StoreChangedError:
        return StoreChangedError(f"{self.location} has changed since it was opened")


def _whole_file(service: Service) -> tuple[ObjectInfo, bytes]:
    data, entry = service.get("", None, MAX_WHOLE_FILE_BYTES)
    if data is None:
        raise StorageError(
            f"cannot read {service.url}: the server ignores range requests, and the file is too large to hold in "
            "memory; download it first"
        )
    return entry, data
