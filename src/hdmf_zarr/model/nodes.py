"""The tree of plain nodes that every source is turned into, and that every job starts from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import DIMENSION_LABELS, references_in
from hdmf_zarr.model.dtypes import Kind, holds
from hdmf_zarr.model.grid import Region, Shape, blocks, nbytes, scan_shape, view_of, whole
from hdmf_zarr.model.references import NULL, Reference, distinct_references, map_references

#: Anything that has the buffer protocol.
Buffer = Any
#: A codec as Zarr v3 spells it: its name and its configuration.
Codec = dict[str, Any]
MAX_LINK_HOPS = 32


class EncodedChunks(ABC):
    """A source's chunks as they lie in it, for copying without opening them."""

    chunks: Shape
    codecs: list[Codec]

    @abstractmethod
    def fetch(self, coords: np.ndarray) -> Sequence[Buffer | None]:
        """The chunk at each row of ``coords``, or ``None`` for one that has to be read as values."""


class Storage(NamedTuple):
    """How an array lies in its file. ``None`` for what it has not, or what cannot be told without a listing."""

    nbytes: int | None = None
    chunks: Shape | None = None
    shards: Shape | None = None
    codecs: list[Codec] | None = None


class ArraySource(ABC):
    """Where an array's values come from. Safe to read from several threads."""

    #: The file or store that is read, which must therefore not be replaced.
    location: str | None = None
    #: Reading costs nothing, so a task takes one chunk at a time, and encodes a shard's chunks side by side.
    is_in_memory = False

    @abstractmethod
    def read(self, region: Region) -> np.ndarray:
        """The values in a region, which lies inside the array."""

    def references(self, region: Region, dtype: np.dtype) -> Iterable[str]:
        """The distinct reference elements in a region, nulls aside."""
        return distinct_references(self.read(region), dtype)

    def encoded(self) -> EncodedChunks | None:
        return None

    def storage(self) -> Storage:
        return Storage()

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        """A block shape, and the positions of the blocks that hold data. ``None`` means all."""
        return None

    def narrowed(self, region: Region) -> "ArraySource":
        """A source that serves ``region`` as this one does, and is small enough to send to a worker."""
        return self


class MemorySource(ArraySource):
    is_in_memory = True

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def read(self, region: Region) -> np.ndarray:
        return view_of(self.values, region)


class ScalarSource(ArraySource):
    """A scalar that its format stores as an array of one element, of this ``shape``."""

    def __init__(self, source: ArraySource, shape: Shape) -> None:
        self._source, self._shape, self.location = source, shape, source.location

    def read(self, region: Region) -> np.ndarray:
        return self._source.read(whole(self._shape)).reshape(())

    def storage(self) -> Storage:
        return self._source.storage()


class RetargetedSource(ArraySource):
    """A source whose references point at nodes that have moved."""

    def __init__(self, source: ArraySource, dtype: np.dtype, targets: dict[str, str]) -> None:
        self._source, self._dtype, self._targets = source, dtype, {NULL: NULL, **targets}
        self.location = source.location

    def read(self, region: Region) -> np.ndarray:
        return map_references(self._source.read(region), self._dtype, self._targets.__getitem__)

    def references(self, region: Region, dtype: np.dtype) -> Iterable[str]:
        return set(self._targets.values()) - {NULL}


@dataclass(frozen=True)
class Layout:
    """How a source or a user wants an array stored. ``None`` leaves the choice to the plan."""

    chunks: Shape | None = None
    shards: Shape | Literal["auto", "never"] | None = None
    compressors: list[Codec] | None = None
    filters: list[Codec] = field(default_factory=list)
    serializer: Codec | None = None
    fill: Any = None
    #: The chunks were asked for, not just inherited from the source.
    is_requested: bool = False
    #: No codec was asked for, so those of other packages that the source has may stay.
    inherits_codecs: bool = True
    #: The compression for this array, by name, in place of the job's.
    compression: str | None = None


@dataclass(eq=False)
class GroupNode:
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class ArrayNode:
    """An array. Without a ``source`` it is only reserved, to be filled later."""

    shape: Shape
    dtype: np.dtype
    source: ArraySource | None
    attributes: dict[str, Any] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    labels: tuple[str, ...] | None = None
    #: The shape that the array may grow to, with ``None`` for no limit.
    maxshape: tuple[int | None, ...] | None = None

    #: What ``references`` has found, by source. Copies of a node share it.
    found: dict[ArraySource, set[str]] = field(default_factory=dict, repr=False)
    #: For an array that is filled later: the values that are to come, if they can be looked at without using them up.
    preview: ArraySource | None = None

    def scan(self) -> Iterator[tuple[Region, np.ndarray]]:
        """All values, a block at a time."""
        if self.source is not None:
            for region in blocks(self.shape, scan_shape(self.shape, self.dtype, self.layout.chunks)):
                yield region, self.source.read(region)

    def label_attribute(self) -> dict[str, list[str]]:
        """The labels as they are stored, if there is one for each axis."""
        return {DIMENSION_LABELS: list(self.labels)} if self.labels and len(self.labels) == len(self.shape) else {}

    def values(self) -> np.ndarray:
        assert self.source is not None
        return self.source.read(whole(self.shape))

    def references(self) -> set[str]:
        """The distinct reference elements, nulls aside."""
        if self.source is None or not holds(self.dtype, Kind.REFERENCE):
            return set()
        if (source := self.source) not in self.found:
            regions = blocks(self.shape, scan_shape(self.shape, self.dtype, self.layout.chunks))
            self.found[source] = {element for region in regions for element in source.references(region, self.dtype)}
        return self.found[source]

    def retarget(self, translate: Callable[[Reference], Reference]) -> list[str]:
        """Translate every reference in the array, and give the distinct elements that it then holds."""
        targets = {element: translate(Reference.from_element(element)).to_element() for element in self.references()}
        if self.source is not None and any(old != new for old, new in targets.items()):
            self.source = RetargetedSource(self.source, self.dtype, targets)
        return list(targets.values())


@dataclass(eq=False)
class LinkNode:
    """A soft or external link. An external target's ``source`` is an absolute location."""

    target: Reference
    #: The target is known to be gone.
    is_dangling: bool = False


Node = GroupNode | ArrayNode | LinkNode
#: What a file holds, in no format: nodes by path, each parent before its children.
Tree = dict[str, Node]


def root_of(tree: Tree) -> GroupNode:
    root = tree[paths.ROOT]
    assert isinstance(root, GroupNode)
    return root


def attributes_of(node: Node | None) -> dict[str, Any]:
    return {} if node is None or isinstance(node, LinkNode) else node.attributes


def object_id(node: Node | None) -> str | None:
    found = attributes_of(node).get("object_id")
    return found if isinstance(found, str) else None


def arrays_of(tree: Tree) -> Iterator[tuple[str, ArrayNode]]:
    return ((path, node) for path, node in tree.items() if isinstance(node, ArrayNode))


def tree_bytes(tree: Tree) -> int:
    """The size of all its arrays, uncompressed."""
    return sum(nbytes(node.shape, node.dtype) for _, node in arrays_of(tree))


def references_of(node: GroupNode | ArrayNode) -> list[Reference]:
    """Those in a node's values and in its attributes."""
    elements = node.references() if isinstance(node, ArrayNode) else ()
    return [*map(Reference.from_element, elements), *references_in(node.attributes)]


def targets_of(node: Node) -> list[Reference]:
    """All that a node leads to, as a link or by its references."""
    return [node.target] if isinstance(node, LinkNode) else references_of(node)


def external_references(node: Node) -> list[Reference]:
    """The references in a node's values and attributes that lead to another file."""
    return [] if isinstance(node, LinkNode) else [found for found in references_of(node) if found.is_external]


def subtree(tree: Tree, root: str) -> Tree:
    return {path: node for path, node in tree.items() if paths.is_within(path, root)}


def resolve(tree: Tree, path: str) -> Reference | None:
    """Follow the links along a path, to a node or out of this tree. ``None`` where they dangle or loop."""
    for _ in range(MAX_LINK_HOPS):
        found = paths.nearest(path, tree)
        node = tree.get(found)
        if not isinstance(node, LinkNode):
            return Reference(path) if node is not None and found == path else None
        path = paths.rebase(path, found, node.target.path)
        if node.target.is_external:
            return Reference(path, node.target.source)
    return None
