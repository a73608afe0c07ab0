"""The file that holds an index: a preamble, a compressed JSON header, and blobs that are read when needed."""

import json
import math
import struct
from typing import Any

import google_crc32c
import numpy as np

from hdmf_zarr.chunks.source import BATCH_BYTES, batch_size
from hdmf_zarr.codecs.chain import CRC32C, configuration
from hdmf_zarr.codecs.compression import BYTE_CODECS
from hdmf_zarr.codecs.equivalents import zstd
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.formats.table import INDEX_SIGNATURE
from hdmf_zarr.formats.zarr3.array import MetadataSource
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata
from hdmf_zarr.formats.zarr3.documents import MAX_DOCUMENT_BYTES
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.json_values import dump_json
from hdmf_zarr.model.nodes import Buffer, Codec, Storage
from hdmf_zarr.places.file import File

VERSION = 1
#: The magic, the version, the size of the header, the size of the blobs that opening needs, the size of the file.
_PREAMBLE = struct.Struct("<8sIQQQ")
_HEADER_CODECS: list[Codec] = [zstd(5), CRC32C]
_START = _PREAMBLE.size + 4


class Blobs:
    """The blobs of an index that is being written."""

    def __init__(self) -> None:
        self.parts: list[Buffer] = []
        self.size = self._eager_size = 0

    def add(self, data: Buffer, *, is_eager: bool = False) -> list[int]:
        """Its offset and size. Opening reads all up to the last eager blob, so those come first."""
        self.parts.append(data)
        self.size += len(data)
        self._eager_size = self.size if is_eager else self._eager_size
        return [self.size - len(data), len(data)]

    def pack(self, header: dict[str, Any]) -> list[Buffer]:
        """The parts of the whole file."""
        data: Buffer = dump_json(header).encode()
        for spec in _HEADER_CODECS:
            data = BYTE_CODECS[spec["name"]].encode(data, configuration(spec))
        preamble = _PREAMBLE.pack(INDEX_SIGNATURE, VERSION, len(data), self._eager_size, _START + len(data) + self.size)
        return [BYTE_CODECS["crc32c"].encode(preamble, {}), data, *self.parts]


class Container(File):
    """An open index file. As a byte source it gives the blobs, by their offsets from the first."""

    def __init__(self, file: File, head: bytes) -> None:
        self._file, self.location, self.gap, self.concurrency = file, file.location, file.gap, file.concurrency
        if len(head) < _START:
            raise damaged(self.location, "it is truncated")
        _, version, header_size, eager_size, size = _PREAMBLE.unpack_from(head)
        if version > VERSION:
            raise InvalidStoreError(
                f"cannot read the index {self.location}: it has format version {version}, "
                f"and this release reads up to {VERSION}"
            )
        self._start = _START + header_size
        is_whole = google_crc32c.value(head[: _PREAMBLE.size]) == int.from_bytes(
            head[_PREAMBLE.size : _START], "little"
        )
        if not is_whole or self._start + eager_size > size or header_size > MAX_DOCUMENT_BYTES:
            raise damaged(self.location, "its preamble is unreadable")
        if size != file.size:
            raise damaged(self.location, f"it has {file.size} bytes where {size} are due")
        self.size = size - self._start
        missing = self._start + eager_size - len(head)
        self._head = head + bytes(file.read(len(head), missing)) if missing > 0 else head

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_head": b""}

    def header(self) -> Any:
        data: Buffer = self._head[_START : self._start]
        try:
            for spec in reversed(_HEADER_CODECS):
                data = BYTE_CODECS[spec["name"]].decode(data, configuration(spec), MAX_DOCUMENT_BYTES)
            return json.loads(bytes(data))
        except (ValueError, RuntimeError) as error:
            raise damaged(self.location, f"its header is unreadable: {error}") from error

    def read(self, offset: int, size: int) -> Buffer:
        start = self._start + offset
        return self._head[start : start + size] if start + size <= len(self._head) else self._file.read(start, size)

    def places(self, rows: Any, width: int = 2) -> np.ndarray:
        """A table from the header whose rows end in a blob's offset and size."""
        table = np.array(rows, np.int64).reshape(len(rows), width)
        if (table < 0).any() or (table[:, -2] > self.size - table[:, -1]).any():
            raise ValueError("it points past the end of the index")
        return table


def damaged(location: str, cause: str) -> InvalidStoreError:
    return InvalidStoreError(f"the index {location} is damaged: {cause}")


class InlineSource(MetadataSource):
    """An array whose chunks lie in the index itself. ``blobs`` has the place of each, in row-major order."""

    batch_size = property(lambda self: batch_size(self.chunk_bytes, 16 * BATCH_BYTES))  # type: ignore[assignment]

    def __init__(self, container: Container, path: str, metadata: ArrayMetadata, blobs: Any) -> None:
        super().__init__()
        self._container, self.path, self.metadata, self.location = container, path, metadata, container.location
        self._blobs = container.places(blobs)
        if metadata.sharding or len(self._blobs) != math.prod(metadata.object_grid):
            raise ValueError("its chunks do not go with its shape")

    def storage(self) -> Storage:
        return super().storage()._replace(nbytes=int(self._blobs[:, 1].sum()))

    def object_of(self, chunk: Shape) -> Shape:
        return ()

    def load(self, chunks: list[Shape]) -> list[np.ndarray]:
        coords = np.array(chunks, np.int64).reshape(len(chunks), len(self.shape))
        places = self._blobs[grid.flatten(coords, self.metadata.object_grid)]
        return list(map(self._decode, chunks, self._container.read_ranges(*places.T)))

    def _decode(self, chunk: Shape, data: Buffer) -> np.ndarray:
        try:
            return self.metadata.decode_chunk(data)
        except Exception as error:
            raise damaged(self._container.location, f"chunk {chunk} of {self.path}: {error}") from error
