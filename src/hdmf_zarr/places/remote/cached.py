"""A disk cache in front of a service's objects."""

from collections.abc import Callable
from typing import Any

from hdmf_zarr.model import paths
from hdmf_zarr.places.cached import CachedVersion, is_settled, name_for, unsigned
from hdmf_zarr.places.disk_cache import DiskCache
from hdmf_zarr.places.remote.objects import NO_RANGE, ObjectInfo, slice_of
from hdmf_zarr.places.remote.options import Connection
from hdmf_zarr.places.remote.retries import RequestError

Reply = tuple[bytes | None, ObjectInfo]
Fetch = Callable[[str, Any, int | None], Reply]

#: Readers look at these to learn of a commit.
_WATCHED = (paths.METADATA_NAME, ".zmetadata", ".zgroup", ".zarray", ".zattrs")


class CachedObjects:
    """No byte is served before the service has confirmed its version, which takes a request for one byte.

    That holds for an object's later reads too, until any object is seen to change or a writer is seen at work.
    """

    def __init__(self, connection: Connection, root: str) -> None:
        self._cache = DiskCache.of(connection.cache)
        where = [connection.config.get(name) for name in ("endpoint", "base_url", "account_name")]
        self._name = name_for(connection.service, unsigned(connection.root), where, root)
        self._confirmed: dict[str, ObjectInfo] = {}
        self._is_being_written = False

    def forget(self) -> None:
        self._confirmed, self._is_being_written = {}, False

    def note_write(self) -> None:
        self._is_being_written = True

    def version(self, key: str, entry: ObjectInfo) -> CachedVersion | None:
        """``None`` where nothing would tell it from the next."""
        if not (entry.etag or is_settled(entry.modified)):
            return None
        return CachedVersion(self._cache, name_for(self._name, key, *entry[1:]))

    def last_seen(self, key: str) -> tuple[CachedVersion, int] | None:
        """The version that any process last fetched, and its size. Only a hint of whether asking is worth it."""
        if (note := self._cache.get(name_for(self._name, key))) is None:
            return None
        return CachedVersion(self._cache, note[8:].hex()), int.from_bytes(note[:8])

    def get(self, fetch: Fetch, key: str, span: Any, limit: int | None) -> Reply:
        """As ``fetch`` would."""
        if f"/{paths.CONTROL_PREFIX}" in f"/{key}":
            reply = fetch(key, span, limit)
            self.note_write()
            return reply
        if found := self._from_cache(fetch, key, span, limit):
            return found
        data, entry = fetch(key, span, limit)
        self._confirm(key, entry)
        wanted = range(entry.size)[slice_of(span)]
        if data and len(data) == len(wanted) and (version := self.version(key, entry)):
            version.keep(wanted.start, data)
            if (seen := self.last_seen(key)) is None or seen[0].name != version.name:
                self._cache.put(name_for(self._name, key), entry.size.to_bytes(8) + bytes.fromhex(version.name))
        return data, entry

    def _from_cache(self, fetch: Fetch, key: str, span: Any, limit: int | None) -> Reply | None:
        is_doubtful = self._is_being_written or key.rpartition("/")[2] in _WATCHED
        entry = None if is_doubtful else self._confirmed.get(key)
        version, size = (self.version(key, entry), entry.size) if entry else self.last_seen(key) or (None, 0)
        if version is None or (limit is not None and size > limit):
            return None
        before, missing, after = version.held(range(size)[slice_of(span)])
        if not (before or after):
            return None
        data: bytes | None = b""
        if missing or entry is None:
            try:
                data, entry = fetch(key, (missing.start, missing.stop) if missing else (0, 1), None)
            except RequestError as error:
                if error.status not in NO_RANGE:
                    raise
                if missing:
                    return None
                entry = fetch(key, None, 0)[1]  # its headers alone
            self._confirm(key, entry)
            if (now := self.version(key, entry)) is None or now.name != version.name:
                return None
        if missing and data:
            version.keep(missing.start, data)
            before.append(data)
        return b"".join([*before, *after]), entry

    def _confirm(self, key: str, entry: ObjectInfo) -> None:
        if self._confirmed.get(key, entry) != entry:
            self._confirmed = {}
        self._confirmed[key] = entry
