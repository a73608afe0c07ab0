"""One array of numbers in a sample, in either version of Zarr."""

import re
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from hdmf_zarr.codecs.compression import Buffer
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.errors import DamagedChunkError, InvalidStoreError
from hdmf_zarr.formats.zarr2.array_metadata import parse_metadata
from hdmf_zarr.formats.zarr2.codecs import Pipeline
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata, Document
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.places.place import Place

_TEXT_AND_RAW_TYPES = re.compile(r"string|bytes|variable_length_bytes|r\d+")


def holds_numbers(document: Document) -> bool:
    """False for text, raw bytes, dates and compounds. A type that is unknown counts, so that reading it is an error."""
    if document.get("zarr_format") == 2:
        dtype = document.get("dtype")
        return not isinstance(dtype, list) and str(dtype).lstrip("<>|=")[:1] not in tuple("OSUVMm")
    name = document.get("data_type")
    if isinstance(name, dict):
        if name.get("configuration"):
            return False
        name = name.get("name")
    return not _TEXT_AND_RAW_TYPES.fullmatch(str(name))


class Field(ABC):
    def __init__(self, name: str, place: Place, metadata: ArrayMetadata) -> None:
        self.name, self.place, self.metadata = name, place, metadata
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
        self._array = StoredArray(session, f"/{name}")
        super().__init__(name, session.place, self._array.metadata)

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
    def __init__(self, name: str, place: Place, document: Document) -> None:
        self._document = document
        try:
            found = parse_metadata(document)
            self._pipeline = Pipeline(found)
            self._pipeline.check_installed()
        except ValueError as error:
            raise InvalidStoreError(f"cannot read /{name} in {place.location}: {error}") from error
        assert found.fill is not None  # only arrays of objects lack one
        # The same grid, type and chunk keys in the terms of Zarr v3. The codecs stay with the pipeline.
        metadata = ArrayMetadata(
            found.shape, found.stored, found.stored, found.chunks, [], found.fill, None, None, "v2", found.separator
        )
        super().__init__(name, place, metadata)

    def load(self, chunks: list[Shape]) -> list[np.ndarray | None]:
        return [
            None if (data := self.place.read(self.key(chunk))) is None else self._decode(chunk, data)
            for chunk in chunks
        ]

    def _decode(self, chunk: Shape, data: Buffer) -> np.ndarray:
        try:
            return self._pipeline.decode(data)
        except Exception as error:
            what = f"chunk {self.metadata.object_name(chunk)} of /{self.name} in {self.place.location}"
            raise DamagedChunkError(f"{what} is damaged: {error}") from error

    def tensorstore_spec(self) -> dict[str, Any]:
        layout = {key: value for key, value in self._document.items() if key != "node_type"}
        return {"driver": "zarr", "metadata": layout}
