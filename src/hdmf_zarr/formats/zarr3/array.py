"""An array of a Zarr v3 store: its chunks and shards, and whether they are missing, damaged or were replaced."""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from hdmf_zarr.chunks.cache import CACHE
from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.chunks.source import ChunkedSource, batch_size
from hdmf_zarr.codecs.chain import MissingCodecError
from hdmf_zarr.codecs.compression import BYTE_CODECS, MAX_CHUNK_BYTES
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrError, HdmfZarrWarning, InvalidStoreError, StoreChangedError
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata
from hdmf_zarr.formats.zarr3.record import UNKNOWN
from hdmf_zarr.formats.zarr3.shards import ABSENT, ShardFormat
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.grid import Region, Shape
from hdmf_zarr.model.nodes import Buffer, Codec, EncodedChunks, Storage
from hdmf_zarr.places.file import LOCAL_GAP_BYTES, REMOTE_GAP_BYTES, read_ranges
from hdmf_zarr.places.place import Place

_NO_ENTRIES = np.zeros((0, 2), np.uint64)
# Comparing with NumPy's own integers is slow.
_ABSENT = int(ABSENT)


class Store(Protocol):
    """What an array needs of the snapshot that it is in."""

    location: str

    @property
    def view(self) -> Place: ...

    def metadata(self, path: str) -> ArrayMetadata: ...

    def successor(self, path: str, opened: ArrayMetadata, key: str, *, is_suspect: bool) -> Any: ...

    def part(self, path: str) -> Any: ...

    def inherited(self, path: str) -> Any: ...


class OutgrownError(StoreChangedError):
    """An object is no longer the one that was opened, but only because rows were added. ``newer`` has its values."""

    newer: ChunkedSource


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

    def storage(self) -> Storage:
        metadata = self.metadata
        return Storage(None, metadata.chunks, metadata.object_shape if metadata.sharding else None, metadata.codecs)


class StoredArray(MetadataSource, EncodedChunks):
    """It gives the values that were committed when its snapshot was opened, or an error.

    Every object is held against the record. Where that cannot vouch for one, the store is asked what has happened.
    Its metadata is parsed on first use, so an array that cannot be read fails alone.
    """

    def __init__(self, store: Store, path: str, metadata: ArrayMetadata | None = None) -> None:
        super().__init__()
        self.store, self.path, self.location, self._prefix = store, path, store.location, paths.key_prefix(path)
        self.concurrency = store.view.traits.concurrency
        #: The objects that were found to be sound in themselves, but not the recorded ones.
        self.foreign: set[Shape] = set()
        if metadata is not None:
            self.metadata = metadata

    @cached_property
    def metadata(self) -> ArrayMetadata:  # type: ignore[override]
        return self.store.metadata(self.path)

    def reload(self, store: Store, *, keeps_chunks: bool = False) -> None:
        """Stand for the array that this store now has at its path."""
        self.store = store
        for name in "metadata", "inherited":
            vars(self).pop(name, None)
        if not keeps_chunks:
            self.forget_chunks()

    # In an amendment

    @cached_property
    def inherited(self) -> Any:
        """The base's array, which has the chunks that this one lacks."""
        return self.metadata and self.store.inherited(self.path)

    def whole_base(self) -> ChunkedSource | None:
        """The same, if nothing of it is changed. It then reads in its own ways, which are quicker."""
        is_whole = self.inherited and not self._has_own_values() and self.inherited.is_all_of(self.metadata)
        return self.inherited.source if is_whole else None

    def _has_own_values(self) -> bool:
        return bool(self.metadata.record)

    def select(self, selection: Selection) -> np.ndarray:
        return super().select(selection) if (base := self.whole_base()) is None else base.select(selection)

    def read(self, region: Region) -> np.ndarray:
        return super().read(region) if (base := self.whole_base()) is None else base.read(region)

    def _from_base(self, chunk: Shape) -> np.ndarray | None:
        return self.inherited.values(grid.block_region(chunk, self.chunks, self.shape), self.metadata)  # type: ignore[no-any-return]

    # Reading

    def __reduce__(self) -> Any:
        return StoredArray, (self.store.part(self.path), self.path)

    def load(self, chunks: list[Shape]) -> list[np.ndarray | None]:
        if self.inherited and self.recorded(self.object_of(chunks[0])) is None:
            return list(map(self._from_base, chunks))
        try:
            found = zip(chunks, self._fetch(chunks), strict=True)
        except OutgrownError as error:
            regions = (grid.block_region(chunk, self.chunks, self.shape) for chunk in chunks)
            return [self._narrowed(error.newer.read(region)) for region in regions]
        return [self.inherited and self._from_base(at) if data is None else self.decode(at, data) for at, data in found]

    def open_object(self, owner: Shape) -> None:
        if (sharding := self.metadata.sharding) and self.recorded(owner) is not None:
            with suppress(DamagedChunkError):  # a load finds out whether it is damage or a change
                self._shard_tail(owner, sharding, self.store.view.version(self.key(owner)))

    def _narrowed(self, values: np.ndarray) -> np.ndarray:
        """A type is only ever widened, so old values fit the old type exactly."""
        is_real = values.dtype.kind == "c" and self.dtype.kind != "c"
        return (values.real if is_real else values).astype(self.dtype, copy=False)

    def decode(self, chunk: Shape, data: Buffer) -> np.ndarray:
        try:
            return self.metadata.decode_chunk(data)
        except MissingCodecError as error:
            raise InvalidStoreError(f"cannot read {self.path} in {self.location}: {error}") from error
        except Exception as error:
            raise self._damage(self.metadata.locate(chunk)[0], str(error) or type(error).__name__, chunk) from error

    # As the source of another array

    def encoded(self) -> EncodedChunks | None:
        if self.inherited:
            return None if (base := self.whole_base()) is None else base.encoded()
        return None if self.dtype.kind in "OV" else self

    @property
    def codecs(self) -> list[Codec]:  # type: ignore[override]
        return self.metadata.codecs

    def fetch(self, coords: np.ndarray) -> Sequence[Buffer | None]:
        found: list[Buffer | None] = []
        for _, run in itertools.groupby(map(tuple, coords.tolist()), key=self.object_of):
            chunks = list(run)
            try:
                found += self._fetch(chunks)
            except OutgrownError:
                found += [None] * len(chunks)
        return found

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        if self.inherited:
            return None if (base := self.whole_base()) is None else base.occupied()
        if math.prod(self.metadata.object_grid) <= 1 or not self._may_have_gaps():
            return None
        return self.metadata.object_shape, np.array(self.objects(), np.int64).reshape(-1, len(self.shape))

    # Its objects

    def key(self, coords: Shape) -> str:
        return self._prefix + self.metadata.object_name(coords)

    def recorded(self, coords: Shape) -> int | None:
        """An object's checksum, or ``None`` if it was not written."""
        return UNKNOWN if (record := self.metadata.record) is None else record.checksum(coords)

    def read_object(self, coords: Shape) -> Buffer | None:
        return self.checked(coords, self.store.view.read(self.key(coords)))

    def checked(self, coords: Shape, data: Buffer | None) -> Buffer | None:
        """A whole object that has been read, once it is known to be of this revision."""
        metadata = self.metadata
        found = None if data is None else metadata.checksum(data)
        if not self._is_recorded(coords, found) and data is not None:
            self._check_sound(coords, self.chunks_in(coords, data))
        elif data is not None and metadata.sharding and self.recorded(coords):
            chunks = self.chunks_in(coords, data)
            table = metadata.sharding.table_of((metadata.locate(chunk)[1], part) for chunk, part in chunks.items())
            if table != metadata.sharding.table_in(data):
                self._check_sound(coords, chunks)
        return data

    def read_range(self, coords: Shape, start: int, size: int | None) -> Buffer | None:
        """Part of an object, for a caller who reads it in its own way."""
        if (sharding := self.metadata.sharding) is None or (not start and size is None):
            return None if (data := self.read_object(coords)) is None else data[start:][:size]
        data = self.store.view.read(self.key(coords), start, size)
        tail = self.store.view.read(self.key(coords), -sharding.tail_size) if self.recorded(coords) else data
        self._is_recorded(coords, None if tail is None else self.metadata.checksum(tail))
        return data

    def _is_recorded(self, coords: Shape, found: int | None, *, is_suspect: bool = False) -> bool:
        """Raise if what was just read is missing, or of another revision. ``False`` if other software put it there."""
        due = self.recorded(coords)
        if found == due != UNKNOWN and not is_suspect:
            return True
        is_unknown = due == UNKNOWN and (found is not None or self.metadata.record is None)
        if newer := self.store.successor(
            self.path, self.metadata, self.key(coords), is_suspect=is_suspect or not is_unknown
        ):
            error = OutgrownError(f"{self.path} in {self.location} has grown since it was opened; open it again")
            error.newer = newer
            raise error
        if found is None and not is_unknown and due is not None:
            raise self._damage(
                coords, "it is missing. If it was removed on purpose, run `hdmf-zarr verify --accept-missing`"
            )
        record = self.metadata.record
        return is_unknown or (due is None and not (record and record.checksums))

    def _check_sound(self, coords: Shape, chunks: Mapping[Shape, Buffer | None]) -> None:
        """An object that is not the recorded one is damaged, or else was written by other software or copied here."""
        for chunk, data in chunks.items():
            if data is not None:
                self.decode(chunk, data)
        is_first = not self.foreign
        self.foreign.add(coords)
        if is_first:
            message = f"{self.path} in {self.location} may be wrong: {self.foreign_fault(coords)}"
            warnings.warn(message, HdmfZarrWarning, stacklevel=2)

    def foreign_fault(self, coords: Shape) -> str:
        return (
            f"{self.metadata.object_name(coords)} is not what was saved there. Either a copy of the store was left "
            "half done, or other software has changed it; if that was meant, run `hdmf-zarr verify --accept-missing`"
        )

    def object_chunks(self, coords: Shape) -> dict[Shape, Buffer]:
        """All encoded chunks of one object, by position."""
        return self.chunks_in(coords, self.read_object(coords))

    def chunks_in(self, coords: Shape, data: Buffer | None) -> dict[Shape, Buffer]:
        sharding = self.metadata.sharding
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
        record, counts = self.metadata.record, self.metadata.object_grid
        is_full = record is not None and (record.grid, record.count) == (counts, math.prod(counts))
        return self.store.view.traits.can_list and not is_full

    def _fetch(self, chunks: list[Shape]) -> list[Buffer | None]:
        metadata = self.metadata
        if metadata.sharding is None:
            return [self.read_object(chunk) for chunk in chunks]
        return self._fetch_slots(self.object_of(chunks[0]), chunks, metadata.sharding)

    def _fetch_slots(self, shard: Shape, chunks: list[Shape], sharding: ShardFormat) -> list[Buffer | None]:
        place, key = self.store.view, self.key(shard)
        slots = [self.metadata.locate(chunk)[1] for chunk in chunks]
        try:
            while True:
                version = place.version(key)
                tail = self._shard_tail(shard, sharding, version)
                entries = _NO_ENTRIES if tail is None else tail.entries.take(slots, 0)
                found = [None] * len(slots) if tail is None else self._read_slots(key, shard, entries)
                # Offsets from one version of a shard would pick the wrong chunks out of another.
                if place.version(key) == version:
                    break
            if [len(data) for data in found if data is not None] != _sizes(entries):
                raise self._damage(shard, "it is truncated")
        except DamagedChunkError:
            self._is_recorded(shard, UNKNOWN, is_suspect=True)
            raise
        is_listed = not (tail and self.recorded(shard)) or all(
            tail.table[4 * slot : 4 * slot + 4] == (bytes(4) if data is None else bytes(data[-4:]))
            for slot, data in zip(slots, found, strict=True)
        )
        if not self._is_recorded(shard, tail and tail.checksum, is_suspect=not is_listed):
            self._check_sound(shard, dict(zip(chunks, found, strict=True)))
        return found

    def _read_slots(self, key: str, shard: Shape, entries: np.ndarray) -> list[Buffer | None]:
        place = self.store.view
        # A random read, which has to be cheap.
        if len(entries) <= 2 and max(map(max, spans := entries.tolist())) < 1 << 62:
            (start, size), (last, more) = spans[0], spans[-1]
            if len(spans) == 1:
                return [place.read(key, start, size) or b""]
            if last == start + size:
                both = memoryview(place.read(key, start, size + more) or b"")
                return [both[:size], both[size:]]
        present = np.flatnonzero(entries[:, 0] != ABSENT)
        if (entries[present] >= 1 << 62).any():
            raise self._damage(shard, "its index points past its end")
        gap = REMOTE_GAP_BYTES if place.traits.is_remote else LOCAL_GAP_BYTES
        found = read_ranges(lambda offset, size: place.read(key, offset, size) or b"", *entries[present].T, gap=gap)
        by_row = dict(zip(present.tolist(), found, strict=True))
        return [by_row.get(row) for row in range(len(entries))]

    def _shard_tail(self, shard: Shape, sharding: ShardFormat, version: Any) -> "_Tail | None":
        entry = (self._token, "index", shard, version)
        tail: Any = CACHE.get(entry)
        if tail is None:
            size = sharding.index_size
            span = (0, size) if sharding.index_first else (-sharding.tail_size if self.recorded(shard) else -size,)
            if (data := self.store.view.read(self.key(shard), *span)) is None:
                return None
            try:
                tail = _Tail(sharding.read_index(data[-size:]), sharding.table_in(data), self.metadata.checksum(data))
            except ValueError as error:
                raise self._damage(shard, f"its index is unreadable: {error}") from error
            CACHE.put(entry, tail, sharding.tail_size + 400)
        return tail  # type: ignore[no-any-return]

    def _damage(self, coords: Shape, cause: str, chunk: Shape | None = None) -> HdmfZarrError:
        name = self.metadata.object_name(coords)
        what = f"chunk {name}"
        if self.metadata.sharding:
            what = f"shard {name}" if chunk is None else f"chunk {chunk} in shard {name}"
        return DamagedChunkError(f"{what} of {self.path} in {self.location} is damaged: {cause}")


class _Tail(NamedTuple):
    """What the end of a shard says."""

    entries: np.ndarray
    table: bytes
    checksum: int


def _sizes(entries: np.ndarray) -> list[int]:
    return [size for offset, size in entries.tolist() if offset != _ABSENT]


def checksum_at(place: Place, key: str, size: int, metadata: ArrayMetadata) -> int | None:
    """That of an object of this size, from its end alone. ``None`` if it is gone."""
    sharding = metadata.sharding
    if (tail := place.read(key, -(sharding.tail_size if sharding else 4))) is None:
        return None
    is_bare = sharding and not (metadata.has_checksums and sharding.has_table(tail, size))
    return UNKNOWN if is_bare else metadata.checksum(tail)


def whole_checksum(place: Place, key: str, size: int, metadata: ArrayMetadata) -> int | None:
    """The same, or a ``ValueError`` for a local file that was cut short or has decayed. Services see to that."""
    if not place.traits.is_remote and metadata.has_checksums:
        data = place.read(key) or b""
        for chunk in metadata.sharding.unpack(data).values() if metadata.sharding else [data]:
            if not len(BYTE_CODECS["crc32c"].decode(chunk, {}, MAX_CHUNK_BYTES)):
                raise ValueError("it is empty")
    return checksum_at(place, key, size, metadata)
