"""Writing a whole tree into an open, empty HDF5 file."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import h5py

from hdmf_zarr.errors import HdmfZarrError, UnsupportedDataError
from hdmf_zarr.formats.hdf5.writing.attributes import Value, needs_dense_storage, typed_attributes, write_attribute
from hdmf_zarr.formats.hdf5.writing.elements import Targets, has_fixed_text, with_room_for
from hdmf_zarr.formats.hdf5.writing.layout import Choices, Keywords, dataset_keywords
from hdmf_zarr.formats.hdf5.writing.values import fill_dataset
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, LinkNode, Tree, arrays_of
from hdmf_zarr.model.references import Reference
from hdmf_zarr.model.schema import spec_location
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.runtime.display import ByteCounter, Progress


class TreeWriter:
    """Making one settles every type and layout, and touches nothing.

    ``location`` is where the file will lie. ``exceptions`` has the choices for single arrays, by path.
    """

    def __init__(
        self, tree: Tree, location: str, choices: Choices, exceptions: Mapping[str, Choices] | None = None
    ) -> None:
        self._tree, self._location = dict(tree), location
        self._attributes: dict[str, dict[str, Value]] = {}
        self._keywords: dict[str, Keywords] = {}
        for path, node in tree.items():
            with _blaming(path):
                if not isinstance(node, LinkNode):
                    self._attributes[path] = typed_attributes(self._attributes_of(path, node), path)
                if isinstance(node, ArrayNode):
                    self._tree[path] = node = _with_room_for_text(node)
                    self._keywords[path] = dataset_keywords(path, node, (exceptions or {}).get(path, choices))

    @property
    def file_keywords(self) -> Keywords:
        """What ``h5py.File`` needs to be given for the root to take its attributes."""
        return self._header_keywords(paths.ROOT)

    def write(self, file: h5py.File, jobs: int | None = None, progress: Progress | None = None) -> None:
        """Arrays without a source are only created."""
        for path, node in self._tree.items():
            if path != paths.ROOT:
                with _blaming(path):
                    self._create(file, path, node)
        # A reference needs its target to exist, so attributes and values come second.
        targets = Targets(file, self._tree)
        for path, attributes in self._attributes.items():
            object_id = h5py.h5o.open(file.id, path.encode()) if attributes else None
            for name, value in attributes.items():
                with _blaming(f"the attribute {name!r} of {path}"):
                    write_attribute(object_id, name, value, targets)
        self._fill(file, targets, jobs, progress)

    def _attributes_of(self, path: str, node: GroupNode | ArrayNode) -> dict[str, Any]:
        schemas = spec_location(node.attributes) if path == paths.ROOT else None
        if schemas is None:
            return node.attributes
        # hdmf follows this as a reference, and cannot read a file in which it leads nowhere.
        others = {name: value for name, value in node.attributes.items() if name != SPEC_LOCATION}
        return others | {SPEC_LOCATION: Reference(schemas)} if schemas in self._tree else others

    def _header_keywords(self, path: str) -> Keywords:
        # Tracking order is h5py's way to ask for the newer kind of object header.
        return {"track_order": True} if needs_dense_storage(self._attributes[path]) else {}

    def _create(self, file: h5py.File, path: str, node: GroupNode | ArrayNode | LinkNode) -> None:
        if isinstance(node, GroupNode):
            file.create_group(path, **self._header_keywords(path))
        elif isinstance(node, ArrayNode):
            file.create_dataset(path, **self._keywords[path], **self._header_keywords(path))
        elif not node.target.is_external:
            file[path] = h5py.SoftLink(node.target.path)
        else:
            other = node.target.source
            name = other if is_url(other) else os.path.relpath(other, os.path.dirname(self._location))
            file[path] = h5py.ExternalLink(name, node.target.path)

    def _fill(self, file: h5py.File, targets: Targets, jobs: int | None, progress: Progress | None) -> None:
        arrays = [(path, node) for path, node in arrays_of(self._tree) if node.source and 0 not in node.shape]
        counter = ByteCounter(sum(grid.nbytes(node.shape, node.dtype) for _, node in arrays), progress)
        counter.add(0)
        for path, node in arrays:
            end = counter.done + grid.nbytes(node.shape, node.dtype)
            with _blaming(path):
                fill_dataset(h5py.h5d.open(file.id, path.encode()), path, node, targets, jobs, counter.add)
            if counter.done < end:  # the gaps of a sparse array
                counter.add(end - counter.done)


def _with_room_for_text(node: ArrayNode) -> ArrayNode:
    dtype = node.dtype
    for _, values in node.scan() if has_fixed_text(dtype) else ():
        dtype = with_room_for(dtype, values)
    return replace(node, dtype=dtype)


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except HdmfZarrError:
        raise
    except (ValueError, TypeError, OverflowError, RuntimeError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise UnsupportedDataError(f"cannot write {what} to HDF5: {error}") from error
