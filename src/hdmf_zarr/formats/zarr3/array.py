"""An array of a Zarr v3 store: its chunks and shards, and whether they are missing, damaged or were replaced."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from hdmf_zarr.chunks.cache import CACHE
from hdmf_zarr.chunks.source import ChunkedSource, batch_size
from hdmf_zarr.codecs.chain import MissingCodecError
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrError, InvalidStoreError
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata
from hdmf_zarr.formats.zarr3.record import ChunkRecord
from hdmf_zarr.formats.zarr3.shards import ABSENT, ShardFormat
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import Buffer, Codec, EncodedChunks
from hdmf_zarr.places.file import LOCAL_GAP_BYTES, REMOTE_GAP_BYTES, read_ranges
from hdmf_zarr.places.place import Place


class Store(Protocol):
    """What an array needs of the snapshot that it is in."""

    location: str

    @property
    def view(self) -> Place: ...

    def metadata(self, path: str) -> ArrayMetadata: ...

    def check_unchanged(self, path: str, metadata: ArrayMetadata) -> None: ...

    def part(self, path: str) -> Any: ...


class MetadataSource(ChunkedSource):
    """A chunked source that Zarr v3 metadata describes."""

    metadata: ArrayMetadata
    shape = property(lambda self: self.metadata.shape)  # type: ignore[assignment]
    dtype = property(lambda self: self.metadata.dtype)  # type: ignore[assignment]
    chunks = property(lambda self: self.metadata.chunks)  # type: ignore[assignment]
    fill = property(lambda self: self.metadata.fill)  # type: ignore[assignment]

    @property
    def batch_size(self) -> int:  # type: ignore[override]
        return batch_size(grid.nbytes(self.chunks, self.metadata.stored)) if self.metadata.sharding else 1

    def object_of(self, chunk: Shape) -> Shape:
        return self.metadata.locate(chunk)[0]


class StoredArray(MetadataSource, EncodedChunks):
    """Its metadata is parsed on first use, so an array that cannot be read fails alone."""

    def __init__(self, store: Store, path: str, metadata: ArrayMetadata | None = None) -> None:
        super().__init__()
        self.store, self.path, self.location, self._prefix = store, path, store.location, paths.key_prefix(path)
        self.concurrency = store.view.traits.concurrency
        if metadata is not None:
            self.metadata = metadata

    @cached_property
    def metadata(self) -> ArrayMetadata:  # type: ignore[override]
        return self.store.metadata(self.path)

    def reload(self, store: Store) -> None:
        """Stand for the array that this store now has at its path."""
        self.store = store
        vars(self).pop("metadata", None)
        self.forget_chunks()

    def __reduce__(self) -> Any:
        return StoredArray, (self.store.part(self.path), self.path)

    def load(self, chunks: list[Shape]) -> list[np.ndarray | None]:
        found = zip(chunks, self._fetch(chunks), strict=True)
        return [None if data is None else self.decode(chunk, data) for chunk, data in found]

    def decode(self, chunk: Shape, data: Buffer) -> np.ndarray:
        try:
            return self.metadata.decode_chunk(data)
        except MissingCodecError as error:
            raise InvalidStoreError(f"cannot read {self.path} in {self.location}: {error}") from error
        except Exception as error:
            raise self._damage(self.metadata.locate(chunk)[0], str(error) or type(error).__name__, chunk) from error

    # As the source of another array

    def encoded(self) -> EncodedChunks | None:
        return None if self.dtype.kind in "OV" else self

    @property
    def codecs(self) -> list[Codec]:  # type: ignore[override]
        return self.metadata.codecs

    def fetch(self, coords: np.ndarray) -> Sequence[Buffer | None]:
        runs = itertools.groupby(map(tuple, coords.tolist()), key=self.object_of)
        return [data for _, run in runs for data in self._fetch(list(run))]

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        if math.prod(self.metadata.object_grid) <= 1 or not self._may_have_gaps():
            return None
        return self.metadata.object_shape, np.array(self.objects(), np.int64).reshape(-1, len(self.shape))

    # Its objects

    def key(self, coords: Shape) -> str:
        return self._prefix + self.metadata.object_name(coords)

    def read_object(self, coords: Shape, start: int = 0, size: int | None = None) -> Buffer | None:
        data = self.store.view.read(self.key(coords), start, size)
        self.store.check_unchanged(self.path, self.metadata)
        if data is None and self.metadata.record is not None and coords in self.metadata.record:
            raise self._damage(
                coords, "it is missing. If it was removed on purpose, run `hdmf-zarr verify --accept-missing`"
            )
        return data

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
        metadata, place = self.metadata, self.store.view
        counts = metadata.object_grid
        if not self._may_have_gaps():
            return list(grid.positions(grid.whole(counts)))
        found = {metadata.object_coords(key[len(self._prefix) :]) for key, _ in place.list(self._prefix)}
        found |= set(map(tuple, metadata.record.coords().tolist())) if metadata.record else set()
        return sorted(coords for coords in found if coords is not None and grid.is_inside(coords, counts))

    def _may_have_gaps(self) -> bool:
        """Whether a listing could show that some objects were never written."""
        return self.store.view.traits.can_list and self.metadata.record != ChunkRecord.full(self.metadata.object_grid)

    def _fetch(self, chunks: list[Shape]) -> list[Buffer | None]:
        metadata = self.metadata
        if metadata.sharding is None:
            return [self.read_object(chunk) for chunk in chunks]
        places = [metadata.locate(chunk) for chunk in chunks]
        return self._fetch_slots(places[0][0], [slot for _, slot in places], metadata.sharding)

    def _fetch_slots(self, shard: Shape, slots: Any, sharding: ShardFormat) -> list[Buffer | None]:
        place, key = self.store.view, self.key(shard)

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
            gap = REMOTE_GAP_BYTES if place.traits.is_remote else LOCAL_GAP_BYTES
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
            CACHE.keep(entry, index)
        return index

    def _damage(self, coords: Shape, cause: str, chunk: Shape | None = None) -> HdmfZarrError:
        name = self.metadata.object_name(coords)
        what = f"chunk {name}"
        if self.metadata.sharding:
            what = f"shard {name}" if chunk is None else f"chunk {chunk} in shard {name}"
        return DamagedChunkError(f"{what} of {self.path} in {self.location} is damaged: {cause}")
