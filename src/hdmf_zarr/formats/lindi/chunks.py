"""Where the chunks of a LINDI array lie, and reading them."""

import base64
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hdmf_zarr.chunks.file_sources import ChunkManifest
from hdmf_zarr.chunks.source import BATCH_BYTES, ChunkedSource, batch_size
from hdmf_zarr.codecs.chain import MissingCodecError
from hdmf_zarr.errors import HdmfZarrError, InvalidStoreError
from hdmf_zarr.formats.index.container import damaged
from hdmf_zarr.formats.index.pages import check_ranges
from hdmf_zarr.formats.lindi import names
from hdmf_zarr.formats.lindi.values import Values
from hdmf_zarr.formats.zarr2.array_metadata import Zarr2Metadata
from hdmf_zarr.formats.zarr2.codecs import Pipeline
from hdmf_zarr.model import grid
from hdmf_zarr.model.elements import blank
from hdmf_zarr.model.grid import Region, Shape
from hdmf_zarr.model.json_values import dump_json
from hdmf_zarr.model.nodes import Buffer, Storage
from hdmf_zarr.places.file import File

#: For a URL: its file, and the offset and the size of the part that the URL names.
Resolver = Callable[[str], tuple[File, int, int]]


@dataclass
class ChunkLocations:
    #: By chunk number, as they stand in the JSON.
    inline: dict[int, Any]
    ranges: list[tuple[File, ChunkManifest]]

    @classmethod
    def of(cls, refs: dict[str, Any], metadata: Zarr2Metadata, resolve: Resolver) -> "ChunkLocations":
        """From an array's entries by name."""
        numbers = _numbers(list(refs), metadata).tolist()
        inline: dict[int, Any] = {}
        by_url: dict[str, list[Any]] = {}
        for number, value in zip(numbers, refs.values(), strict=True):
            if number < 0:
                continue
            if isinstance(value, list):
                url, offset, size = value
                by_url.setdefault(url, []).extend((number, offset, size))
            else:
                inline[number] = value
        ranges = []
        for url, cells in by_url.items():
            table = np.array(cells).reshape(-1, 3)
            if table.dtype.kind != "i":
                raise ValueError("a chunk's offset or size is not an integer, or is too large")
            file, start, size = resolve(url)
            check_ranges(table[:, 1], table[:, 2], file.location, size)
            columns = table[:, 0].copy(), table[:, 1] + start, table[:, 2].copy(), np.zeros(len(table), np.uint32)
            ranges.append((file, ChunkManifest(*columns).in_order()))
        return cls(inline, ranges)

    def numbers(self) -> np.ndarray:
        return np.sort(np.concatenate([np.array(list(self.inline), np.int64), *(x.numbers for _, x in self.ranges)]))

    def fetch(self, numbers: np.ndarray) -> dict[int, Buffer]:
        found = {number: inline_bytes(self.inline[number]) for number in numbers.tolist() if number in self.inline}
        for file, manifest in self.ranges:
            entries = manifest.entries(numbers)[1]
            found |= zip(entries.numbers.tolist(), file.read_ranges(entries.offsets, entries.sizes), strict=True)
        return found


def _numbers(chunk_names: list[str], metadata: Zarr2Metadata) -> np.ndarray:
    """-1 for a chunk outside the array, which shrinking it leaves behind."""
    if not chunk_names:
        return np.zeros(0, np.int64)
    rank, counts = max(1, len(metadata.shape)), metadata.grid or (1,)
    parts = metadata.separator.join(chunk_names).split(metadata.separator)
    digits = "".join(parts)
    if not (digits.isascii() and digits.isdigit()) or any(x.count(metadata.separator) != rank - 1 for x in chunk_names):
        raise ValueError("it has an entry whose name is not that of a chunk")
    coords = np.fromiter(map(int, parts), np.int64, len(parts)).reshape(-1, rank)
    return np.where((coords < counts).all(axis=1), grid.flatten(coords, counts), -1)


def inline_bytes(value: Any) -> bytes:
    if not isinstance(value, str):
        return dump_json(value).encode()
    return (
        base64.b64decode(value[len(names.BASE64) :], validate=True)
        if value.startswith(names.BASE64)
        else value.encode()
    )


class LindiSource(ChunkedSource):
    """Any array of an index, wherever its chunks lie."""

    def __init__(self, index: str, path: str, metadata: Zarr2Metadata, places: ChunkLocations, values: Values) -> None:
        super().__init__()
        self.shape, self.chunks = metadata.shape, metadata.chunks
        self.location, self.path, self._metadata, self._places, self._values = index, path, metadata, places, values
        self._pipeline = Pipeline(metadata)
        if self._pipeline.serializer["id"] not in (None, "json2", "vlen-utf8", "vlen-bytes"):
            raise ValueError(f"LINDI has no use for the codec {self._pipeline.serializer['id']}")
        #: Set by whoever has worked it out, from ``first_elements`` if need be.
        self.dtype = metadata.stored
        self.batch_size = batch_size(self.chunk_bytes, 16 * BATCH_BYTES)
        # Text and rows are one large chunk, which is read in many pieces, and may be too large for the cache.
        self._last: tuple[int, np.ndarray] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_last": None}

    def first_elements(self) -> np.ndarray:
        """The stored elements of the first chunk that there is."""
        found = self._places.fetch(self._places.numbers()[:1])
        with suppress(MissingCodecError):  # it fails when it is read
            for number, data in found.items():
                return self._stored(number, data)
        return np.zeros(0, object)

    def storage(self) -> Storage:
        size = sum(len(inline_bytes(value)) for value in self._places.inline.values())
        size += sum(int(manifest.sizes.sum()) for _, manifest in self._places.ranges)
        return Storage(size, self.chunks, None, self._metadata.named_codecs)

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        metadata = self._metadata
        return metadata.chunks, grid.unflatten(self._places.numbers(), metadata.grid)

    def load(self, chunks: list[Shape]) -> list[np.ndarray | None]:
        coords = np.array(chunks, np.int64).reshape(len(chunks), len(self.shape))
        numbers = grid.flatten(coords, self._metadata.grid).tolist()
        found = dict([last] if (last := self._last) else [])
        try:
            wanted = np.array([number for number in numbers if number not in found], np.int64)
            for number, data in self._places.fetch(wanted).items():
                found[number] = self._values.elements(self._stored(number, data), self.dtype)
                self._last = number, found[number]
        except HdmfZarrError:
            raise
        except MissingCodecError as error:
            raise InvalidStoreError(f"cannot read {self.path} in {self.location}: {error}") from error
        except Exception as error:
            raise damaged(self.location or "", f"a chunk of {self.path}: {error}") from error
        return list(map(found.get, numbers))

    @cached_property
    def fill(self) -> np.ndarray:  # type: ignore[override]
        fill = self._metadata.fill
        is_given = fill is not None and not self._metadata.stored.hasobject
        return self._values.elements(fill, self.dtype) if is_given else blank((), self.dtype)  # type: ignore[arg-type]

    def _extent(self, number: int) -> Region:
        metadata = self._metadata
        return grid.block_region(
            grid.unflatten(np.array([number]), metadata.grid)[0].tolist(), metadata.chunks, metadata.shape
        )

    def _stored(self, number: int, data: Buffer) -> np.ndarray:
        """A chunk's elements, less those outside the array."""
        metadata, inside = self._metadata, grid.region_shape(self._extent(number))
        # The last piece of a contiguous dataset ends where the dataset does.
        is_rows = not metadata.codecs and not metadata.is_fortran and inside[1:] == metadata.chunks[1:]
        if is_rows and len(data) == grid.nbytes(inside, metadata.stored):
            data = bytes(data).ljust(grid.nbytes(metadata.chunks, metadata.stored), b"\0")
        chunk = self._pipeline.decode(data)
        return chunk[grid.whole(inside)] if inside else chunk
