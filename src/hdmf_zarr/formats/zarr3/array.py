"""The bytes of an array of an open store: its chunks and shards, and whether they are missing or were replaced."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hdmf_zarr.chunks.cache import CACHE
from hdmf_zarr.chunks.selection import Piece, Selection
from hdmf_zarr.codecs.chain import Codec, MissingCodecError
from hdmf_zarr.codecs.compression import Buffer
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrError, InvalidStoreError, ReadOnlyError
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.record import ChunkRecord
from hdmf_zarr.formats.zarr3.shards import ABSENT, ShardFormat
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.grid import MIB, Region, Shape
from hdmf_zarr.model.nodes import ArraySource, EncodedChunks
from hdmf_zarr.places.file import LOCAL_GAP_BYTES, REMOTE_GAP_BYTES, read_ranges
from hdmf_zarr.runtime.threads import run_parallel

_cache_tokens = itertools.count()


class StoredObjects:
    location: Any

    def __init__(self, session: Session, path: str) -> None:
        self.session, self.path, self.location = session, path, session.location
        self._prefix = paths.key_prefix(path)
        self._metadata: ArrayMetadata | None = None
        self._token = next(_cache_tokens)

    @property
    def document(self) -> Document:
        if self.path not in self.session.documents:
            raise ReadOnlyError(f"{self.path} was never saved to {self.location} with the values that it had last")
        return self.session.documents[self.path]

    @property
    def metadata(self) -> ArrayMetadata:
        if self._metadata is None:
            self._metadata = self._parse(self.document)
        return self._metadata

    def _parse(self, document: Document) -> ArrayMetadata:
        try:
            return ArrayMetadata.from_document(document)
        except ValueError as error:
            raise InvalidStoreError(f"cannot read {self.path} in {self.location}: {error}") from error

    def reload(self) -> None:
        self._metadata, self._token = None, next(_cache_tokens)

    def has_unsaved_values(self) -> bool:
        return False

    def detach(self) -> None:
        self.session = self.session.committed_view(self.path, is_outdated=self.has_unsaved_values())
        self.reload()

    def attach(self, session: Session) -> None:
        """Stand for the array that is now at this path."""
        self.session = session
        self.reload()

    def key(self, coords: Shape) -> str:
        return self._prefix + self.metadata.object_name(coords)

    def read_object(self, coords: Shape, start: int = 0, size: int | None = None) -> Buffer | None:
        data = self.session.place.read(self.key(coords), start, size)
        if (document := self.session.document_if_changed(self.path)) and not self._still_fits(self._parse(document)):
            self.session.catalog.versions[self.path] = "replaced"
            raise self.session.changed_error(self.path)
        if data is None and self.metadata.record is not None and coords in self.metadata.record:
            raise self._damage(
                coords, "it is missing. If it was removed on purpose, run `hdmf-zarr verify --accept-missing`"
            )
        return data

    def _still_fits(self, now: ArrayMetadata) -> bool:
        """Whether what another writer has left can be read as the array that was opened."""
        return now.same_encoding(self.metadata) and grid.has_not_shrunk(now.shape, self.metadata.shape)

    def _fetch(self, chunks: list[Shape]) -> list[Buffer | None]:
        metadata = self.metadata
        if metadata.sharding is None:
            return [self.read_object(chunk) for chunk in chunks]
        places = [metadata.locate(chunk) for chunk in chunks]
        return self._fetch_slots(places[0][0], [slot for _, slot in places], metadata.sharding)

    def _fetch_slots(self, shard: Shape, slots: Any, sharding: ShardFormat) -> list[Buffer | None]:
        place, key = self.session.place, self.key(shard)

        def read(offset: int, size: int) -> Buffer:
            data = self.read_object(shard, offset, size)
            return b"" if data is None else data

        while True:
            version = place.version(key)
            index = self._shard_index(shard, sharding, version)
            if index is None:
                return [None] * len(slots)
            offsets, sizes = index[slots].T
            present = np.flatnonzero(offsets != ABSENT)
            if (index[slots][present] >= 1 << 62).any():
                raise self._damage(shard, "its index points past its end")
            gap = REMOTE_GAP_BYTES if place.is_remote else LOCAL_GAP_BYTES
            found = read_ranges(read, offsets[present], sizes[present], gap=gap)
            # Offsets from one version of a shard would pick the wrong chunks out of another.
            if place.version(key) == version:
                break
        if list(map(len, found)) != sizes[present].tolist():
            raise self._damage(shard, "it is truncated")
        by_row = dict(zip(present.tolist(), found, strict=True))
        return [by_row.get(row) for row in range(len(slots))]

    def _shard_index(self, shard: Shape, sharding: ShardFormat, version: Any) -> np.ndarray | None:
        entry = (self._token, "index", shard, version)
        if (index := CACHE.get(entry)) is None:
            size = sharding.index_size
            if (data := self.read_object(shard, *((0, size) if sharding.index_first else (-size,)))) is None:
                return None
            try:
                index = sharding.read_index(data)
            except ValueError as error:
                raise self._damage(shard, f"its index is unreadable: {error}") from error
            CACHE.put(entry, index)
        return index

    def object_chunks(self, coords: Shape) -> dict[Shape, Buffer]:
        """All encoded chunks of one object, by position."""
        sharding, data = self.metadata.sharding, self.read_object(coords)
        if data is None or sharding is None:
            return {} if data is None else {coords: data}
        try:
            by_slot = sharding.unpack(data)
        except ValueError as error:
            raise self._damage(coords, f"its index is unreadable: {error}") from error
        positions = grid.unflatten(np.array(list(by_slot), np.int64), sharding.grid) + np.multiply(
            coords, sharding.grid
        )
        return dict(zip(map(tuple, positions.tolist()), by_slot.values(), strict=True))

    def objects(self) -> list[Shape]:
        """The objects inside the array's shape that are recorded or present."""
        metadata, place = self.metadata, self.session.place
        counts = metadata.object_grid
        if not self._may_have_gaps():
            return list(grid.positions(grid.whole(counts)))
        found = {metadata.object_coords(key[len(self._prefix) :]) for key, _ in place.list(self._prefix)}
        found |= set(map(tuple, metadata.record.coords().tolist())) if metadata.record else set()
        return sorted(coords for coords in found if coords is not None and grid.is_inside(coords, counts))

    def _may_have_gaps(self) -> bool:
        """Whether a listing could show that some objects were never written."""
        return self.session.place.can_list and self.metadata.record != ChunkRecord.full(self.metadata.object_grid)

    def _damage(self, coords: Shape, cause: str, chunk: Shape | None = None) -> HdmfZarrError:
        name = self.metadata.object_name(coords)
        what = f"chunk {name}"
        if self.metadata.sharding:
            what = f"shard {name}" if chunk is None else f"chunk {chunk} in shard {name}"
        return DamagedChunkError(f"{what} of {self.path} in {self.location} is damaged: {cause}")


_BATCH_BYTES = 2 * MIB
_BATCH_CHUNKS = 4096
_THREADED_READ_BYTES = MIB


class StoredArray(StoredObjects, ArraySource, EncodedChunks):
    def flush(self) -> None:
        pass

    def why_uncommittable(self) -> str | None:
        return None

    def __reduce__(self) -> Any:
        return _from_excerpt, (self.session.excerpt(self.path), self.path)

    def item(self, row: int) -> Any:
        """One element of a 1-d array. Loops over tables come here, so it is kept short."""
        number, offset = divmod(row, self.metadata.chunks[0])
        chunk = self.cached((number,))
        if chunk is None:
            chunk = self._load([(number,)], keep=True)[0]
        if chunk is None:
            return self.metadata.fill.copy()[()]
        return chunk[offset : offset + 1].copy()[0] if chunk.dtype.names else chunk[offset]

    def select(self, selection: Selection, *, keep: bool = True) -> np.ndarray:
        metadata = self.metadata
        size = grid.nbytes(selection.shape, metadata.dtype)
        values = self._buffer_for(selection)
        # A large read would only push out chunks that are more likely to be read again.
        keep = keep and size <= CACHE.limit // 4

        def put(batch: list[Piece]) -> None:
            for (_, inner, outer), chunk in zip(
                batch, self._load([piece[0] for piece in batch], keep=keep), strict=True
            ):
                values[outer] = metadata.fill if chunk is None else chunk[inner]

        def absent_from_memory() -> Iterator[Piece]:
            for piece in selection.pieces(metadata.chunks):
                if (chunk := self.cached(piece[0])) is None:
                    yield piece
                else:
                    values[piece[2]] = chunk[piece[1]]

        batches = self._batches(absent_from_memory())
        first = list(itertools.islice(batches, 2))
        if first:
            chunk_bytes = grid.nbytes(metadata.chunks, metadata.dtype)
            is_heavy = (
                chunk_bytes >= grid.SMALL_CHUNK_BYTES
                and max(size, chunk_bytes) >= _THREADED_READ_BYTES
                and not metadata.dtype.hasobject
            )
            jobs = (self.session.place.concurrency or (None if is_heavy else 1)) if len(first) > 1 else 1
            run_parallel(put, itertools.chain(first, batches), jobs)
        return values.reshape(selection.shape)

    def _buffer_for(self, selection: Selection) -> np.ndarray:
        try:
            return np.empty(selection.buffer_shape, self.metadata.dtype)
        except (MemoryError, ValueError):
            raise MemoryError(
                f"{selection.shape} values of {self.path} in {self.location} do not fit in memory"
            ) from None

    def _batches(self, pieces: Iterator[Piece]) -> Iterator[list[Piece]]:
        """Pieces in groups that are worth one trip to one object."""
        metadata = self.metadata
        if metadata.sharding is None:
            yield from ([piece] for piece in pieces)
            return
        limit = min(_BATCH_CHUNKS, max(1, _BATCH_BYTES // grid.nbytes(metadata.chunks, metadata.stored)))
        waiting: dict[Shape, list[Piece]] = {}
        for piece in pieces:
            shard = metadata.locate(piece[0])[0]
            waiting.setdefault(shard, []).append(piece)
            if len(waiting[shard]) >= limit:
                yield waiting.pop(shard)
            elif len(waiting) > _BATCH_CHUNKS:
                yield waiting.pop(next(iter(waiting)))
        yield from waiting.values()

    def cached(self, chunk: Shape) -> np.ndarray | None:
        return CACHE.get((self._token, chunk))

    def _load(self, chunks: list[Shape], *, keep: bool) -> list[np.ndarray | None]:
        """Decode chunks of one object. ``None`` is a chunk that was never written."""
        decoded = [
            None if data is None else self.decode(chunk, data)
            for chunk, data in zip(chunks, self._fetch(chunks), strict=True)
        ]
        for chunk, values in zip(chunks, decoded, strict=True) if keep else ():
            if values is not None:
                CACHE.put((self._token, chunk), values)
        return decoded

    def decode(self, chunk: Shape, data: Buffer) -> np.ndarray:
        try:
            return self.metadata.decode_chunk(data)
        except MissingCodecError as error:
            raise InvalidStoreError(f"cannot read {self.path} in {self.location}: {error}") from error
        except Exception as error:
            raise self._damage(self.metadata.locate(chunk)[0], str(error) or type(error).__name__, chunk) from error

    def preload(self, data: Buffer | None) -> None:
        """Take the bytes of the array's first chunk from a caller who fetched many at once."""
        if data is not None:
            first = (0,) * len(self.metadata.shape)
            CACHE.put((self._token, first), self.decode(first, data))

    # As the source of another array

    def read(self, region: Region) -> np.ndarray:
        return self.select(Selection.of_region(region), keep=False)

    def encoded(self) -> EncodedChunks | None:
        return None if self.session.is_dirty or self.metadata.dtype.kind in "OV" else self

    @property
    def chunks(self) -> Shape:  # type: ignore[override]
        return self.metadata.chunks

    @property
    def codecs(self) -> list[Codec]:  # type: ignore[override]
        return self.metadata.codecs

    def fetch(self, coords: np.ndarray) -> Sequence[Buffer | None]:
        chunks = list(map(tuple, coords.tolist()))
        runs = itertools.groupby(chunks, key=lambda chunk: self.metadata.locate(chunk)[0])
        return [data for _, run in runs for data in self._fetch(list(run))]

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        metadata = self.metadata
        if self.session.is_dirty or math.prod(metadata.object_grid) <= 1 or not self._may_have_gaps():
            return None
        return metadata.object_shape, np.array(self.objects(), np.int64).reshape(-1, len(metadata.shape))


def _from_excerpt(excerpt: Any, path: str) -> StoredArray:
    return StoredArray(Session.from_excerpt(*excerpt), path)
