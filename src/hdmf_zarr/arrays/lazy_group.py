"""A group of a snapshot, as a ``zarr.Group``."""

import json
from typing import Any

import zarr
from zarr.storage import StorePath

from hdmf_zarr.arrays.attributes import NodeAttributes
from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.arrays.store import SnapshotStore
from hdmf_zarr.arrays.zarr_view import portable, zarr_view
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.documents import encode_root
from hdmf_zarr.model import paths
from hdmf_zarr.pickles import restore
from hdmf_zarr.workarounds.zarr import GroupMetadata, GroupOnDemand


class HDMFZarrGroup(GroupOnDemand):
    """Always shows its snapshot as it is now, and gives out lazy arrays."""

    snapshot: Snapshot
    node_path: str
    _tuples: set[str]

    def __init__(self, snapshot: Snapshot, path: str = paths.ROOT) -> None:
        object.__setattr__(self, "snapshot", snapshot)
        object.__setattr__(self, "node_path", path)
        object.__setattr__(self, "_tuples", set())

    def _make_async(self) -> Any:
        path, store = self.node_path, SnapshotStore(self.snapshot)
        metadata = GroupMetadata(attributes=dict(store.view.attributes(path)) if path in self.snapshot.paths else {})
        return zarr.AsyncGroup(metadata, StorePath(store, path))

    @property
    def metadata(self) -> GroupMetadata:
        """As zarr's. For the root, it shows the consolidated metadata that the store has."""
        view = zarr_view(self.snapshot)
        if self.node_path != paths.ROOT or not view.is_consolidated:
            return super().metadata
        shown = {path: portable(view.document(path)) for path in list(self.snapshot.paths)}
        return GroupMetadata.from_dict(json.loads(encode_root(shown, consolidate=True)))

    @property
    def attrs(self) -> NodeAttributes:
        return NodeAttributes(self.snapshot, self.node_path, self._tuples)

    def _locate(self, path: str) -> str:
        return paths.normalize(f"{self.node_path}/{path}")

    def __getitem__(self, path: str) -> Any:
        if path not in self:
            raise KeyError(path)
        return open_node(self.snapshot, self._locate(path))

    def __contains__(self, path: str) -> bool:
        return self._locate(path) in self.snapshot.paths

    def members(self, max_depth: int | None = 0, **_: Any) -> tuple[tuple[str, Any], ...]:
        """zarr's own would parse every array, and fail on one that it does not know."""
        if max_depth is not None and max_depth < 0:
            raise ValueError(f"max_depth must be None or >= 0. Got '{max_depth}' instead")
        prefix = self.node_path.rstrip("/") + "/"
        names = (path[len(prefix) :] for path in sorted(self.snapshot.paths) if path.startswith(prefix))
        return tuple((x, self[x]) for x in names if x and (max_depth is None or x.count("/") <= max_depth))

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
        return isinstance(other, HDMFZarrGroup) and (other.snapshot.location, other.node_path) == (
            self.snapshot.location,
            self.node_path,
        )

    def __reduce__(self) -> Any:
        return restore, ("group", self.snapshot, self.node_path)

    def __hash__(self) -> int:
        return hash((self.snapshot.location, self.node_path))


def open_node(snapshot: Snapshot, path: str) -> HDMFZarrGroup | HDMFZarrArray:
    return HDMFZarrGroup(snapshot, path) if snapshot.is_group(path) else HDMFZarrArray.at(snapshot, path)
