"""An array of a file in another format, read as an array of a store is."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hdmf_zarr.chunks.cache import CACHE
from hdmf_zarr.chunks.file_sources import BATCH_BYTES, BATCH_CHUNKS, ManifestSource
from hdmf_zarr.chunks.selection import Piece, Selection
from hdmf_zarr.codecs.compression import Buffer
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.copying import chunk_copier, copy_chunks
from hdmf_zarr.model import grid
from hdmf_zarr.model.elements import blank
from hdmf_zarr.model.grid import SMALL_CHUNK_BYTES, Region, Shape
from hdmf_zarr.model.nodes import ArrayNode, EncodedChunks
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.runtime.threads import MAX_DEFAULT_JOBS, run_parallel

# A read of more chunks than this is a pass over a region, which gains nothing from the cache.
_FEW_CHUNKS = 16


class NodeArray(StoredArray):
    """Takes its values straight from the node's source."""

    def __init__(self, session: Session, path: str, node: ArrayNode) -> None:
        super().__init__(session, path)
        assert node.source is not None
        self.node, self._source = node, node.source

    def __reduce__(self) -> Any:
        return _array_of, (self.session, self.path)

    def read(self, region: Region) -> np.ndarray:
        return self._source.read(region)

    def select(self, selection: Selection, *, keep: bool = True) -> np.ndarray:
        metadata = self.metadata
        size = grid.nbytes(selection.shape, metadata.dtype)
        chunk_bytes = grid.nbytes(metadata.chunks, metadata.dtype)
        region = _as_region(selection)
        is_pass = (
            region is not None
            and math.prod(grid.region_shape(grid.covering(region, metadata.chunks))) > _FEW_CHUNKS
            and (chunk_bytes < SMALL_CHUNK_BYTES or size >= BATCH_BYTES)
        )
        values = self._buffer_for(selection)
        if region is None or not is_pass:
            pieces = selection.pieces(metadata.chunks)
            while batch := list(itertools.islice(pieces, max(1, min(BATCH_CHUNKS, BATCH_BYTES // chunk_bytes)))):
                self._place(batch, values, keep=keep and size <= CACHE.limit // 4)
        elif isinstance(self._source, ManifestSource):
            values = self._source.read(region, jobs=None)
        else:
            self._read_blocks(region, values)
        return values.reshape(selection.shape)

    def _place(self, pieces: list[Piece], values: np.ndarray, *, keep: bool) -> None:
        absent = []
        for piece in pieces:
            if (chunk := self.cached(piece[0])) is None:
                absent.append(piece)
            else:
                values[piece[2]] = chunk[piece[1]]

        def take(row: int, chunk: np.ndarray) -> None:
            values[absent[row][2]] = chunk[absent[row][1]]

        self._visit([piece[0] for piece in absent], take, keep=keep)

    def _read_blocks(self, region: Region, values: np.ndarray) -> None:
        shape, metadata = self.node.shape, self.metadata
        block = grid.scan_shape(grid.region_shape(region), metadata.dtype, metadata.chunks)

        def read(position: Shape) -> None:
            part = grid.overlap(grid.block_region(position, block, shape), region)
            values[grid.relative(part, region)] = self.read(part)

        run_parallel(read, list(grid.positions(grid.covering(region, block))), self._jobs())

    def _jobs(self) -> int | None:
        if is_url(self._source.location or ""):
            return MAX_DEFAULT_JOBS
        metadata = self.metadata
        is_light = metadata.dtype.hasobject or grid.nbytes(metadata.chunks, metadata.dtype) < SMALL_CHUNK_BYTES
        return 1 if is_light else None

    def _visit(self, chunks: list[Shape], take: Callable[[int, np.ndarray], None], *, keep: bool) -> None:
        """Hand each whole chunk to ``take``, with its position in the list, perhaps from several threads."""
        source, shape = self._source, self.metadata.chunks
        if not chunks:
            return
        waiting = set(range(len(chunks)))

        def found(row: int, values: np.ndarray) -> None:
            waiting.discard(row)
            if keep:
                # An uncompressed chunk is a view, which would keep its neighbours in memory too.
                CACHE.put((self._token, chunks[row]), values.copy() if len(chunks) > 1 else values)
            take(row, values)

        if isinstance(source, ManifestSource) and source.chunks == shape:
            source.visit(np.array(chunks, np.int64), found, jobs=None)
            for row in waiting:
                take(row, np.broadcast_to(np.array(source.fill, source.dtype), shape))
        else:
            run_parallel(lambda row: found(row, self.whole_chunk(chunks[row])), range(len(chunks)), self._jobs())

    def whole_chunk(self, chunk: Shape) -> np.ndarray:
        chunks = self.metadata.chunks
        values = self.read(grid.block_region(chunk, chunks, self.node.shape))
        if values.shape == chunks:
            return values
        padded = blank(chunks, self.metadata.dtype)
        padded[grid.whole(values.shape)] = values
        return padded

    def _load(self, chunks: list[Shape], *, keep: bool) -> list[np.ndarray | None]:
        loaded: list[Any] = [None] * len(chunks)
        self._visit(chunks, loaded.__setitem__, keep=keep)
        return loaded

    def encoded_chunks(self, chunks: list[Shape]) -> list[Buffer]:
        """Chunks as the array's document describes them, unopened where the source has them so."""
        metadata, source = self.metadata, self._source
        coords = np.array(chunks, np.int64).reshape(len(chunks), len(metadata.shape))
        found = copy_chunks(source, self.path, metadata.shape, coords, chunk_copier(source, metadata))
        rows = [row for row, data in enumerate(found) if data is None]
        for row, values in zip(rows, self._load([chunks[row] for row in rows], keep=False), strict=True):
            found[row] = metadata.encode_chunk(values)  # type: ignore[arg-type]
        return found

    def encoded(self) -> EncodedChunks | None:
        return None

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        return None


def _as_region(selection: Selection) -> Region | None:
    if selection.is_pointwise or not all(
        isinstance(axis, range) and axis.step == 1 and axis for axis in selection.axes
    ):
        return None
    return tuple(slice(axis[0], axis[-1] + 1) for axis in selection.axes)


def _array_of(session: Session, path: str) -> Any:
    return session.arrays[path]
