"""A chunked dataset whose chunks are not listed before that pays."""

import math
import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.chunks.file_sources import ChunkManifest, pace
from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.chunks.source import WHOLE_CHUNK_BYTES, ChunkedSource, Gridded
from hdmf_zarr.errors import ForbiddenLocationError, HdmfZarrError, SourceError, UnsupportedDataError
from hdmf_zarr.formats.hdf5.calls import HDF5_ERRORS, raw_name, reading
from hdmf_zarr.formats.hdf5.chunks import counts_user_block
from hdmf_zarr.formats.hdf5.datasets import array_node
from hdmf_zarr.formats.hdf5.file import Hdf5File, element_and_axes
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import Region, Shape
from hdmf_zarr.model.nodes import ArrayNode, ArraySource, Buffer, EncodedChunks
from hdmf_zarr.places.block_cache import BlockReader, Span
from hdmf_zarr.workarounds.h5py import HDF5_LOCK

#: As many chunks as one node of an index holds.
_FEW_CHUNKS = 64
#: On a disk, HDF5 reads a chunk in the time that listing this many takes, and one more for each of so many bytes.
_LISTED_PER_READ, _BYTES_PER_LISTED = 32, 1024
#: Far away, looking a chunk up costs as much as listing this many, requests included.
_LISTED_PER_LOOK_UP = 2
_NO_CHUNKS = ChunkManifest.joined([])


def lazy_node(file: Hdf5File, dataset_id: Any, path: str) -> ArrayNode:
    """A node without attributes, for which no chunk has been listed. What cannot be read fails when it is read."""
    try:
        try:
            node, has_filters = array_node(file, dataset_id, path, max_listed_chunks=0), True
        except SourceError:  # HDF5 may lack a filter that has a Zarr twin, or that no chunk went through
            node, has_filters = array_node(file, dataset_id, path, some_chunks=_NO_CHUNKS), False
    except (SourceError, UnsupportedDataError, ForbiddenLocationError) as error:
        dtype, axes = element_and_axes(dataset_id.dtype)
        return ArrayNode((dataset_id.shape or (0,) * (dataset_id.shape is None)) + axes, dtype, _Unreadable(error))
    if node.layout.chunks and not node.dtype.hasobject and 0 not in node.shape:
        library = Gridded(node, path, node.layout.chunks) if has_filters else None
        node.source = SoughtChunks(file, path, node, library, dataset_id.get_create_plist().get_nfilters() > 0)
    return node


class _Unreadable(ArraySource):
    def __init__(self, error: Exception) -> None:
        self._kind, self._message = type(error), str(error)

    def read(self, region: Region) -> np.ndarray:
        raise self._kind(self._message)


class SoughtChunks(ChunkedSource, EncodedChunks):
    """Each read seeks its own chunks, until the reads together have cost as much as a list of them all."""

    def __init__(self, file: Hdf5File, path: str, node: ArrayNode, library: Gridded | None, is_filtered: bool) -> None:
        """``library`` is the dataset as HDF5 itself reads it, if it can."""
        super().__init__()
        self._file, self._library = file, library
        self.location, self.path, self.shape, self.dtype = file.location, path, node.shape, node.dtype
        self.chunks = node.layout.chunks or ()
        self.reads_parts = not is_filtered and self.chunk_bytes > WHOLE_CHUNK_BYTES
        if file.raw is not None:
            pace(self, file.raw)
        self.fill = np.array(0 if node.layout.fill is None else node.layout.fill, node.dtype)
        #: How many more chunks may be sought.
        self._allowance = self._worth_seeking()

    def _worth_seeking(self) -> int:
        if (count := math.prod(grid.grid_shape(self.shape, self.chunks))) <= _FEW_CHUNKS:
            return 0
        if self._file.is_remote:
            return count // _LISTED_PER_LOOK_UP
        return count // (_LISTED_PER_READ + self.chunk_bytes // _BYTES_PER_LISTED)

    @cached_property
    def _listed(self) -> ChunkedSource:
        self._allowance = -1
        self._file.scout.index(self._file.directory[self.path].address)
        return self._source_with(None)

    def _source_with(self, some_chunks: ChunkManifest | None) -> ChunkedSource:
        with reading(self.path, self._file.location), HDF5_LOCK:
            node = array_node(self._file, self._open(), self.path, some_chunks=some_chunks)
        return node.source if isinstance(node.source, ChunkedSource) else Gridded(node, self.path, self.chunks)

    def _open(self) -> Any:
        return h5py.h5d.open(self._file.handle.id, raw_name(self.path))

    def _source_for(self, coords: np.ndarray) -> ChunkedSource:
        self._allowance -= len(coords)
        if self._allowance < 0:
            return self._listed
        if (reader := self._file.reader) is None:
            return self._library or self._listed
        positions = sorted(set(map(tuple, coords.tolist())))
        expected = self._file.scout.chunks(self._file.directory[self.path].address, positions)
        with reading(self.path, self._file.location), HDF5_LOCK:
            found = None if expected is None else self._confirmed(self._open(), reader, positions, expected)
        return self._listed if found is None else self._source_with(found)

    def _confirmed(
        self, dataset_id: Any, reader: BlockReader, positions: list[Shape], expected: dict[Shape, Span]
    ) -> ChunkManifest | None:
        """``None`` unless HDF5 reads each chunk from just where it is expected, and misses just those that are not.

        That is the only way to learn it from HDF5, whose ``get_chunk_info_by_coord`` goes through the whole index.
        """
        rows = []
        for position in positions:
            reader.decoy = span = expected.get(position)
            try:
                mask, data = dataset_id.read_direct_chunk(tuple(map(operator.mul, position, self.chunks)))
                if span is None or reader.decoy is not None or len(data) != span[1]:
                    return None
                rows.append((*span, mask, *position))
            except HdmfZarrError:
                raise
            except HDF5_ERRORS as error:
                if span is not None or "not allocated" not in str(error):
                    return None
            finally:
                reader.decoy = None
        table = np.array(rows, np.int64).reshape(-1, 3 + len(self.chunks))
        offsets, sizes, masks = table[:, :3].T
        if (user_block := self._file.handle.userblock_size) and not counts_user_block():
            offsets = offsets - user_block
        numbers = grid.flatten(table[:, 3:], grid.grid_shape(self.shape, self.chunks))
        return ChunkManifest(numbers, offsets, sizes, masks.astype(np.uint32))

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
        if (sample := self._source_with(_NO_CHUNKS).encoded()) is None:
            return None
        self.codecs = sample.codecs
        return self

    def fetch(self, coords: np.ndarray) -> Sequence[Buffer | None]:
        source = self._source_for(coords) if self._file.is_remote else self._listed
        return encoded.fetch(coords) if (encoded := source.encoded()) else [None] * len(coords)

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        return self._listed.occupied()

    def narrowed(self, region: Region) -> ArraySource:
        return self._listed.narrowed(region)
