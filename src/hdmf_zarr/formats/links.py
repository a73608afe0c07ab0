"""Following links and references, within a store and into others."""

from hdmf_zarr.edit.editor import Session
from hdmf_zarr.errors import ForbiddenLocationError, HdmfZarrError
from hdmf_zarr.formats.opening import open_for_reading
from hdmf_zarr.formats.zarr3.documents import is_group
from hdmf_zarr.formats.zarr3.snapshot import links_at
from hdmf_zarr.model import paths
from hdmf_zarr.model.nodes import MAX_LINK_HOPS
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import absolute_reference


class BrokenLinkError(ValueError):
    pass


class LinkResolver:
    """Opens each store that it is led to once."""

    def __init__(self, session: Session, access: Access) -> None:
        self.home = session
        self._sessions = {session.location: session}
        self._access = {session.location: access}

    def session_at(self, location: str | None) -> Session:
        return self._sessions.get(location or "", self.home)

    def follow(self, reference: Reference, session: Session) -> tuple[Session, str]:
        """The store and the path of the node that a reference in ``session`` leads to."""
        for _ in range(MAX_LINK_HOPS):
            reference = absolute_reference(reference, session.location)
            if reference.is_external:
                session = self._open(reference.source, session.location)
            documents, path = session.documents, reference.path
            if path in documents:
                return session, path
            link = path
            while (parent := paths.split(link)[0]) not in documents:
                link = parent
            found = links_at(session, parent).get(paths.split(link)[1]) if is_group(documents[parent]) else None
            if found is None:
                raise BrokenLinkError(f"there is nothing at {path} in {session.location}")
            reference = Reference(paths.rebase(path, link, found.target.path), found.target.source)
        raise BrokenLinkError(f"the links through {reference.path} in {session.location} form a loop")

    def _open(self, location: str, holder: str) -> Session:
        access = self._access[holder].onward(holder, location)
        if location not in self._sessions:
            try:
                session = open_for_reading(location, "r", access, accept_hdf5=True)
            except ForbiddenLocationError:
                raise
            except HdmfZarrError as error:
                raise BrokenLinkError(str(error)) from error
            self._sessions[location] = self._sessions.setdefault(session.location, session)
            self._access[location] = self._access.setdefault(session.location, access)
        return self._sessions[location]
