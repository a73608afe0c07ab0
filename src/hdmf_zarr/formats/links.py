"""Following links and references, within a store and into others."""

from hdmf_zarr.errors import ForbiddenLocationError, HdmfZarrError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.nodes import MAX_LINK_HOPS
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.locations import absolute_reference


class BrokenLinkError(ValueError):
    pass


class LinkResolver:
    """Opens each file that it is led to once."""

    def __init__(self, home: Snapshot) -> None:
        self.home = home
        self._opened = {home.location: home}

    def close(self) -> None:
        """Let go of the files that it has opened. Their arrays stay readable."""
        for snapshot in self._opened.values():
            if snapshot is not self.home:
                snapshot.close()

    def move_home(self, newer: Snapshot) -> None:
        self.home = self._opened[newer.location] = newer

    def snapshot_at(self, location: str | None) -> Snapshot:
        return self._opened.get(location or "", self.home)

    def follow(self, reference: Reference, snapshot: Snapshot) -> tuple[Snapshot, str]:
        """The file and the path of the node that a reference in ``snapshot`` leads to."""
        for _ in range(MAX_LINK_HOPS):
            reference = absolute_reference(reference, snapshot.location)
            if reference.is_external:
                snapshot = self._open(reference.source, snapshot)
            known, link = snapshot.paths, reference.path
            if link in known:
                return snapshot, link
            while (parent := paths.split(link)[0]) not in known:
                link = parent
            found = snapshot.links(parent).get(paths.split(link)[1]) if snapshot.is_group(parent) else None
            if found is None:
                raise BrokenLinkError(f"there is nothing at {reference.path} in {snapshot.location}")
            reference = Reference(paths.rebase(reference.path, link, found.target.path), found.target.source)
        raise BrokenLinkError(f"the links through {reference.path} in {snapshot.location} form a loop")

    def _open(self, location: str, holder: Snapshot) -> Snapshot:
        access = holder.access.onward(holder.location, location)
        if location not in self._opened:
            try:
                snapshot = open_snapshot(location, access)
            except ForbiddenLocationError:
                raise
            except HdmfZarrError as error:
                raise BrokenLinkError(str(error)) from error
            self._opened[location] = self._opened.setdefault(snapshot.location, snapshot)
        return self._opened[location]
