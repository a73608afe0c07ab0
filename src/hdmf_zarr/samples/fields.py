"""One array of numbers in a sample, in either version of Zarr."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.formats.zarr2.array import Zarr2Array, Zarr2Chunks
from hdmf_zarr.formats.zarr2.array_metadata import parse_metadata
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.snapshot import StoreSnapshot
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


@dataclass
class Field:
    """A source, and what the engines need to know of how it is stored."""

    name: str
    place: Place
    source: ChunkedSource
    #: Gives the key that holds a chunk.
    key_of: Callable[[Shape], str]
    is_sharded: bool
    #: All of a TensorStore spec but the place.
    spec: dict[str, Any]

    def __post_init__(self) -> None:
        self.shape, self.dtype, self.chunk_bytes = self.source.shape, self.source.dtype, self.source.chunk_bytes
        self.nbytes = grid.nbytes(self.shape, self.dtype)

    @classmethod
    def of_zarr3(cls, name: str, snapshot: StoreSnapshot) -> "Field":
        array = StoredArray(snapshot, f"/{name}")
        metadata, document = array.metadata, snapshot.documents[array.path]
        layout = {key: value for key, value in document.items() if key not in ("attributes", "dimension_names")}
        # Where there is a record of the chunks written, only we can tell whether an absent one is damage.
        spec = {"driver": "zarr3", "metadata": layout, "fill_missing_data_reads": metadata.record is None}
        return cls(
            name, snapshot.view, array, lambda chunk: array.key(array.object_of(chunk)), bool(metadata.sharding), spec
        )

    @classmethod
    def of_zarr2(cls, name: str, place: Place, document: Document) -> "Field":
        try:
            stored = Zarr2Chunks(place, f"/{name}", parse_metadata(document))
            stored.pipeline.check_installed()
        except ValueError as error:
            raise InvalidStoreError(f"cannot read /{name} in {place.location}: {error}") from error
        spec = {"driver": "zarr", "metadata": {key: value for key, value in document.items() if key != "node_type"}}
        return cls(name, place, Zarr2Array(stored, stored.metadata.stored), stored.key, False, spec)
