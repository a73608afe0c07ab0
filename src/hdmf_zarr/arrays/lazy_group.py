"""A group of an open store, as a ``zarr.Group``."""

import json
from typing import Any

import zarr
from zarr.core.group import GroupMetadata
from zarr.storage import StorePath

from hdmf_zarr.arrays.attributes import NodeAttributes
from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.arrays.store import SessionStore, portable
from hdmf_zarr.edit.buffer import open_array
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.formats.zarr3.documents import encode_root, is_group
from hdmf_zarr.model import paths


class HDMFZarrGroup(zarr.Group):
    """Always shows the session as it is now, and gives out lazy arrays."""

    session: Session
    node_path: str
    _tuples: set[str]

    def __init__(self, session: Session, path: str = paths.ROOT) -> None:
        object.__setattr__(self, "session", session)
        object.__setattr__(self, "node_path", path)
        object.__setattr__(self, "_tuples", set())

    @property
    def _async_group(self) -> Any:  # type: ignore[override]
        metadata = GroupMetadata(attributes=dict(self.session.documents.get(self.node_path, {}).get("attributes", {})))
        return zarr.AsyncGroup(metadata, StorePath(SessionStore(self.session), self.node_path))

    @property
    def metadata(self) -> GroupMetadata:
        """As zarr's. For the root, it shows the consolidated metadata that the store has."""
        documents = self.session.documents
        if self.node_path != paths.ROOT or not self.session.catalog.is_consolidated or self.session.is_new:
            return super().metadata
        shown = {path: portable(document) for path, document in documents.items()}
        return GroupMetadata.from_dict(json.loads(encode_root(shown, consolidate=True)))

    @property
    def attrs(self) -> NodeAttributes:
        return NodeAttributes(self.session, self.node_path, self._tuples)

    def _locate(self, path: str) -> str:
        return paths.normalize(f"{self.node_path}/{path}")

    def __getitem__(self, path: str) -> Any:
        if path not in self:
            raise KeyError(path)
        return open_node(self.session, self._locate(path))

    def __contains__(self, path: str) -> bool:
        return self._locate(path) in self.session.documents

    def members(self, *arguments: Any, **options: Any) -> tuple[tuple[str, Any], ...]:
        return tuple((name, self[name]) for name in sorted(dict(super().members(*arguments, **options))))

    def arrays(self) -> Any:
        return ((name, node) for name, node in self.members() if isinstance(node, zarr.Array))

    def groups(self) -> Any:
        return ((name, node) for name, node in self.members() if isinstance(node, zarr.Group))

    # zarr's own nodes keep a copy of their metadata, and would write it back over later changes.

    def create_group(self, name: str, **options: Any) -> Any:
        super().create_group(name, **options)
        return self[name]

    def require_group(self, name: str, **options: Any) -> Any:
        super().require_group(name, **options)
        return self[name]

    def create_array(self, name: str, **options: Any) -> Any:  # type: ignore[override]
        super().create_array(name, **options)
        return self[name]

    def require_array(self, name: str, **options: Any) -> Any:  # type: ignore[override]
        super().require_array(name, **options)
        return self[name]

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

    def __reduce__(self) -> Any:
        return _group_in, (SessionStore(self.session), self.node_path)

    def __hash__(self) -> int:
        return hash((self.session.location, self.node_path))


def _group_in(store: SessionStore, path: str) -> HDMFZarrGroup:
    return HDMFZarrGroup(store.session, path)


def open_node(session: Session, path: str) -> HDMFZarrGroup | HDMFZarrArray:
    return (
        HDMFZarrGroup(session, path) if is_group(session.documents[path]) else HDMFZarrArray(open_array(session, path))
    )
