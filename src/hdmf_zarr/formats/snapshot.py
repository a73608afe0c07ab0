"""What every format gives, and what it is given."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hdmf_zarr.chunks.source import ChunkedSource, as_chunked
from hdmf_zarr.errors import IncompleteConversionError, ReadOnlyError, UnsupportedDataError
from hdmf_zarr.formats.table import Format
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, LinkNode, Storage, Tree, attributes_of
from hdmf_zarr.model.occupancy import occupied_regions
from hdmf_zarr.model.paths import ROOT
from hdmf_zarr.pickles import restore
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import File
from hdmf_zarr.places.opening import open_file
from hdmf_zarr.places.place import Place, PlaceAddress
from hdmf_zarr.places.remote.file import HEAD_BYTES

#: Plain data from which ``snapshot_at`` opens a snapshot again: its place, its access, and its revision if it has one.
Address = tuple[PlaceAddress, dict[str, Any], Any]


@dataclass
class Probe:
    """A place whose format is not known yet. What one format has fetched of its file, the next need not."""

    place: Place
    access: Access
    use_consolidated: bool = True
    #: Refuse a format that does not read as Zarr, before the work of opening it.
    wants_zarr: bool = False

    @cached_property
    def file(self) -> File | None:
        # A Store object in memory is no file, whatever its name, and nor are the members of a zip file.
        may_be_file = self.place.traits.is_shared and not self.place.traits.is_archive
        return open_file(self.place.location, self.access.storage_options) if may_be_file else None

    @cached_property
    def head(self) -> bytes:
        file = self.file
        return bytes(file.read(0, min(HEAD_BYTES, file.size))) if file and file.size else b""


class Snapshot:
    """One revision of a file or a store, in no format. It never changes, so threads and forked children share it.

    Bulk data stays where it is until it is read. Paths are those of groups and arrays; a link belongs to its group.
    This class serves a tree that was read whole. A format that parses nodes on first use overrides the accessors.
    """

    #: Only an editor, which is a snapshot with unsaved changes, ever says otherwise.
    is_writable = is_dirty = is_new = False
    #: A writer has sent it to this process, so its arrays take assignments, and go on to the newest values.
    is_lent = False
    #: A writer may add rows to its file meanwhile, and leaves those that it shows where they are.
    may_grow = False
    #: A digest of all its content, where the format keeps one.
    seal: str | None = None
    #: What it amends, if it is an amendment.
    base: Any = None

    def __init__(
        self,
        format: Format,
        place: Place,
        access: Access,
        tree: Tree | None = None,
        *,
        skipped: Sequence[tuple[str, str]] = (),
        release: Iterable[Callable[[], object]] = (),
    ) -> None:
        self.format, self.place, self.location, self.access = format, place, place.location, access
        #: The path of each node that could not be read, and why.
        self.skipped = list(skipped)
        #: What ``close`` calls.
        self.release = list(release)
        self._tree = tree
        self._arrays: dict[str, ChunkedSource] = {}
        self._members: dict[str, list[str]] | None = None

    # Nodes

    @property
    def tree(self) -> Tree:
        """All nodes. They are shared, so a job that changes one replaces it in a dict of its own."""
        assert self._tree is not None
        return self._tree

    def browse(self) -> Tree:
        """All nodes as the accessors give them, without what a format does to make ``tree`` ready for a copy."""
        tree: Tree = {}
        for path in sorted(self.paths, key=paths.order):
            tree[path] = node = GroupNode() if self.is_group(path) else self.node(path)
            node.attributes = self.attributes(path)
            if self.is_group(path):
                tree |= {paths.join(path, name): link for name, link in self.links(path).items()}
        return tree

    @cached_property
    def longest_path(self) -> int:
        """In characters, links included."""
        groups = filter(self.is_group, self.paths)
        return max(map(len, [*self.paths, *(paths.join(path, name) for path in groups for name in self.links(path))]))

    @property
    def paths(self) -> Collection[str]:
        return self._paths

    @cached_property
    def _paths(self) -> dict[str, None]:
        return dict.fromkeys(path for path, node in self.tree.items() if not isinstance(node, LinkNode))

    @cached_property
    def _links(self) -> dict[str, dict[str, LinkNode]]:
        links: dict[str, dict[str, LinkNode]] = {}
        for path, node in self.tree.items():
            if isinstance(node, LinkNode):
                parent, name = paths.split(path)
                links.setdefault(parent, {})[name] = node
        return links

    def is_group(self, path: str) -> bool:
        return isinstance(self.tree[path], GroupNode)

    def members(self, group: str) -> list[str]:
        """The paths of the groups and arrays directly in a group, sorted."""
        if (members := self._members) is None:
            members = {}
            for path in sorted(set(self.paths) - {ROOT}):
                members.setdefault(paths.split(path)[0], []).append(path)
            self._members = members
        return members.get(group, [])

    def links(self, group: str) -> Mapping[str, LinkNode]:
        """By name. The source of an external target is an absolute location."""
        return self._links.get(group, {})

    def attributes(self, path: str) -> dict[str, Any]:
        """The caller's own copy. The source of an external reference is an absolute location."""
        found = attributes_of(self.tree[path]).items()
        return {name: copy.deepcopy(value) if isinstance(value, _MUTABLE) else value for name, value in found}

    def shape(self, path: str) -> Shape | None:
        """``None`` where there is no array. It asks nothing else of the array, which may be unreadable."""
        return getattr(self.tree.get(path), "shape", None)

    def labels(self, path: str) -> tuple[str, ...] | None:
        return self.node(path).labels or None

    def node(self, path: str) -> ArrayNode:
        """An array as the source of another, without its attributes."""
        node = self.tree[path]
        assert isinstance(node, ArrayNode)
        return replace(node, attributes={})

    def storage(self, path: str) -> Storage:
        source = self.node(path).source
        return source.storage() if source else Storage()

    def notes(self) -> dict[str, Any]:
        """What the conversion that made it has noted."""
        return {}

    # Values

    def array(self, path: str) -> ChunkedSource:
        """The same object on every call, so that all who read an array share its cached chunks."""
        if path not in self._arrays:
            self._arrays.setdefault(path, self._open_array(path))
        return self._arrays[path]

    def _open_array(self, path: str) -> ChunkedSource:
        return as_chunked(self.node(path), path)

    def holder_of(self, array: ChunkedSource) -> "Snapshot":
        """The snapshot that one of its arrays shows now. An editor hands on those that it removes."""
        return self

    def catch_up(self, path: str) -> ChunkedSource | None:
        """For a writer, an array with the values that other writers have assigned. A reader stays at its revision."""
        return None

    def prefetch(self, nodes: Iterable[str]) -> None:
        """Fetch at once what hdmf will look into as it reads these nodes, unless opening has done that."""

    # Checks

    def still_has(self, path: str) -> bool:
        """Whether one of its nodes is in its place now. Other software may have deleted that of a store."""
        if not self.format.is_store:
            return True
        place, names = getattr(self, "view", self.place), (paths.METADATA_NAME, ".zarray", ".zgroup")
        return any(place.read(paths.key_prefix(path) + name, 0, 1) is not None for name in names)

    def check_whole(self, under: str = ROOT) -> None:
        """Refuse to copy a part of which something could not be read."""
        if skipped := [entry for entry in self.skipped if paths.is_within(entry[0], under)]:
            entries = "; ".join(f"{path}: {reason}" for path, reason in skipped[:5])
            more = f"; and {len(skipped) - 5} more" if len(skipped) > 5 else ""
            raise IncompleteConversionError(f"cannot convert {self.location} whole: {entries}{more}")

    def metadata_faults(self) -> Iterator[tuple[str, str]]:
        """The path of each node whose metadata is wrong, and how."""
        return ((path, f"it cannot be read: {reason}") for path, reason in self.skipped)

    def object_faults(self, jobs: int | None) -> Iterator[tuple[str, str]]:
        """The same for stored objects that are missing or altered, as far as that shows without decoding them."""
        return iter(())

    def chunk_faults(self, path: str, jobs: int | None, on_read: Callable[[int], None]) -> list[str]:
        """Read all that an array has stored. A format that cannot go on past damage raises it."""
        node = self.node(path)
        assert node.source is not None
        for region in occupied_regions(node):
            node.source.read(region)
            on_read(grid.nbytes(grid.region_shape(region), node.dtype))
        return []

    def second_opinion(self) -> Tree:
        """The tree, with values read by other code than a conversion uses, where the format has such."""
        return self.tree

    # Its life

    def with_tree(self, tree: Tree) -> "Snapshot":
        """Other nodes that count as read from here."""
        return Snapshot(self.format, self.place, self.access, tree, skipped=self.skipped)

    def refreshed(self) -> "Snapshot":
        """The newest revision, to which its arrays move on. Itself, if there is no newer."""
        raise UnsupportedDataError(f"cannot refresh {self.location}: it is in the {self.format.name} format")

    def editor(self) -> Any:
        """The editor that this is, ready for a change."""
        raise ReadOnlyError(f"cannot change {self.location}: it {self._why_read_only()}")

    def _why_read_only(self) -> str:
        return f"is in the {self.format.name} format, which is only read; convert it first"

    def part(self, path: str) -> "Snapshot":
        """The least that another process needs to read one array."""
        return self

    def address(self) -> Address:
        return self.place.address(), self.access.address(), None

    def __reduce__(self) -> Any:
        return restore, ("snapshot", self.address())

    def close(self) -> None:
        """Let go of open files."""
        for release in *self.release, self.place.close:
            release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_MUTABLE = (list, dict, np.ndarray)
