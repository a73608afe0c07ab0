"""A group of an open store, as a ``zarr.Group``."""

from typing import Any

import zarr
from zarr.core.group import GroupMetadata
from zarr.storage import StorePath

from hdmf_zarr.arrays.editable import open_array
from hdmf_zarr.arrays.lazy import HDMFZarrArray
from hdmf_zarr.arrays.node_attributes import NodeAttributes
from hdmf_zarr.arrays.store_view import SessionStore
from hdmf_zarr.model import paths
from hdmf_zarr.model.documents import is_group
from hdmf_zarr.storage.session import Session


class HDMFZarrGroup(zarr.Group):
    """Always shows the session as it is now, and gives out lazy arrays."""

    session: Session
    node_path: str

    def __init__(self, session: Session, path: str = paths.ROOT) -> None:
        object.__setattr__(self, "session", session)
        object.__setattr__(self, "node_path", path)

    @property
    def _async_group(self) -> Any:  # type: ignore[override]
        metadata = GroupMetadata(attributes=dict(self.session.documents.get(self.node_path, {}).get("attributes", {})))
        return zarr.AsyncGroup(metadata, StorePath(SessionStore(self.session), self.node_path))

    @property
    def attrs(self) -> NodeAttributes:
        return NodeAttributes(self.session, self.node_path)

    def __getitem__(self, path: str) -> Any:
        if path not in self:
            raise KeyError(path)
        return open_node(self.session, paths.normalize(f"{self.node_path}/{path}"))

    def __contains__(self, path: str) -> bool:
        return paths.normalize(f"{self.node_path}/{path}") in self.session.documents

    def members(self, *arguments: Any, **options: Any) -> tuple[tuple[str, Any], ...]:
        return tuple((name, self[name]) for name, _ in super().members(*arguments, **options))

    def arrays(self) -> Any:
        return ((name, node) for name, node in self.members() if isinstance(node, zarr.Array))

    def groups(self) -> Any:
        return ((name, node) for name, node in self.members() if isinstance(node, zarr.Group))

    def update_attributes(self, new_attributes: dict[str, Any]) -> "HDMFZarrGroup":
        self.attrs.update(new_attributes)
        return self

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HDMFZarrGroup) and (other.session.location, other.node_path) == (
            self.session.location,
            self.node_path,
        )

    def __hash__(self) -> int:
        return hash((self.session.location, self.node_path))


def open_node(session: Session, path: str) -> HDMFZarrGroup | HDMFZarrArray:
    return (
        HDMFZarrGroup(session, path) if is_group(session.documents[path]) else HDMFZarrArray(open_array(session, path))
    )
