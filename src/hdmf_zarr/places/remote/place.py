"""Stores in S3, Google Cloud Storage and Azure, and on web servers."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from hdmf_zarr.errors import ReadOnlyError, StorageError, StoreChangedError
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.file import REMOTE_CONCURRENCY
from hdmf_zarr.places.place import Place, PlaceAddress, Traits, gathered, warn_of_unsafe_swaps
from hdmf_zarr.places.remote import relay
from hdmf_zarr.places.remote.file import RemoteFile
from hdmf_zarr.places.remote.objects import CONDITION_FAILED, MISSING, NO_RANGE, RANGE_IGNORED, ObjectInfo
from hdmf_zarr.places.remote.retries import RequestError, most_connections
from hdmf_zarr.places.remote.service import Service, unless
from hdmf_zarr.places.remote.transport import ERROR_WORDS, PART_BYTES, SourceFailure
from hdmf_zarr.places.urls import location_parts
from hdmf_zarr.runtime.lru import Lru
from hdmf_zarr.runtime.threads import parallel_map, run_parallel

_PAGE_KEYS = 1000
# S3's limits.
_MAX_PARTS = 10_000
_MAX_REQUEST_BYTES = 5 * 10**9
_NOT_IMPLEMENTED = 501
#: By service, and by whether the condition is that a key is absent. Some services pass over what they do not know.
_honours_conditions: dict[tuple[str, bool], bool] = {}


class RemotePlace(Place):
    def __init__(self, service: Service) -> None:
        self._service, self.location = service, service.url
        self.traits = Traits(
            is_remote=True, can_list=not service.is_web, has_stamps=True, concurrency=REMOTE_CONCURRENCY
        )
        self._honours_ranges = True
        #: What each key that was read in part last looked like, and how often that has changed.
        self._seen: dict[str, tuple[Hashable, int]] = {}
        self._times: Lru[float] = Lru(4096)
        self._entries_seen: Lru[ObjectInfo] = Lru(1 << 14)

    def address(self) -> PlaceAddress:
        return "remote", location_parts(self.location), vars(self._service.connection)

    def read_many(self, keys: Sequence[str]) -> Any:
        return parallel_map(self.read, keys, most_connections())

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        with unless(MISSING):
            if not start and size is None:
                data, entry = self._service.get(key, None)
            else:
                data, entry = self._read_part(key, start, size)
                stamp, changes = self._seen.get(key, (entry.stamp, 0))
                self._seen[key] = entry.stamp, changes + (stamp != entry.stamp)
            self._entries_seen.put(key, entry)
            self._times.put(key, max(entry.modified, self._times.get(key) or 0))
            return data
        self._times.drop(key)
        return None

    def was_file(self) -> bool:
        return bool(self._service.cached and self._service.cached.last_seen(""))

    def last_modified(self, key: str) -> float | None:
        return self._times.get(key)

    def _read_part(self, key: str, start: int, size: int | None) -> tuple[Buffer, ObjectInfo]:
        service = self._service
        if start < 0 and service.connection.service == "azure" and not service.version:  # it has no ranges from the end
            start = max(0, service.head(key).size + start)
        stop = None if size is None else start + max(1, size)  # a range cannot be empty
        span: Any = {"suffix": -start} if start < 0 else {"offset": start} if stop is None else (start, stop)
        is_ignored = False
        if self._honours_ranges:
            try:
                data, entry = service.get(key, span)
                return (data or b"")[:size], entry
            except RequestError as error:
                if error.status not in NO_RANGE:
                    raise
                is_ignored = error.status == RANGE_IGNORED
        data, entry = service.get(key, None)
        part = (data or b"")[start:][:size]
        # A server may rightly send all of an object that the range covers.
        if is_ignored and len(part) < entry.size:
            self._honours_ranges = False
        return part, entry

    def version(self, key: str) -> Hashable:
        """Costs no request: it moves when a reply shows another ETag than the one before."""
        return self._seen.get(key, (None, 0))[1] or None

    def _entries(self, prefix: str) -> Iterator[ObjectInfo]:
        """Every object under a prefix. Who stops at the first pays for one request."""
        first = self._listed(prefix, "first_entries", _PAGE_KEYS)
        yield from self._relative(first, prefix)
        if len(first) >= _PAGE_KEYS:
            known = {entry.key for entry in first}
            yield from self._relative(
                [item for item in self._listed(prefix, "entries") if item.key not in known], prefix
            )

    def children(self, prefix: str) -> tuple[set[str], dict[str, int]]:
        folders, entries = self._listed(prefix, "children")
        names = {folder.rpartition("/")[2] for folder in folders}
        return names, {entry.key[len(prefix) :]: entry.size for entry in self._relative(entries, prefix)}

    def stamps(self) -> Iterable[tuple[str, Hashable]]:
        for entry in self._entries("") if self.traits.can_list else ():
            self._entries_seen.put(entry.key, entry)
            yield entry.key, entry.stamp

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        return ((entry.key, entry.size) for entry in self._entries(prefix))

    def _listed(self, prefix: str, name: str, *arguments: Any) -> Any:
        if self._service.version:
            return ([], []) if name == "children" else []
        if not self.traits.can_list:
            raise StorageError(f"{self.location} is on a web server, which is neither listed nor written to")
        return self._service.call("list", prefix, name, self._service.full(prefix), *arguments)

    def _relative(self, entries: Iterable[ObjectInfo], prefix: str) -> Iterator[ObjectInfo]:
        """Leaves out the empty object by which some tools mark the folder itself."""
        root, marker = self._service.root, self._service.full(prefix)
        return (entry._replace(key=entry.key[len(root) :].lstrip("/")) for entry in entries if entry.key != marker)

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        self.write_large(key, parts, 0)

    def write_large(self, key: str, parts: Iterable[Buffer], max_bytes: int) -> None:
        service = self._writer()
        part_bytes = max(PART_BYTES, -(-max_bytes // _MAX_PARTS))
        pieces: Iterator[bytes] = map(bytes, gathered(parts, part_bytes))
        avoids_parts = ERROR_WORDS.search(f"{self.location}/{key}") and max_bytes <= _MAX_REQUEST_BYTES
        first = tuple(itertools.islice(pieces, None if avoids_parts else 2))
        if avoids_parts or len(first) < 2:
            service.call("write", key, "put", service.full(key), b"".join(first))
            return
        pieces = itertools.chain(first, pieces)
        del first
        sent = tuple(pieces) if relay.is_needed() else pieces
        try:
            service.call("write", key, "put_parts", service.full(key), sent, part_bytes, can_repeat=False)
        except SourceFailure as failure:
            raise failure.args[0] from failure.args[0].__cause__

    def swap(self, key: str, data: bytes, expected: bytes | None) -> bool:
        service, found, entry = self._writer(), None, None
        with unless(MISSING):
            found, entry = service.get(key, None)
        if found != expected:
            return found == data
        put = partial(service.call, "write", key, "put_if", service.full(key), data, entry)
        kind = service.name, entry is None
        try:
            if _honours_conditions.get(kind, True):
                put()
                if kind not in _honours_conditions:
                    _honours_conditions[kind] = not _succeeds(put)  # the condition is false by now
            else:
                self.write(key, [data])
        except RequestError as error:
            if error.status == _NOT_IMPLEMENTED:
                _honours_conditions[kind] = False
                return self.swap(key, data, expected)
            # The reply to a put that took effect may be lost, and its repeat is then refused.
            if self.read(key) == data:
                return True
            if error.status not in (CONDITION_FAILED, MISSING):
                raise
            return False
        if not _honours_conditions[kind]:
            warn_of_unsafe_swaps(service.name)
        return True

    def last_seen(self, key: str) -> ObjectInfo | None:
        return self._entries_seen.get(key)

    def write_if(self, key: str, data: bytes, seen: ObjectInfo | None) -> bool:
        service = self._writer()
        if not _honours_conditions.get((service.name, seen is None), True):
            self.write(key, [data])
            return True
        return _succeeds(partial(service.call, "write", key, "put_if", service.full(key), data, seen))

    def promote(self, source: str, target: str) -> None:
        # Another writer that finishes the same commit may delete the source at any moment.
        with unless(MISSING), suppress(StoreChangedError):
            service = self._writer()
            original = service.head(source)
            if original.size <= _MAX_REQUEST_BYTES:
                service.call("write", target, "copy", service.full(source), service.full(target))
                # S3 may report a failed copy in the body of a 200, and obstore knows only two such reports.
                if _is_copy(self._entry(target), original):
                    return
            file = RemoteFile(Service(service.url.with_path(service.full(source)), service.connection), original)
            starts = range(0, file.size, PART_BYTES)
            self.write_large(target, (file.read(at, min(PART_BYTES, file.size - at)) for at in starts), file.size)

    def _entry(self, key: str) -> ObjectInfo | None:
        with unless(MISSING):
            return self._service.head(key)
        return None

    def delete(self, key: str) -> None:
        service = self._writer()
        with unless(MISSING):
            service.call("delete", key, "delete", [service.full(key)])

    def delete_many(self, keys: Sequence[str]) -> None:
        service = self._writer()
        with unless(MISSING):
            if keys:
                service.call("delete", keys[0], "delete", [service.full(key) for key in keys])
            return
        run_parallel(self.delete, keys, self.traits.jobs)

    def check_writable(self) -> None:
        if self._service.is_web:
            raise ReadOnlyError(f"cannot write to {self.location}: a web server is only read")
        if self._service.version:
            raise ReadOnlyError(f"cannot write to {self.location}: it names a version, which never changes")

    def close(self) -> None:
        self._service.forget()

    def _writer(self) -> Service:
        self.check_writable()
        if self._service.cached:
            self._service.cached.note_write()
        return self._service


def _succeeds(request: Callable[[], object]) -> bool:
    with suppress(RequestError):
        request()
        return True
    return False


def _is_copy(found: ObjectInfo | None, original: ObjectInfo) -> bool:
    """A copy has another ETag if the original came in parts, or if a managed key encrypts it."""
    if found is None or found.size != original.size:
        return False
    return found.stamp == original.stamp or found.modified > original.modified
