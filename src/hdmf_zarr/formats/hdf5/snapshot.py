"""An HDF5 file as a snapshot, through h5py's low-level interface for speed."""

import copy
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.errors import HdmfZarrError, HdmfZarrWarning, InvalidStoreError, SourceError, UnsupportedDataError
from hdmf_zarr.formats.hdf5.attributes import read_attributes
from hdmf_zarr.formats.hdf5.calls import HDF5_ERRORS, raw_name, reading
from hdmf_zarr.formats.hdf5.datasets import H5pySource, array_node, storage_of
from hdmf_zarr.formats.hdf5.file import Hdf5File, is_hdf5
from hdmf_zarr.formats.hdf5.lookalikes import Lookalikes
from hdmf_zarr.formats.hdf5.sought import lazy_node
from hdmf_zarr.formats.notes import from_comment
from hdmf_zarr.formats.snapshot import Probe, Snapshot
from hdmf_zarr.formats.table import HDF5
from hdmf_zarr.model import paths
from hdmf_zarr.model.grid import MIB, Region, Shape
from hdmf_zarr.model.nodes import ArrayNode, ArraySource, GroupNode, LinkNode, MemorySource, Storage, Tree
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import absolute_source, canonical, split_location
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.gc_pause import gc_paused
from hdmf_zarr.workarounds.h5py import HDF5_LOCK


def open_snapshot(probe: Probe) -> Snapshot | None:
    if probe.file is None or not is_hdf5(probe.file):
        return None
    if probe.wants_zarr:
        raise InvalidStoreError(
            f"{probe.file.location} is an HDF5 file, not a Zarr store; read it with open_nwb, or convert it or index it"
        )
    file = Hdf5File.of(probe.file)
    return Hdf5Snapshot(file, probe.place, probe.access, release=[file.close])


class Hdf5Snapshot(Snapshot):
    """A node is read when it is asked for, with the groups that lead to it.

    ``tree`` is for jobs that copy everything. It lists every chunk, and refuses what no store could hold.
    """

    def __init__(
        self,
        file: Hdf5File,
        place: Place,
        access: Access,
        *,
        max_listed_chunks: int | None = None,
        release: Iterable[Callable[[], object]] = (),
    ) -> None:
        super().__init__(HDF5, place, access, release=release)
        self.file, self._max_listed_chunks, self._directory = file, max_listed_chunks, file.directory
        self.may_grow = file.is_swmr
        self._nodes: dict[str, ArrayNode] = {}
        self._attributes: dict[str, dict[str, Any]] = {}
        self._links_by_group: dict[str, dict[str, LinkNode]] = {}

    @property
    def tree(self) -> Tree:
        if self._tree is None:
            self._tree = read_tree(self.file, max_listed_chunks=self._max_listed_chunks)
        return self._tree

    @property
    def paths(self) -> Collection[str]:
        return self._directory

    def is_group(self, path: str) -> bool:
        return self._directory[path].is_group

    def members(self, group: str) -> list[str]:
        return self._directory.members(group)

    def links(self, group: str) -> Mapping[str, LinkNode]:
        if group not in self._links_by_group:
            found = {}
            self._directory.members(group)  # which fetches their headers together
            for name, link in self._directory.links(group).items():
                with reading(path := paths.join(group, name), self.location):
                    if link.kind != h5py.h5l.TYPE_HARD:
                        found[name] = _link(self.file, self.file.open_root(), raw_name(path), link.kind, path)
                    elif path not in self._directory and self._directory.first_paths()[link.address] != path:
                        found[name] = LinkNode(Reference(self._directory.first_paths()[link.address]))
            self._links_by_group[group] = found
        return self._links_by_group[group]

    def attributes(self, path: str) -> dict[str, Any]:
        if path not in self._attributes:
            self.file.scout.nodes([self._directory[path].address])
            self._attributes[path] = read_attributes(self.file, path)
        return {
            name: copy.deepcopy(value) if isinstance(value, np.ndarray) else value
            for name, value in self._attributes[path].items()
        }

    def shape(self, path: str) -> Shape | None:
        return self.node(path).shape if path in self._directory and not self.is_group(path) else None

    def labels(self, path: str) -> None:
        return None

    def node(self, path: str) -> ArrayNode:
        if self._tree is not None:
            return super().node(path)
        if path not in self._nodes:
            self.file.scout.nodes([self._directory[path].address])
            with reading(path, self.location), HDF5_LOCK:
                self._nodes[path] = lazy_node(self.file, h5py.h5d.open(self.file.handle.id, raw_name(path)), path)
        return replace(self._nodes[path], attributes={})

    def prefetch(self, nodes: Iterable[str]) -> None:
        if not self.file.is_remote:
            return
        if paths.ROOT in (wanted := nodes if nodes is self.paths else list(nodes)):
            self.file.scout.structure(with_first_reads=True)
        else:
            self.file.scout.nodes(found.address for found in map(self._directory.find, wanted) if found)

    def storage(self, path: str) -> Storage:
        return storage_of(self.file, path)

    def notes(self) -> dict[str, Any]:
        with suppress(*HDF5_ERRORS), HDF5_LOCK:
            return from_comment(self.file.open_root().get_comment(b"."))
        return {}

    def second_opinion(self) -> Tree:
        tree = dict(self.tree)
        for path, node in self.tree.items():
            if isinstance(node, GroupNode | ArrayNode) and not self.file.is_remote:
                tree[path] = node = replace(node, attributes=read_attributes(self.file, path))
            if isinstance(node, ArrayNode) and node.source and not isinstance(node.source, H5pySource | MemorySource):
                tree[path] = replace(node, source=_SecondOpinion(H5pySource(self.file, path), node.source))
        return tree


class _SecondOpinion(ArraySource):
    """Values as HDF5 itself decodes them, so that a fault in the converter's reader cannot hide on both sides."""

    def __init__(self, library: ArraySource, own: ArraySource) -> None:
        self._library, self._own, self.location = library, own, own.location

    def read(self, region: Region) -> np.ndarray:
        with suppress(SourceError):  # HDF5 may lack a filter that has a Zarr twin
            return self._library.read(region)
        return self._own.read(region)

    def occupied(self) -> Any:
        return self._own.occupied()

    def narrowed(self, region: Region) -> ArraySource:
        return _SecondOpinion(self._library, self._own.narrowed(region))


def read_tree(file: Hdf5File, *, max_listed_chunks: int | None = None) -> Tree:
    """Every node, with bulk data left in the file. A second hard link to an object becomes a soft link."""
    with gc_paused(), ExitStack() as settings:
        return _all_nodes(file, max_listed_chunks, settings)


@contextmanager
def _small_metadata_cache(file: Hdf5File, names: int) -> Iterator[None]:
    """Each header is read once. HDF5 would keep up to 32 MiB of them, which take ten times as much in memory."""
    handle = file.handle.id
    before, small = handle.get_mdc_config(), handle.get_mdc_config()
    small.set_initial_size = True
    small.initial_size = small.min_size = small.max_size = min(MIB + 32 * names, 64 * MIB)  # a group's names must fit
    handle.set_mdc_config(small)
    try:
        yield
    finally:
        handle.set_mdc_config(before)


def _all_nodes(file: Hdf5File, max_listed_chunks: int | None, settings: ExitStack) -> Tree:
    path = paths.ROOT
    file.scout.structure(with_indexes=max_listed_chunks is None)
    try:
        root = file.open_root()
        with _small_metadata_cache(file, 0):
            entries = file.directory.all_links()
        settings.enter_context(_small_metadata_cache(file, len(entries)))
        tree: Tree = {path: GroupNode(read_attributes(file, path))}
        first_paths, lookalikes = file.directory.first_paths(), Lookalikes(file)
        for path, (kind, address) in entries.items():
            paths.check_name(*paths.split(path))
            if kind != h5py.h5l.TYPE_HARD:
                tree[path] = _link(file, root, raw_name(path[1:]), kind, path)
            elif first_paths[address] != path:
                tree[path] = LinkNode(Reference(first_paths[address]))
            elif node := _object(file, lookalikes, address, path, max_listed_chunks):
                tree[path] = node
    except HdmfZarrError:
        raise
    except HDF5_ERRORS as error:
        raise SourceError(f"cannot read {path} in {file.location}: {error}") from error
    return tree


def _object(
    file: Hdf5File, lookalikes: Lookalikes, address: int, path: str, max_listed_chunks: int | None
) -> GroupNode | ArrayNode | None:
    header = lookalikes.header(address)
    node, attributes = (lookalikes.node(header, path), lookalikes.attributes(header)) if header else (None, None)
    if node and attributes is not None:
        node.attributes = attributes
        return node
    with HDF5_LOCK:
        object_id = h5py.h5o.open(file.handle.id, raw_name(path))
        attributes = read_attributes(file, path, object_id) if attributes is None else attributes
        if isinstance(object_id, h5py.h5g.GroupID):
            node = GroupNode()
        elif isinstance(object_id, h5py.h5d.DatasetID):
            node = array_node(file, object_id, path, max_listed_chunks=max_listed_chunks)
        if node:
            node.attributes = attributes
            if header:
                lookalikes.learn(header, object_id, node)
            return node
    if attributes:
        raise UnsupportedDataError(f"cannot store {path} of {file.location}: it is a named datatype with attributes")
    warnings.warn(
        f"{path} only names a datatype, and is left out; what uses it keeps the type", HdmfZarrWarning, stacklevel=2
    )
    return None


def _link(file: Hdf5File, root: Any, name: bytes, kind: int, path: str) -> LinkNode:
    value = root.links.get_val(name)
    if kind == h5py.h5l.TYPE_SOFT:
        target = value.decode()
        return LinkNode(
            Reference(paths.normalize(target if target.startswith("/") else f"{paths.split(path)[0]}/{target}"))
        )
    filename, target = os.fsdecode(value[0]), paths.normalize(value[1].decode())
    found = absolute_source(filename, split_location(file.location)[0])
    # HDF5 has its own search rules, so let it say which file it finds. It would search the local disk for any file.
    if not file.is_remote:
        with suppress(*HDF5_ERRORS):
            found = canonical(os.fsdecode(h5py.h5f.get_name(h5py.h5o.open(root, name))))
    return LinkNode(Reference(target) if found == file.location else Reference(target, found))
