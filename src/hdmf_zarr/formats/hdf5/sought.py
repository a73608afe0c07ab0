"""A chunked dataset whose chunks are not listed before that pays."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.chunks.file_sources import pace
from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.chunks.source import ChunkedSource, as_chunked
from hdmf_zarr.errors import ForbiddenLocationError, SourceError, UnsupportedDataError
from hdmf_zarr.formats.hdf5.datasets import H5pySource, array_node
from hdmf_zarr.formats.hdf5.directory import raw_name, reading
from hdmf_zarr.formats.hdf5.file import Hdf5File, element_and_axes
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import Region, Shape
from hdmf_zarr.model.nodes import ArrayNode, ArraySource, EncodedChunks
from hdmf_zarr.workarounds.h5py import HDF5_LOCK

#: As many chunks as one node of an index holds.
_FEW_CHUNKS = 64
#: On a disk, HDF5 reads a chunk in the time that listing this many takes, and one more for each of so many bytes.
_LISTED_PER_READ, _BYTES_PER_LISTED = 32, 1024


def lazy_node(file: Hdf5File, dataset_id: Any, path: str) -> ArrayNode:
    """A node without attributes, for which no chunk has been listed. What cannot be read fails when it is read."""
    try:
        node = array_node(file, dataset_id, path, max_listed_chunks=0)
    except (SourceError, UnsupportedDataError, ForbiddenLocationError):
        try:  # HDF5 may lack a filter that has a Zarr twin
            return array_node(file, dataset_id, path)
        except (SourceError, UnsupportedDataError, ForbiddenLocationError) as error:
            dtype, axes = element_and_axes(dataset_id.dtype)
            return ArrayNode((dataset_id.shape or (0,) * (dataset_id.shape is None)) + axes, dtype, _Unreadable(error))
    if node.layout.chunks and not node.dtype.hasobject and isinstance(node.source, H5pySource):
        node.source = SoughtChunks(file, path, node)
    return node


class _Unreadable(ArraySource):
    def __init__(self, error: Exception) -> None:
        self._kind, self._message = type(error), str(error)

    def read(self, region: Region) -> np.ndarray:
        raise self._kind(self._message)


class SoughtChunks(ChunkedSource):
    """Each read seeks its own chunks, until the reads together have cost as much as a list of them all."""

    def __init__(self, file: Hdf5File, path: str, node: ArrayNode) -> None:
        """``node`` is the dataset as HDF5 itself reads it."""
        super().__init__()
        self._file, self._node, self._library = file, replace(node), as_chunked(node, path)
        self.location, self.path, self.shape, self.dtype = file.location, path, node.shape, node.dtype
        self.chunks = self._library.chunks
        if file.raw is not None:
            pace(self, file.raw)
        self.fill = np.array(0 if node.layout.fill is None else node.layout.fill, node.dtype)
        count = math.prod(grid.grid_shape(self.shape, self.chunks))
        #: How many more chunks may be sought.
        self._allowance = count // (_LISTED_PER_READ + self.chunk_bytes // _BYTES_PER_LISTED) * (count > _FEW_CHUNKS)

    @cached_property
    def _listed(self) -> ChunkedSource:
        self._allowance = -1
        with reading(self.path, self._file.location), HDF5_LOCK:
            node = array_node(self._file, h5py.h5d.open(self._file.handle.id, raw_name(self.path)), self.path)
        return as_chunked(node, self.path)

    def _source_for(self, coords: np.ndarray) -> ChunkedSource:
        self._allowance -= len(coords)
        return self._listed if self._allowance < 0 else self._library

    def select(self, selection: Selection) -> np.ndarray:
        if math.prod(selection.shape) > self._allowance * math.prod(self.chunks):
            return self._listed.select(selection)
        return super().select(selection)

    def load(self, chunks: list[Shape]) -> Sequence[np.ndarray | None]:
        return self._source_for(np.array(chunks, np.int64)).load(chunks)

    def read(self, region: Region) -> np.ndarray:
        positions = grid.covering(region, self.chunks)
        if math.prod(grid.region_shape(positions)) > self._allowance:
            return self._listed.read(region)
        return self._source_for(grid.position_array(positions)).read(region)

    def encoded(self) -> EncodedChunks | None:
        return self._listed.encoded()

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        return self._listed.occupied()

    def narrowed(self, region: Region) -> ArraySource:
        return self._listed.narrowed(region)
