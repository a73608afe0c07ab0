"""An array that is being edited: changed chunks over the stored ones."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np

from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.codecs.equivalents import refitted
from hdmf_zarr.codecs.numbers import is_scrambled_by_zarr
from hdmf_zarr.commit.transaction import Transaction
from hdmf_zarr.edit.assigned import Assigned, digest_of
from hdmf_zarr.edit.merging import clash_in, contested_objects, merged_object
from hdmf_zarr.edit.rechunking import chunks_to_grow_in, has_default_chunks, layout_for_flushes, with_small_chunks
from hdmf_zarr.edit.seen import Seen, StaleReadError
from hdmf_zarr.edit.thread_lock import ThreadLock
from hdmf_zarr.errors import StoreChangedError, UnsupportedDataError
from hdmf_zarr.formats.zarr3.array import Store, StoredArray, whole_checksum
from hdmf_zarr.formats.zarr3.array_metadata import MAX_ELEMENT_BYTES, ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.documents import with_notes
from hdmf_zarr.formats.zarr3.record import UNKNOWN, ChunkRecord
from hdmf_zarr.formats.zarr3.shards import ShardFormat
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import DIMENSION_LABELS
from hdmf_zarr.model.elements import needs_escape, stored_dtype, widened
from hdmf_zarr.model.grid import MIB, Region, Shape
from hdmf_zarr.model.nodes import ArrayNode, ArraySource, Buffer, EncodedChunks
from hdmf_zarr.plan.executors import threads
from hdmf_zarr.plan.layout import plan_layout, with_type
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.tasks import ArrayPlan, Carried, Receipt, write_object
from hdmf_zarr.runtime.threads import parallel_map

_BUFFER_BYTES = 32 * MIB
# Chunks that the latest write filled only in part are likely to be written again, and may stay longer.
_PARTIAL_BUFFER_BYTES = 256 * MIB
# A chunk up to this size is held whole. Of a larger one, only the rows that the array has so far.
_WHOLE_CHUNK_BYTES = 1 << 14
Result = TypeVar("Result")


class Owner(Store, Protocol):
    """What a buffer needs of its editor."""

    lock: ThreadLock
    documents: dict[str, Document]
    is_dirty: bool
    held_bytes: int
    assigned: dict[str, Assigned]
    has_lent: bool

    def begin(self) -> Transaction: ...

    def changing(self) -> AbstractContextManager[Transaction]: ...

    def put(self, path: str, document: Document) -> None: ...

    def note_change(self, path: str, corner: Shape | None, *, is_assignment: bool = False) -> None: ...

    def keep_up(self) -> None: ...

    def newest(self, path: str) -> Any: ...

    def check_same_array(self, path: str, now: Any) -> None: ...

    def make_room(self, keeping: "ArrayBuffer") -> None: ...


class ArrayBuffer(StoredArray):
    """It always reads with all its changes, and its ``metadata`` is always up to date.

    Changed chunks wait in memory, decoded, so that a row costs no encoding and no I/O. They go through tasks to the
    editor's transaction when there are many, and at a ``flush``, which also gives the editor the array's document.
    """

    def __init__(self, editor: Owner, path: str) -> None:
        super().__init__(editor, path)
        self.editor = editor
        self._buffer: dict[Shape, np.ndarray] = {}
        self.held_bytes = 0
        #: The buffered chunks that have fewer rows than a chunk can.
        self._short: set[Shape] = set()
        #: The checksum of each object that the record does not know of yet, or ``None`` if it is gone.
        self._unrecorded: dict[Shape, int | None] = {}
        #: Beyond the array's edge, all chunks are known to hold the fill value.
        self._has_clean_edges = False
        self._document_is_behind = self.was_resized = False
        #: In an amendment: the text fields are known to be wide enough for the base's rows.
        self._fits_base = False
        #: Its chunks were chosen to suit the flushes of a live recording.
        self._fits_flushes = False
        #: The transaction in which this array was last changed.
        self._changed_in: object = None
        self.seen = Seen()

    def reload(self, store: Store, *, keeps_chunks: bool = False) -> None:
        super().reload(store)
        self._release(list(self._buffer))
        self.seen = Seen()
        self._unrecorded, self._document_is_behind, self._has_clean_edges = {}, False, False

    def flush(self) -> None:
        if self._buffer or self._document_is_behind:
            with self.editor.changing():
                self._spill(list(self._buffer))
                self._update_record()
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
        if self.editor.has_lent:
            self.editor.keep_up()
        with self.editor.lock.reading():
            value = super().item(row)
            self.seen.note_item(row, value, self.dtype, self.chunks, self._buffer)
            return value

    def select(self, selection: Selection) -> np.ndarray:
        if self.editor.has_lent:
            self.editor.keep_up()
        with self.editor.lock.reading():
            values = self.peek(selection)
            self.seen.note(selection, values, self.chunks, self._buffer)
            return values

    def peek(self, selection: Selection) -> np.ndarray:
        """For a change, which holds the lock, and shows the user nothing."""
        return super().select(selection)

    def recorded(self, coords: Shape) -> int | None:
        return self._unrecorded[coords] if coords in self._unrecorded else super().recorded(coords)

    def _has_own_values(self) -> bool:
        return bool(self._buffer or self._unrecorded) or super()._has_own_values()

    def objects(self) -> list[Shape]:
        self._update_record()
        return super().objects()

    def encoded(self) -> EncodedChunks | None:
        return None if self._is_behind_editor() else super().encoded()

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        return None if self._is_behind_editor() else super().occupied()

    def _is_behind_editor(self) -> bool:
        """Whether the stored objects may lack some of its values."""
        return self.store is self.editor and self.editor.is_dirty

    # Changing

    @contextmanager
    def _changing(self, corner: Shape | None, *, is_assignment: bool = False) -> Iterator[Transaction]:
        with self.editor.changing() as transaction:
            self._changed_in = transaction
            if not is_assignment:
                self.seen.clear()
            self.editor.note_change(self.path, corner, is_assignment=is_assignment)
            yield transaction

    def _check_shape(self, shape: Shape) -> None:
        if math.prod(filter(None, shape)) >= 2**63:
            raise UnsupportedDataError(f"cannot give {self.path} the shape {shape}: the limit is 2^63 - 1 elements")

    def write(self, selection: Selection, values: np.ndarray) -> None:
        """Store ``values``, which fit the selection's buffer. The array's type widens to theirs."""
        with self.editor.lock:
            self.editor.begin()
            wider = self._metadata_for(values)
            with self._changing(selection.corner(), is_assignment=wider is self.metadata):
                self._rewrite(wider)
                self._write(selection, values)

    def append(self, values: np.ndarray, axis: int) -> None:
        with self.editor.lock:
            self.editor.begin()
            wider, shape = self._metadata_for(values), self.metadata.shape
            grown = (*shape[:axis], shape[axis] + values.shape[axis], *shape[axis + 1 :])
            region = tuple(slice(shape[axis], grown[axis]) if i == axis else slice(0, n) for i, n in enumerate(shape))
            self._check_shape(grown)
            with self._changing(None):
                self._rewrite(wider)
                self.grow(grown)
                self._write(Selection.of_region(region), values)

    def grow(self, shape: Shape) -> None:
        """Enlarge the array, for a caller who knows that its edge chunks are clean or will fill them."""
        self._check_shape(shape)
        self.editor.note_change(self.path, None)
        metadata = self.metadata
        if shape[0] > metadata.chunks[0] and (chunks := chunks_to_grow_in(metadata, shape)):
            self._cut_anew(chunks, None)
        self._update(shape=shape)
        for chunk in list(self._short):
            if len(self._buffer[chunk]) < (rows := self._extent(chunk)[0]):
                self._hold(chunk, self._buffer[chunk], 2 * rows)

    def resize(self, shape: Shape) -> None:
        self._check_shape(shape)
        with self._changing(None):
            old = self.metadata.shape
            for axis in (axis for axis in range(len(shape)) if shape[axis] < old[axis]):
                self.editor.note_change(self.path, tuple(n * (i == axis) for i, n in enumerate(shape)))
            is_growth = grid.has_not_shrunk(shape, old)
            if not (is_growth and self._has_clean_edges):
                self._clean_beyond(tuple(map(min, shape, old)))
            if shape and is_growth:
                self.grow(shape)
            else:
                self._update(shape=shape)
                self._update_record()

    def _clean_beyond(self, kept: Shape) -> None:
        """Values beyond the part that is kept must not come back when the array grows over them."""
        self._spill(list(self._buffer))
        if self.inherited:
            extent = list(map(min, self.inherited.extent, kept))
            self.editor.put(self.path, with_notes(self.editor.documents[self.path], base=extent))
            del self.inherited
        metadata = self.metadata
        counts, whole = (
            grid.grid_shape(kept, metadata.chunks),
            tuple(map(operator.floordiv, kept, metadata.object_shape)),
        )
        beyond = [coords for coords in self.objects() if not grid.is_inside(coords, whole)]
        edge = grid.grid_shape(kept, metadata.object_shape)

        def cut(chunk: Shape, values: np.ndarray) -> np.ndarray | None:
            inside = grid.region_shape(grid.block_region(chunk, metadata.chunks, kept))
            return values[grid.whole(inside)] if grid.is_inside(chunk, counts) else None

        gone = [coords for coords in beyond if not grid.is_inside(coords, edge)]
        self._take(gone, [Receipt(self.key(coords), None) for coords in gone])
        self._write_objects([coords for coords in beyond if grid.is_inside(coords, edge)], metadata, Carried(self, cut))
        self.forget_chunks()
        self._has_clean_edges = True

    def recreate(self, shape: Shape, dtype: np.dtype) -> None:
        """Give an empty array another type or other axes."""
        with self._changing(()):
            self.flush()
            metadata = plan_layout(ArrayNode(shape, dtype, None, maxshape=(None, *shape[1:])), LayoutOptions())
            metadata = replace(metadata, separator=self.store.view.traits.separator)
            document = self.editor.documents[self.path]
            attributes = dict((with_notes(document, base=None) if self.inherited else document)["attributes"])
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
            with self._changing(None):
                self._rewrite(with_small_chunks(with_type(metadata, metadata.dtype, stored)))

    def replace_object(self, coords: Shape, data: Buffer | None) -> None:
        """Write or delete one object that zarr-python has encoded."""
        metadata = self.metadata
        if data is not None and is_scrambled_by_zarr(metadata.codecs):
            raise UnsupportedDataError(
                f"zarr-python would write the values of {self.path} in the wrong order, because it has both a "
                "transpose and pcodec; assign to the array that this package gives"
            )
        with self._changing(()) as transaction:
            self._spill(list(self._buffer))
            parts: Iterable[Buffer] | None = None if data is None else [data]
            if data is None and self.inherited:  # or the base would show through
                blank = metadata.encode_chunk(np.full(metadata.chunks, metadata.fill, metadata.dtype))
                parts = metadata.pack(
                    (slot, blank) for slot in range(metadata.sharding.slots if metadata.sharding else 1)
                )
            if data is not None and metadata.sharding:
                parts = metadata.pack(metadata.sharding.unpack(data).items())
            self._take([coords], [write_object(transaction.stage, self.key(coords), parts, metadata)])
            self.forget_chunks()
            self._has_clean_edges = False

    def record_as_found(self) -> None:
        """Take the objects that are there, and no others, for the right ones."""
        metadata, view, prefix = self.metadata, self.store.view, paths.key_prefix(self.path)
        if metadata.record is None:
            return
        sizes = dict(view.list(prefix))

        def found(coords: Shape) -> int | None:
            if (key := self.key(coords)) not in sizes:
                return None
            # Damage is not accepted: it stays to be reported, and the right object can still be copied back.
            with suppress(ValueError):
                return whole_checksum(view, key, sizes[key], metadata)
            return self.recorded(coords) or UNKNOWN

        objects = self.objects()
        checksums = zip(objects, parallel_map(found, objects, view.traits.concurrency), strict=True)
        if changes := {coords: checksum for coords, checksum in checksums if checksum != self.recorded(coords)}:
            with self._changing(()):
                self._unrecorded, self._document_is_behind = changes, True

    def _take(self, objects: Sequence[Shape], receipts: list[Receipt]) -> None:
        self.editor.begin().add(receipts)
        checksums = {key: None if size is None else checksum for key, size, checksum in receipts}
        self._unrecorded |= {coords: checksums[self.key(coords)] for coords in objects}
        self._document_is_behind = True

    def _update_record(self) -> None:
        """It takes time by the number of objects, so it is not done for each."""
        if self._unrecorded and (record := self.metadata.record) is not None:
            self._update(record=record.changed(self.metadata.object_grid, self._unrecorded))
        self._unrecorded = {}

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
            if self.inherited and stored.names and not self._fits_base:
                stored, self._fits_base = functools.reduce(widened, self.inherited.scan(metadata), stored), True
            if (dtype, stored) == (metadata.dtype, metadata.stored):
                return metadata
            if stored.itemsize > MAX_ELEMENT_BYTES:
                raise ValueError("with text this long, a row would be over 64 MiB")
            return with_small_chunks(with_type(metadata, dtype, stored))
        except ValueError as error:
            raise UnsupportedDataError(f"cannot store these values in {self.path}: {error}") from error

    def _rewrite(self, wider: ArrayMetadata) -> None:
        """Move to a wider type, in objects of the same shape."""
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
        for values in (
            self.inherited.scan(self.metadata) if self.inherited and wider.dtype.kind != self.dtype.kind else ()
        ):
            widen((), values)
        self._write_objects(self.objects(), wider, Carried(self, widen))
        self.metadata, self._document_is_behind = replace(wider, record=self.metadata.record), True
        self.forget_chunks()

    def fit_to_flushes(self, rows_before: int) -> None:
        """Give a live recording objects that suit its flushes, while it is small enough to be written again."""
        metadata = self.metadata
        step, row_bytes = self.shape[0] - rows_before, grid.nbytes(self.shape[1:], metadata.stored)
        if step <= 0 or not row_bytes or not (self._fits_flushes or has_default_chunks(metadata, rows_before)):
            return
        is_small = rows_before * row_bytes <= _BUFFER_BYTES and step * row_bytes <= _PARTIAL_BUFFER_BYTES
        if is_small and (layout := layout_for_flushes(metadata, step, was_fitted=self._fits_flushes)):
            with self._changing(None):
                self._cut_anew(*layout)
                self._update(chunks_are_pinned=True)
        self._fits_flushes = True

    def _cut_anew(self, chunks: Shape, sharding: ShardFormat | None) -> None:
        everything = Selection.of_region(grid.whole(self.shape))
        values, old = self.peek(everything), self.objects()
        self._release(list(self._buffer))
        self._take(old, [Receipt(self.key(coords), None) for coords in old])
        self._update_record()
        self.forget_chunks()
        codecs = refitted(self.metadata.codecs, self.metadata.chunks, chunks, self.metadata.stored)
        self._update(chunks=chunks, sharding=sharding, codecs=codecs)
        self._write(everything, values)

    # Beside other writers

    def object_chunks(self, coords: Shape) -> dict[Shape, Buffer]:
        return self._from_any_revision(coords, lambda array: StoredArray.object_chunks(array, coords))

    def _from_any_revision(self, coords: Shape, read: Callable[[StoredArray], Result]) -> Result:
        """Read an object into which values are about to go. What others have assigned, the commit sorts out."""
        array: StoredArray = self
        while True:
            try:
                return read(array)
            except StoreChangedError:
                assigned = self.editor.assigned.get(self.path)
                if not assigned or (now := self.editor.newest(self.path)) in (None, array.store):
                    raise
                self.editor.check_same_array(self.path, now)
                assigned.mixed.add(coords)
                array = now.stored(self.path)

    def lay_over(self, before: StoredArray, theirs: StoredArray) -> bool:
        """Stage again the objects that another writer has changed too. ``False`` if it changes them meanwhile."""
        assigned = self.editor.assigned[self.path]
        for coords, chunks in contested_objects(assigned, self, before, theirs):
            if (parts := merged_object(assigned, self, theirs, coords, chunks)) is None:
                return False
            with self.editor.changing() as transaction:
                assigned.mixed.add(coords)
                self._take([coords], [write_object(transaction.stage, self.key(coords), parts, self.metadata)])
                self.forget_chunks()
        return True

    def move_on(self) -> None:
        """The editor has taken another writer's record of this array, which lacks the objects that are staged."""
        assigned = self.editor.assigned.get(self.path) or Assigned()
        staged = {coords: self.recorded(coords) for coords in map(self.object_of, assigned.chunks)}
        assigned.mixed.clear()
        seen = self.seen
        self.reload(self.store)
        self.seen = seen
        self._unrecorded, self._document_is_behind = staged, bool(staged)

    # The buffer

    def _write(self, selection: Selection, values: np.ndarray) -> None:
        metadata = self.metadata
        chunk_bytes = grid.nbytes(metadata.chunks, metadata.dtype)
        held_back = (
            min(grid.nbytes(metadata.object_shape, metadata.dtype), 2 * _BUFFER_BYTES) if metadata.sharding else 0
        )
        partial: set[Shape] = set()
        assigned = self.editor.assigned.get(self.path)
        for chunk, inner, outer in selection.pieces(metadata.chunks):
            part = values[outer]
            extent = self._extent(chunk)
            is_covered = part.shape == extent and not any(isinstance(index, np.ndarray) for index in inner)
            digest = self.seen.take(chunk, inner, metadata.chunks)
            if chunk not in self._buffer:
                needs_old = not is_covered or digest is not None
                if (old := self.cached(chunk)) is None and needs_old:
                    old = self._from_any_revision(self.object_of(chunk), operator.methodcaller("load", [chunk]))[0]
                old = None if old is None else grid.view_of(old, grid.whole(extent))
                seen: Any = np.broadcast_to(metadata.fill, extent) if old is None and needs_old else old
                if digest is not None and digest != digest_of(seen[inner].astype(metadata.dtype, copy=False)):
                    raise StaleReadError(clash_in(self))
                self._hold(chunk, None if is_covered else old, *extent[:1])
                if assigned:
                    assigned.open(chunk, seen, is_covered=is_covered)
            self._buffer[chunk][inner] = part
            if assigned:
                assigned.mark(chunk, inner)
            if part.shape != metadata.chunks and len(partial) * chunk_bytes < _PARTIAL_BUFFER_BYTES:
                partial.add(chunk)
            if (len(self._buffer) - len(partial)) * chunk_bytes > _BUFFER_BYTES + held_back:
                self._spill(
                    self._ripe([other for other in self._buffer if other not in partial], held_back // chunk_bytes)
                )

    def _extent(self, chunk: Shape) -> Shape:
        return grid.region_shape(grid.block_region(chunk, self.metadata.chunks, self.metadata.shape))

    def _hold(self, chunk: Shape, old: np.ndarray | None, rows: int = 0) -> None:
        """Buffer a chunk that starts with these values, and has room for at least so many rows."""
        metadata = self.metadata
        shape = metadata.chunks
        if shape and rows < shape[0] and self.chunk_bytes > _WHOLE_CHUNK_BYTES:
            shape = (rows, *shape[1:])
        values = np.full(shape, metadata.fill, metadata.dtype)
        if old is not None:
            grid.view_of(values, grid.whole(old.shape))[...] = old
        replaced = self._buffer.get(chunk)
        self._buffer[chunk] = values
        self._short.discard(chunk) if shape == metadata.chunks else self._short.add(chunk)
        self._count(
            grid.nbytes(shape, values.dtype) - (0 if replaced is None else grid.nbytes(replaced.shape, values.dtype))
        )
        self.editor.make_room(self)

    def _release(self, chunks: list[Shape]) -> None:
        self._short.difference_update(chunks)
        self._count(-sum(grid.nbytes(values.shape, values.dtype) for values in map(self._buffer.pop, chunks)))

    def _count(self, nbytes: int) -> None:
        self.held_bytes += nbytes
        self.editor.held_bytes += nbytes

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
        self._release(chunks)
        if assigned := self.editor.assigned.get(self.path):
            assigned.close(chunks)
        self.forget_chunks(None if self.metadata.sharding else chunks)  # the indexes of shards are cached too

    def _write_objects(
        self, objects: list[Shape], metadata: ArrayMetadata, carried: Carried, buffered: Sequence[Shape] = ()
    ) -> None:
        """Make these objects anew, from the ``buffered`` chunks and what is carried of the others."""
        positions = np.array(buffered, np.int64).reshape(len(buffered), len(metadata.shape))
        numbers = np.sort(grid.flatten(positions, grid.grid_shape(metadata.shape, metadata.chunks)))
        plan = ArrayPlan(self.path, metadata, _Buffered(self._buffer, metadata.chunks), numbers, carried)
        stage = self.editor.begin().stage
        self._take(objects, threads()([(plan, coords) for coords in objects], stage, lambda task: None))


class _Buffered(ArraySource):
    """The chunks that wait in a buffer, read one at a time."""

    is_in_memory = True

    def __init__(self, buffer: dict[Shape, np.ndarray], chunks: Shape) -> None:
        self._buffer, self._chunks = buffer, chunks

    def read(self, region: Region) -> np.ndarray:
        chunk = tuple(axis.start for axis in grid.covering(region, self._chunks))
        return grid.view_of(self._buffer[chunk], grid.relative(region, region))
