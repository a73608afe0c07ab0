"""An array that is being edited: changed chunks over the stored ones."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.codecs.compression import MAX_CHUNK_BYTES
from hdmf_zarr.commit.transaction import Transaction
from hdmf_zarr.edit.thread_lock import ThreadLock
from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.formats.zarr3.array import Store, StoredArray
from hdmf_zarr.formats.zarr3.array_metadata import MAX_ELEMENT_BYTES, ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.record import ChunkRecord
from hdmf_zarr.model import grid
from hdmf_zarr.model.attributes import DIMENSION_LABELS
from hdmf_zarr.model.elements import needs_escape, stored_dtype, widened
from hdmf_zarr.model.grid import MIB, Region, Shape
from hdmf_zarr.model.nodes import ArrayNode, ArraySource, Buffer, EncodedChunks
from hdmf_zarr.plan.executors import threads
from hdmf_zarr.plan.layout import plan_layout, with_type
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.tasks import ArrayPlan, Carried

_BUFFER_BYTES = 32 * MIB
# Chunks that the latest write filled only in part are likely to be written again, and may stay longer.
_PARTIAL_BUFFER_BYTES = 256 * MIB


class Owner(Store, Protocol):
    """What a buffer needs of its editor."""

    lock: ThreadLock
    documents: dict[str, Document]
    is_dirty: bool

    def begin(self) -> Transaction: ...

    def changing(self) -> AbstractContextManager[Transaction]: ...

    def put(self, path: str, document: Document) -> None: ...


class ArrayBuffer(StoredArray):
    """It always reads with all its changes, and its ``metadata`` is always up to date.

    Changed chunks wait in memory, decoded, so that a row costs no encoding and no I/O. They go through tasks to the
    editor's transaction when there are many, and at a ``flush``, which also gives the editor the array's document.
    """

    def __init__(self, editor: Owner, path: str) -> None:
        super().__init__(editor, path)
        self.editor = editor
        self._buffer: dict[Shape, np.ndarray] = {}
        self._document_is_behind = self.was_resized = False
        #: The transaction in which this array was last changed.
        self._changed_in: object = None

    def reload(self, store: Store) -> None:
        super().reload(store)
        self._buffer, self._document_is_behind = {}, False

    def flush(self) -> None:
        if self._buffer or self._document_is_behind:
            with self.editor.changing():
                self._spill(list(self._buffer))
                if self._document_is_behind:
                    document = self.editor.documents[self.path]
                    self.editor.put(self.path, document | self.metadata.to_document(document["attributes"]))
                self._document_is_behind = False

    def has_unsaved_values(self) -> bool:
        return self.editor.is_dirty and self._changed_in is self.editor.begin()

    # Reading. A write's own threads call ``read``, which takes no lock, since the write holds it.

    def cached(self, chunk: Shape) -> np.ndarray | None:
        buffered = self._buffer.get(chunk)
        return super().cached(chunk) if buffered is None else buffered

    def item(self, row: int) -> Any:
        with self.editor.lock.reading():
            return super().item(row)

    def select(self, selection: Selection) -> np.ndarray:
        with self.editor.lock.reading():
            return super().select(selection)

    def encoded(self) -> EncodedChunks | None:
        return None if self._is_behind_editor() else super().encoded()

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        return None if self._is_behind_editor() else super().occupied()

    def _is_behind_editor(self) -> bool:
        """Whether the stored objects may lack some of its values."""
        return self.store is self.editor and self.editor.is_dirty

    # Changing

    def write(self, selection: Selection, values: np.ndarray) -> None:
        """Store ``values``, which fit the selection's buffer. The array's type widens to theirs."""
        with self.editor.lock:
            self.editor.begin()
            wider = self._metadata_for(values)
            with self.editor.changing() as self._changed_in:
                self._rewrite(wider)
                self._write(selection, values)

    def append(self, values: np.ndarray, axis: int) -> None:
        with self.editor.lock:
            self.editor.begin()
            wider, shape = self._metadata_for(values), self.metadata.shape
            grown = (*shape[:axis], shape[axis] + values.shape[axis], *shape[axis + 1 :])
            region = tuple(slice(shape[axis], grown[axis]) if i == axis else slice(0, n) for i, n in enumerate(shape))
            with self.editor.changing() as self._changed_in:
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
        with self.editor.changing() as self._changed_in:
            self._spill(list(self._buffer))
            metadata = self.metadata
            kept = tuple(map(min, shape, metadata.shape))
            counts = grid.grid_shape(kept, metadata.chunks)

            def needs_clearing(coords: Shape) -> bool:
                ends = [(i + 1) * step for i, step in zip(coords, metadata.object_shape, strict=True)]
                return any(
                    end > n and old != new for end, n, old, new in zip(ends, kept, metadata.shape, shape, strict=True)
                )

            def cut(chunk: Shape, values: np.ndarray) -> np.ndarray | None:
                inside = grid.region_shape(grid.block_region(chunk, metadata.chunks, kept))
                return values[grid.whole(inside)] if grid.is_inside(chunk, counts) else None

            # Values beyond the part that is kept must not come back when the array grows over them.
            self._write_objects(list(filter(needs_clearing, self.objects())), metadata, Carried(self, cut))
            self.forget_chunks()
            if shape and grid.has_not_shrunk(shape, metadata.shape):
                self.grow(shape)
            else:
                self._update(shape=shape)

    def recreate(self, shape: Shape, dtype: np.dtype) -> None:
        """Give an empty array another type or other axes."""
        with self.editor.changing() as self._changed_in:
            self.flush()
            metadata = plan_layout(ArrayNode(shape, dtype, None, maxshape=(None, *shape[1:])), LayoutOptions())
            attributes = dict(self.editor.documents[self.path]["attributes"])
            if len(shape) != len(self.metadata.shape):
                attributes.pop(DIMENSION_LABELS, None)
            self.editor.put(
                self.path, replace(metadata, record=ChunkRecord(metadata.object_grid)).to_document(attributes)
            )
            self.reload(self.store)

    def widen_references(self, width: int) -> None:
        metadata = self.metadata
        needed = stored_dtype(metadata.dtype, width)
        fields = [
            (name, max(metadata.stored[name], needed[name], key=lambda field: field.itemsize))
            for name in needed.names or ()
        ]
        if (stored := np.dtype(fields)) != metadata.stored:
            self._rewrite(with_type(metadata, metadata.dtype, stored))

    def replace_object(self, coords: Shape, parts: Iterable[Buffer] | None) -> None:
        """Write or delete one encoded object."""
        with self.editor.changing() as transaction:
            self._spill(list(self._buffer))
            transaction.write(self.key(coords), parts)
            self.note_objects(**{"removed" if parts is None else "added": [coords]})
            self.forget_chunks()

    def note_objects(self, added: Iterable[Shape] = (), removed: Iterable[Shape] = ()) -> None:
        metadata = self.metadata
        if (
            metadata.record is not None
            and (record := metadata.record.changed(metadata.object_grid, added, removed)) != metadata.record
        ):
            self._update(record=record)

    def _update(self, **changes: Any) -> None:
        self.metadata, self._document_is_behind = replace(self.metadata, **changes), True
        self.was_resized |= "shape" in changes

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
        """Move to a wider type on the same grid."""
        if wider is self.metadata:
            return

        def widen(chunk: Shape, values: np.ndarray) -> np.ndarray:
            wide = values.astype(wider.dtype)
            if values.dtype.kind in "iu" and wide.dtype.kind == "f" and (wide.astype(values.dtype) != values).any():
                raise UnsupportedDataError(
                    f"cannot store fractions in {self.path}: its integers are too large for floats"
                )
            return wide

        self._spill(list(self._buffer))
        self._write_objects(self.objects(), wider, Carried(self, widen))
        self.metadata, self._document_is_behind = replace(wider, record=self.metadata.record), True
        self.forget_chunks()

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

    # The buffer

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
                old = self.load([chunk])[0] if old is None and not is_covered else old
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
        self._write_objects(list(dict.fromkeys(map(self.object_of, chunks))), self.metadata, Carried(self), chunks)
        for chunk in chunks:
            del self._buffer[chunk]
        self.forget_chunks(None if self.metadata.sharding else chunks)  # the indexes of shards are cached too

    def _write_objects(
        self, objects: list[Shape], metadata: ArrayMetadata, carried: Carried, buffered: Sequence[Shape] = ()
    ) -> None:
        """Make these objects anew, from the ``buffered`` chunks and what is carried of the others."""
        positions = np.array(buffered, np.int64).reshape(len(buffered), len(metadata.shape))
        numbers = np.sort(grid.flatten(positions, grid.grid_shape(metadata.shape, metadata.chunks)))
        plan = ArrayPlan(self.path, metadata, _Buffered(self._buffer, metadata.chunks), numbers, carried)
        transaction = self.editor.begin()
        receipts = threads()([(plan, coords) for coords in objects], transaction.stage, lambda task: None)
        transaction.add(receipts)
        gone = {key for key, size in receipts if size is None}
        self.note_objects(objects, [coords for coords in objects if gone and self.key(coords) in gone])


class _Buffered(ArraySource):
    """The chunks that wait in a buffer, read one at a time."""

    is_in_memory = True

    def __init__(self, buffer: dict[Shape, np.ndarray], chunks: Shape) -> None:
        self._buffer, self._chunks = buffer, chunks

    def read(self, region: Region) -> np.ndarray:
        chunk = tuple(axis.start for axis in grid.covering(region, self._chunks))
        return grid.view_of(self._buffer[chunk], grid.relative(region, region))
