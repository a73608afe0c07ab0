"""Finding one's way in a file of any format, through its links."""

import weakref
from typing import Any

from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.formats.links import BrokenLinkError, LinkResolver
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.opening import PlaceLike


class OpenFile:
    """A snapshot in which a link is as good as its target. It is closed when it is dropped, if not before."""

    def __init__(self, place: PlaceLike, access: Access) -> None:
        self.snapshot = open_snapshot(place, access)
        self._resolver = LinkResolver(self.snapshot)
        self.close = weakref.finalize(self, self.snapshot.close)
        self.close.atexit = False
        self.location = self.snapshot.location

    @property
    def object_id(self) -> Any:
        return self.snapshot.attributes(paths.ROOT).get("object_id")

    def members(self, path: str) -> list[str]:
        """The names in a group, links included. There are none in what is no group."""
        try:
            snapshot, group = self._resolver.follow(Reference(path), self.snapshot)
        except BrokenLinkError:
            return []
        if not snapshot.is_group(group):
            return []
        return sorted({*(paths.split(member)[1] for member in snapshot.members(group)), *snapshot.links(group)})

    def array(self, group: str, name: str) -> ChunkedSource | None:
        if name not in self.members(group):
            return None
        snapshot, path = self.follow(paths.join(group, name))
        return None if snapshot.is_group(path) else snapshot.array(path)

    def attributes(self, group: str, name: str | None = None) -> dict[str, Any]:
        snapshot, path = self.follow(group if name is None else paths.join(group, name))
        return snapshot.attributes(path)

    def follow(self, path: str) -> tuple[Snapshot, str]:
        return self.target(Reference(path), self.snapshot)

    def target(self, reference: Reference, holder: Snapshot) -> tuple[Snapshot, str]:
        try:
            return self._resolver.follow(reference, holder)
        except BrokenLinkError as error:
            raise InvalidStoreError(f"the link {reference.path} in {self.location} is broken: {error}") from error
