"""Writing a store, with any edits made in memory, into the file of an ``HDF5IO``."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import replace

import h5py
from hdmf.backends.hdf5 import HDF5IO, H5DataIO
from hdmf.backends.hdf5.h5_utils import HDF5IODataChunkIteratorQueue
from hdmf.container import AbstractContainer

from hdmf_zarr.builders.datasets import Dataset
from hdmf_zarr.builders.iterators import unless_used_up
from hdmf_zarr.builders.specs import namespaces_to_cache, outdated_schemas
from hdmf_zarr.export.routes import Export
from hdmf_zarr.formats.hdf5.writing.layout import Choices, Keywords, expandable_arrays
from hdmf_zarr.formats.hdf5.writing.tree import TreeWriter
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, LinkNode, MemorySource, Node, Tree, subtree
from hdmf_zarr.model.references import Reference
from hdmf_zarr.model.schema import schema_group
from hdmf_zarr.plan.links import inline_links
from hdmf_zarr.workarounds import hdmf as workarounds


class Hdf5Export:
    def __init__(self, export: Export, container: AbstractContainer, destination: HDF5IO) -> None:
        assert export.file is not None
        self._file, self._location = workarounds.h5py_file(destination), destination.source
        changes, self._is_rebuilt = export.changes(container)
        self._catalog, self._lacks_schemas = export.io.manager.namespace_catalog, False
        self._source = export.file.with_tree(changes.tree)
        self._datasets = {path: dataset for path, dataset in changes.datasets.items() if path in changes.tree}
        self._schemas: Tree = {}

    def write(self, expandable: Collection[str], *, one_by_one: bool) -> None:
        """Write all but the cached schemas, which the caller may not want."""
        with ExitStack() as cleanup:
            tree, _ = inline_links(self._source, cleanup, everything=True)
            growable = expandable_arrays(tree, expandable)
            self._set_schemas_aside(tree)
            tree |= {path: link for path, dataset in self._datasets.items() if (link := _requested_link(dataset))}
            requests = {path: _requested_keywords(dataset) for path, dataset in self._datasets.items()}
            TreeWriter(tree, self._location, Choices(growable=growable, requests=requests)).write(self._file)
        self._fill_later_arrays(one_by_one=one_by_one)

    def cache_schemas(self, cache_installed: Callable[[], None]) -> None:
        """``cache_installed`` is hdmf's own way, which adds every version that is not there."""
        if self._schemas:
            TreeWriter(self._schemas, self._location, Choices()).write(self._file)
        if self._lacks_schemas:
            cache_installed()

    def _set_schemas_aside(self, tree: Tree) -> None:
        for folder in outdated_schemas(tree, self._catalog) if self._is_rebuilt else ():
            for path in subtree(tree, folder):
                del tree[path]
        self._lacks_schemas = bool(namespaces_to_cache(tree, self._catalog, is_rebuilt=self._is_rebuilt))
        if (location := schema_group(tree)) and location in tree:
            # In memory, because linked files that have added to them are closed by the time that they are written.
            found = {path: _in_memory(tree.pop(path)) for path in subtree(tree, location)}
            self._schemas = {paths.ROOT: GroupNode({SPEC_LOCATION: location}), **found}

    def _fill_later_arrays(self, *, one_by_one: bool) -> None:
        queue = HDF5IODataChunkIteratorQueue()
        for path, dataset in self._datasets.items():
            if dataset.iterator is not None:
                array = self._file[path]
                queue.append(array, unless_used_up(dataset.iterator, dataset.iterator, array))
                if one_by_one:
                    queue.exhaust_queue()
            elif dataset.node.source is None and dataset.wrapper is not None:
                dataset.wrapper.dataset = self._file[path]
        queue.exhaust_queue()


def _in_memory(node: Node) -> Node:
    return replace(node, source=MemorySource(node.values())) if isinstance(node, ArrayNode) else node


def _requested_link(dataset: Dataset) -> LinkNode | None:
    wrapper = dataset.wrapper
    if (
        isinstance(wrapper, H5DataIO)
        and wrapper.link_data
        and isinstance(wrapper.data, h5py.Dataset)
        and dataset.origin
    ):
        return LinkNode(Reference(dataset.origin[1], dataset.origin[0]))
    return None


def _requested_keywords(dataset: Dataset) -> Keywords:
    settings = dataset.wrapper.io_settings if isinstance(dataset.wrapper, H5DataIO) else {}
    keywords = {name: value for name, value in settings.items() if name not in ("shape", "dtype")}
    # hdmf extends the dataset before each chunk of an iterator, which only a chunked one allows.
    return keywords if dataset.iterator is None else {"chunks": True} | keywords
