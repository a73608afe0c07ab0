"""Holding back the changed chunks of an array.

They wait in memory, decoded, so that a row costs no encoding and no I/O. They go to the session's transaction when
there are many, and at a commit.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from hdmf_zarr.chunks.cache import CACHE
from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.codecs.compression import MAX_CHUNK_BYTES, Buffer
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.array_metadata import MAX_ELEMENT_BYTES, ArrayMetadata
from hdmf_zarr.formats.zarr3.record import ChunkRecord
from hdmf_zarr.model import grid
from hdmf_zarr.model.attributes import DIMENSION_LABELS
from hdmf_zarr.model.elements import needs_escape, stored_dtype, widened
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.model.nodes import ArrayNode
from hdmf_zarr.plan.layout import plan_layout, with_type
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.runtime.threads import parallel_map, run_parallel

_BUFFER_BYTES = 32 * MIB
# Chunks that the latest write filled only in part are likely to be written again, and may stay longer.
_PARTIAL_BUFFER_BYTES = 256 * MIB


class BufferedArray(StoredArray):
    def __init__(self, session: Session, path: str) -> None:
        super().__init__(session, path)
        self._buffer: dict[Shape, np.ndarray] = {}
        self._document_is_behind = self._was_resized = False
        #: The transaction in which this array was last changed.
        self.changed_in: object = None

    def reload(self) -> None:
        super().reload()
        self._buffer, self._document_is_behind = {}, False

    def flush(self) -> None:
        if self._buffer or self._document_is_behind:
            with self.session.changing():
                self._spill(list(self._buffer))
                if self._document_is_behind:
                    self.session.put(self.path, self.document | self.metadata.to_document(self.document["attributes"]))
                self._document_is_behind = False

    def has_unsaved_values(self) -> bool:
        return self.session.is_dirty and self.changed_in is self.session.begin()

    def cached(self, chunk: Shape) -> np.ndarray | None:
        buffered = self._buffer.get(chunk)
        return super().cached(chunk) if buffered is None else buffered

    def item(self, row: int) -> Any:
        with self.session.lock.reading():
            return super().item(row)

    def select(self, selection: Selection, *, keep: bool = True) -> np.ndarray:
        # A write's own threads read sources with keep=False, while the write holds the lock.
        if not keep:
            return super().select(selection, keep=False)
        with self.session.lock.reading():
            return super().select(selection)

    def replace_object(self, coords: Shape, parts: Iterable[Buffer] | None) -> None:
        """Write or delete one object, whose chunks must not be in the buffer."""
        with self.session.changing() as transaction:
            if parts is None:
                transaction.view.delete(self.key(coords))
            else:
                transaction.view.write(self.key(coords), parts)
            self.note_objects(**{"removed" if parts is None else "added": [coords]})
            self._renew_cache()

    def note_objects(self, added: Iterable[Shape] = (), removed: Iterable[Shape] = ()) -> None:
        metadata = self.metadata
        if (
            metadata.record is not None
            and (record := metadata.record.changed(metadata.object_grid, added, removed)) != metadata.record
        ):
            self._update(record=record)

    def _update(self, **changes: Any) -> None:
        self._metadata, self._document_is_behind = replace(self.metadata, **changes), True
        self._was_resized |= "shape" in changes

    def _renew_cache(self) -> None:
        metadata = self.metadata
        super().reload()
        self._metadata = metadata

    def _write(self, selection: Selection, values: np.ndarray) -> None:
        metadata = self.metadata
        chunk_bytes = grid.nbytes(metadata.chunks, metadata.dtype)
        held_back = (
            min(grid.nbytes(metadata.object_shape, metadata.dtype), 2 * _BUFFER_BYTES) if metadata.sharding else 0
        )
        partial: set[Shape] = set()
        for chunk, inner, outer in selection.pieces(metadata.chunks):
            part = values[outer]
            extent = grid.region_shape(grid.block_region(chunk, metadata.chunks, metadata.shape))
            is_covered = part.shape == extent and not any(isinstance(index, np.ndarray) for index in inner)
            if chunk not in self._buffer:
                old = None if is_covered else self.cached(chunk)
                old = self._load([chunk], keep=False)[0] if old is None and not is_covered else old
                self._buffer[chunk] = (
                    np.full(metadata.chunks, metadata.fill, metadata.dtype) if old is None else old.copy()
                )
            self._buffer[chunk][inner] = part
            if part.shape != metadata.chunks and len(partial) * chunk_bytes < _PARTIAL_BUFFER_BYTES:
                partial.add(chunk)
            if (len(self._buffer) - len(partial)) * chunk_bytes > _BUFFER_BYTES + held_back:
                self._spill(
                    self._ripe([other for other in self._buffer if other not in partial], held_back // chunk_bytes)
                )

    def _ripe(self, chunks: list[Shape], room: int) -> list[Shape]:
        """The chunks to write now: all but those of unfinished shards, if there is room to wait for the rest."""
        metadata = self.metadata
        shards = [metadata.locate(chunk)[0] for chunk in chunks]
        counts = Counter(shards)
        # The first axis may still be growing, so a shard is not finished just because the array ends in it.
        extent = (metadata.object_grid[0] * metadata.object_shape[0], *metadata.shape[1:]) if metadata.shape else ()

        def size(shard: Shape) -> int:
            region = grid.block_region(shard, metadata.object_shape, extent)
            return math.prod(grid.grid_shape(grid.region_shape(region), metadata.chunks))

        unfinished = {shard for shard, count in counts.items() if count < size(shard)}
        if sum(counts[shard] for shard in unfinished) > room:
            return chunks
        return [chunk for chunk, shard in zip(chunks, shards, strict=True) if shard not in unfinished]

    def _spill(self, chunks: list[Shape]) -> None:
        if not chunks:
            return
        metadata, view = self.metadata, self.session.begin().view
        jobs = None if grid.nbytes(metadata.chunks, metadata.stored) >= grid.SMALL_WRITTEN_CHUNK_BYTES else 1
        objects: dict[Shape, dict[Shape, Buffer]] = {}
        for chunk, data in zip(
            chunks, parallel_map(lambda chunk: metadata.encode_chunk(self._buffer[chunk]), chunks, jobs), strict=True
        ):
            objects.setdefault(metadata.locate(chunk)[0], {})[chunk] = data

        def write(coords: Shape) -> None:
            is_whole = metadata.sharding is None or len(objects[coords]) == metadata.sharding.slots
            merged = objects[coords] if is_whole else self.object_chunks(coords) | objects[coords]
            view.write(self.key(coords), self._pack(metadata, merged))

        run_parallel(write, list(objects), view.concurrency or jobs)
        self.note_objects(added=objects)
        for chunk in chunks:
            del self._buffer[chunk]
            CACHE.drop((self._token, chunk))
        if metadata.sharding:
            self._renew_cache()

    @staticmethod
    def _pack(metadata: ArrayMetadata, chunks: dict[Shape, Buffer]) -> Iterable[Buffer]:
        if metadata.sharding is None:
            return chunks.values()
        return metadata.sharding.pack((metadata.locate(chunk)[1], chunks[chunk]) for chunk in sorted(chunks))


def open_array(session: Session, path: str) -> Any:
    """The one ``StoredArray`` that a session has for a path."""
    if path not in session.arrays:
        session.arrays.setdefault(path, (EditableArray if session.is_writable else StoredArray)(session, path))
    return session.arrays[path]


def ragged_mismatch(session: Session, path: str) -> str | None:
    """How the ragged column at ``path`` and its index disagree, which would cut its last row or pad the next."""
    index, shape = session.documents.get(f"{path}_index", {}), session.documents[path].get("shape")
    if not shape or "target" not in index.get("attributes", {}) or len(index.get("shape", ())) != 1:
        return None
    ends = open_array(session, f"{path}_index")
    if ends.metadata.dtype.kind not in "iu":
        return None
    end = ends.item(index["shape"][0] - 1) if index["shape"][0] else 0
    return None if end == shape[0] else f"the ragged column {path} has {shape[0]} values, but its index ends at {end}"


class EditableArray(BufferedArray):
    def why_uncommittable(self) -> str | None:
        return ragged_mismatch(self.session, self.path) if self._was_resized else None

    def write(self, selection: Selection, values: np.ndarray) -> None:
        """Store ``values``, which fit the selection's buffer. The array's type widens to theirs."""
        with self.session.lock:
            self.session.begin()
            wider = self._metadata_for(values)
            with self.session.changing() as self.changed_in:
                self._rewrite(wider)
                self._write(selection, values)

    def append(self, values: np.ndarray, axis: int) -> None:
        with self.session.lock:
            self.session.begin()
            wider, shape = self._metadata_for(values), self.metadata.shape
            grown = (*shape[:axis], shape[axis] + values.shape[axis], *shape[axis + 1 :])
            region = tuple(slice(shape[axis], grown[axis]) if i == axis else slice(0, n) for i, n in enumerate(shape))
            with self.session.changing() as self.changed_in:
                self._rewrite(wider)
                self.grow(grown)
                self._write(Selection.of_region(region), values)

    def grow(self, shape: Shape) -> None:
        """Enlarge the array, for a caller who knows that its edge chunks are clean or will fill them."""
        metadata = self.metadata
        if shape[0] > metadata.chunks[0] == max(1, metadata.shape[0]) and not metadata.chunks_are_pinned:
            self._make_room(shape)
        self._update(shape=shape)

    def resize(self, shape: Shape) -> None:
        with self.session.changing() as self.changed_in:
            self._spill(list(self._buffer))
            metadata = self.metadata
            kept = tuple(map(min, shape, metadata.shape))
            counts, objects = grid.grid_shape(kept, metadata.chunks), self.objects()

            def needs_clearing(coords: Shape) -> bool:
                ends = [(i + 1) * step for i, step in zip(coords, metadata.object_shape, strict=True)]
                return any(
                    end > n and old != new for end, n, old, new in zip(ends, kept, metadata.shape, shape, strict=True)
                )

            # Values beyond the part that is kept must not come back when the array grows over them.
            for coords in filter(needs_clearing, objects):
                chunks = {}
                for chunk, data in self.object_chunks(coords).items():
                    if grid.is_inside(chunk, counts):
                        inside = tuple(map(slice, grid.region_shape(grid.block_region(chunk, metadata.chunks, kept))))
                        chunks[chunk] = metadata.encode_chunk(self.decode(chunk, data)[inside])
                self.replace_object(coords, self._pack(metadata, chunks) if chunks else None)
            if shape and grid.has_not_shrunk(shape, metadata.shape):
                self.grow(shape)
            else:
                self._update(shape=shape)

    def recreate(self, shape: Shape, dtype: np.dtype) -> None:
        """Give an empty array another type or other axes."""
        with self.session.changing() as self.changed_in:
            self.flush()
            metadata = plan_layout(ArrayNode(shape, dtype, None, maxshape=(None, *shape[1:])), LayoutOptions())
            attributes = dict(self.document["attributes"])
            if len(shape) != len(self.metadata.shape):
                attributes.pop(DIMENSION_LABELS, None)
            self.session.put(
                self.path, replace(metadata, record=ChunkRecord(metadata.object_grid)).to_document(attributes)
            )
            self.reload()

    def widen_references(self, width: int) -> None:
        metadata = self.metadata
        needed = stored_dtype(metadata.dtype, width)
        fields = [
            (name, max(metadata.stored[name], needed[name], key=lambda field: field.itemsize))
            for name in needed.names or ()
        ]
        if (stored := np.dtype(fields)) != metadata.stored:
            self._rewrite(with_type(metadata, metadata.dtype, stored))

    def _metadata_for(self, values: np.ndarray) -> ArrayMetadata:
        metadata, stored = self.metadata, self.metadata.stored
        if values.dtype == metadata.dtype and not values.dtype.hasobject:
            return metadata
        dtype = metadata.dtype
        if values.dtype != dtype:
            dtype, fresh = values.dtype, stored_dtype(values.dtype)
            stored = (
                np.dtype([(name, stored[name] if dtype[name].hasobject else fresh[name]) for name in dtype.names])
                if dtype.names
                else fresh
            )
        try:
            if needs_escape(values) and not metadata.is_escaped:
                raise ValueError("another writer made the array, and it cannot hold text that is not UTF-8")
            stored = widened(stored, values)
            if stored.itemsize > MAX_ELEMENT_BYTES or grid.nbytes(metadata.chunks, stored) > MAX_CHUNK_BYTES // 2:
                raise ValueError("with text this long, a row would be over 64 MiB or a chunk over 2 GiB")
        except ValueError as error:
            raise UnsupportedDataError(f"cannot store these values in {self.path}: {error}") from error
        return metadata if (dtype, stored) == (metadata.dtype, metadata.stored) else with_type(metadata, dtype, stored)

    def _rewrite(self, wider: ArrayMetadata) -> None:
        """Move to a wider type on the same grid, an object at a time."""
        if wider is self.metadata:
            return
        self._spill(list(self._buffer))
        view = self.session.begin().view
        for coords in self.objects():
            chunks = {}
            for chunk, data in self.object_chunks(coords).items():
                values = self.decode(chunk, data)
                wide = values.astype(wider.dtype)
                if values.dtype.kind in "iu" and wide.dtype.kind == "f" and (wide.astype(values.dtype) != values).any():
                    raise UnsupportedDataError(
                        f"cannot store fractions in {self.path}: its integers are too large for floats"
                    )
                try:
                    chunks[chunk] = wider.encode_chunk(wide)
                except ValueError as error:
                    raise UnsupportedDataError(f"cannot widen {self.path}: {error}") from error
            if chunks:
                view.write(self.key(coords), self._pack(wider, chunks))
        self._metadata, self._document_is_behind = replace(wider, record=self.metadata.record), True
        self._renew_cache()

    def _make_room(self, shape: Shape) -> None:
        """A small array's one chunk was cut to fit it. Growing by that step would make a file per few rows."""
        metadata = self.metadata
        chunks = grid.choose_chunks((None, *shape[1:]), metadata.stored)
        if metadata.sharding or math.prod(metadata.object_grid) > 1 or chunks[0] < 2 * metadata.chunks[0]:
            return
        everything = Selection.of_region(grid.whole(metadata.shape))
        values, first = self.select(everything), (0,) * len(shape)
        self._buffer.clear()
        self.replace_object(first, None)
        self._update(chunks=chunks)
        self._write(everything, values)
