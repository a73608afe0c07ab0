"""One array of numbers in a sample, in either version of Zarr."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numcodecs
import numpy as np
from numcodecs.compat import ensure_contiguous_ndarray

from hdmf_zarr.arrays.editable import open_array
from hdmf_zarr.errors import DamagedChunkError, InvalidStoreError
from hdmf_zarr.model import grid
from hdmf_zarr.model.array_metadata import ArrayMetadata, Document
from hdmf_zarr.model.codecs import codec, serializer_for
from hdmf_zarr.model.compression import BYTE_CODECS, MAX_CHUNK_BYTES, Buffer
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.storage.base import Storage
from hdmf_zarr.storage.session import Session

_TEXT_TYPES = ("string", "bytes", "variable_length_bytes")
# Beside the compressors, the codecs that only compute. Others, such as pickle, would run what a store tells them to.
_NUMBER_FILTERS = ("astype", "bitround", "delta", "fixedscaleoffset", "packbits", "pcodec", "quantize", "zfpy")


def holds_numbers(document: Document) -> bool:
    """False for text, dates and compounds. A type that is unknown counts, so that reading it is an error."""
    if document.get("zarr_format") == 2:
        dtype = document.get("dtype")
        return not isinstance(dtype, list) and str(dtype).lstrip("<>|=")[:1] not in tuple("OSUVMm")
    return not isinstance(document.get("data_type"), dict) and document.get("data_type") not in _TEXT_TYPES


class Field(ABC):
    def __init__(self, name: str, storage: Storage, metadata: ArrayMetadata) -> None:
        self.name, self.storage, self.metadata = name, storage, metadata
        self.nbytes = grid.nbytes(metadata.shape, metadata.dtype)
        self.chunk_bytes = grid.nbytes(metadata.chunks, metadata.dtype)

    def key(self, coords: Shape) -> str:
        """The key of a shard, or of a chunk where there are no shards."""
        return f"{self.name}/{self.metadata.object_name(coords)}"

    @abstractmethod
    def load(self, chunks: list[Shape]) -> list[np.ndarray | None]:
        """Decode chunks of one object. ``None`` is a chunk that was never written."""

    @abstractmethod
    def tensorstore_spec(self) -> dict[str, Any]:
        """All of a TensorStore spec but the place."""


class V3Field(Field):
    def __init__(self, name: str, session: Session) -> None:
        self._array = open_array(session, f"/{name}")
        super().__init__(name, session.storage, self._array.metadata)

    def load(self, chunks: list[Shape]) -> list[np.ndarray | None]:
        found = self._array.fetch(np.array(chunks, np.int64))
        return [
            None if data is None else self._array.decode(chunk, data) for chunk, data in zip(chunks, found, strict=True)
        ]

    def tensorstore_spec(self) -> dict[str, Any]:
        document = self._array.document
        layout = {key: value for key, value in document.items() if key not in ("attributes", "dimension_names")}
        # Where there is a record of the chunks written, only we can tell whether an absent one is damage.
        return {"driver": "zarr3", "metadata": layout, "fill_missing_data_reads": self.metadata.record is None}


class V2Field(Field):
    def __init__(self, name: str, storage: Storage, document: Document) -> None:
        self._document = document
        try:
            super().__init__(name, storage, ArrayMetadata.from_document(_as_v3(document)))
            self._order = {"C": "C", "F": "F"}[document.get("order", "C")]
            filters = document.get("filters") or []
            limit = MAX_CHUNK_BYTES if filters else self.chunk_bytes
            self._decoders = [_decoder(spec, limit) for spec in (document.get("compressor"), *filters[::-1]) if spec]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InvalidStoreError(f"cannot read /{name} in {storage.location}: {error!r}") from error

    def load(self, chunks: list[Shape]) -> list[np.ndarray | None]:
        return [
            None if (data := self.storage.read(self.key(chunk))) is None else self._decode(chunk, data)
            for chunk in chunks
        ]

    def _decode(self, chunk: Shape, data: Buffer) -> np.ndarray:
        metadata = self.metadata
        try:
            for decode in self._decoders:
                data = ensure_contiguous_ndarray(decode(data)).view(np.uint8).data
            values = np.frombuffer(data, metadata.stored, math.prod(metadata.chunks))
            if len(data) != values.nbytes:
                raise ValueError(f"it holds {len(data)} bytes where {values.nbytes} are due")
            return values.reshape(metadata.chunks, order=self._order)  # type: ignore[call-overload]
        except Exception as error:
            what = f"chunk {metadata.object_name(chunk)} of /{self.name} in {self.storage.location}"
            raise DamagedChunkError(f"{what} is damaged: {error}") from error

    def tensorstore_spec(self) -> dict[str, Any]:
        layout = {key: value for key, value in self._document.items() if key != "node_type"}
        return {"driver": "zarr", "metadata": layout}


def _as_v3(document: Document) -> Document:
    """The same shape, type, chunk keys and fill value, without the codecs."""
    dtype, fill = np.dtype(document["dtype"]), document.get("fill_value")
    zero = {"b": False, "c": [0, 0]}.get(dtype.kind, 0)
    return {
        "shape": document["shape"],
        "data_type": dtype.name,
        "chunk_grid": codec("regular", chunk_shape=document["chunks"]),
        "chunk_key_encoding": codec("v2", separator=document.get("dimension_separator") or "."),
        "fill_value": zero if fill is None else bool(fill) if dtype.kind == "b" else fill,
        "codecs": [serializer_for(dtype)],
    }


def _decoder(spec: dict[str, Any], limit: int) -> Callable[[Buffer], Any]:
    if bounded := BYTE_CODECS.get(f"numcodecs.{spec['id']}"):
        return lambda data: bounded.decode(data, spec, limit)
    if spec["id"] not in _NUMBER_FILTERS:
        raise ValueError(f"the codec {spec['id']!r} is not supported")
    return numcodecs.get_codec(spec).decode
