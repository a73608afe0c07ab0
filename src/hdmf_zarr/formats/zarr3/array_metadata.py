"""The ``zarr.json`` of an array."""

import math
import re
from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import google_crc32c
import numpy as np

from hdmf_zarr.codecs.chain import Chain, byte_order, check_settings, codec, configuration, decoding_settings
from hdmf_zarr.codecs.compression import MAX_CHUNK_BYTES
from hdmf_zarr.formats.zarr3.record import UNKNOWN, ChunkRecord
from hdmf_zarr.formats.zarr3.shards import MAX_CHUNKS_IN_SHARD, ShardFormat
from hdmf_zarr.model import attributes as names
from hdmf_zarr.model.dtypes import (
    REFERENCE,
    Kind,
    describe,
    fields_of,
    from_description,
    holds,
    kind_of,
    logical_dtype,
    reference_fields,
)
from hdmf_zarr.model.elements import (
    ElementCoder,
    data_type_from_json,
    data_type_to_json,
    fill_from_json,
    fill_to_json,
    has_zarr_type,
    zarr_knows_struct,
)
from hdmf_zarr.model.grid import Shape, grid_shape
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import Buffer, Codec

Document = dict[str, Any]

REFERENCE_DTYPE = "object_reference"
_KEPT_NOTES = ("attributes", "history", "base")
MAX_AXES = 32
MAX_ELEMENT_BYTES = 1 << 26
# An index must have a size that is known beforehand.
_INDEX_CODECS = re.compile("(transpose )*bytes( crc32c)*")
_KNOWN_KEYS = frozenset(
    [
        "zarr_format",
        "node_type",
        "shape",
        "data_type",
        "chunk_grid",
        "chunk_key_encoding",
        "fill_value",
        "codecs",
        "attributes",
        "dimension_names",
        "storage_transformers",
    ]
)


@dataclass(frozen=True, eq=False)
class ArrayMetadata:
    """An array's layout. An *object* is what one key holds: a shard, or a chunk where there are no shards."""

    shape: Shape
    dtype: np.dtype
    stored: np.dtype
    chunks: Shape
    codecs: list[Codec]
    stored_fill: np.ndarray
    sharding: ShardFormat | None = None
    record: ChunkRecord | None = None
    key_encoding: str = "default"
    separator: str = "."
    is_escaped: bool = True
    # The writer chose these chunks on purpose, so they stay as they are when the array grows.
    chunks_are_pinned: bool = False
    # How a compound is spelled. An array keeps that, so that whoever could read it still can.
    is_struct: bool | None = None

    @cached_property
    def object_shape(self) -> Shape:
        if self.sharding is None:
            return self.chunks
        return tuple(step * count for step, count in zip(self.chunks, self.sharding.grid, strict=True))

    @cached_property
    def object_grid(self) -> Shape:
        return grid_shape(self.shape, self.object_shape)

    @cached_property
    def coder(self) -> ElementCoder:
        return ElementCoder(self.dtype, self.stored, self.is_escaped)

    @cached_property
    def chain(self) -> Chain:
        return Chain(self.codecs, self.stored, self.chunks, self.stored_fill)

    @cached_property
    def fill(self) -> np.ndarray:
        return self.coder.decode(self.stored_fill)

    def __reduce__(self) -> Any:
        return ArrayMetadata.from_document, (self.to_document({}),)

    @cached_property
    def has_checksums(self) -> bool:
        """Whether an object's last bytes stand for all of it. The crc32c of what ends in one is always the same."""
        *_, inner, last = ["", *(spec["name"] for spec in self.codecs)]
        return last == "crc32c" and "crc32c" not in inner and not (self.sharding and self.sharding.index_first)

    def checksum(self, tail: Buffer) -> int:
        """What the record has for an object that ends in these bytes."""
        if not self.has_checksums:
            return UNKNOWN
        if self.sharding:
            return int(google_crc32c.value(self.sharding.table_in(tail))) or 1
        return int.from_bytes(tail[-4:], "little") or 1

    def pack(self, chunks: Iterable[tuple[int, Buffer]]) -> Iterable[Buffer]:
        """The parts of the object that holds these encoded chunks, each given with its slot."""
        if self.sharding:
            return self.sharding.pack(chunks, with_table=self.has_checksums)
        return [data for _, data in chunks]

    def object_name(self, coords: Shape) -> str:
        return chunk_name(coords, self.key_encoding, self.separator)

    def object_coords(self, name: str) -> Shape | None:
        return chunk_coords(name, len(self.shape), self.key_encoding, self.separator)

    def locate(self, chunk: Shape) -> tuple[Shape, int]:
        """The object that holds a chunk, and the chunk's slot in it."""
        if self.sharding is None:
            return chunk, 0
        slot, coords = 0, []
        for position, count in zip(chunk, self.sharding.grid, strict=True):
            coords.append(position // count)
            slot = slot * count + position % count
        return tuple(coords), slot

    def encode_chunk(self, values: np.ndarray) -> Any:
        """Encode the values of one chunk, padding them if they lie at the array's edge."""
        stored = self.coder.encode(values)
        if stored.shape != self.chunks:
            padded = np.full(self.chunks, self.stored_fill, self.stored)
            padded[tuple(map(slice, stored.shape))] = stored
            stored = padded
        return self.chain.encode(stored)

    def decode_chunk(self, data: Any) -> np.ndarray:
        return self.coder.decode(self.chain.decode(data))

    def same_encoding(self, other: "ArrayMetadata") -> bool:
        """Whether an object written for one array decodes to the same values in the other."""
        return self._decoding() == other._decoding()

    def _decoding(self) -> tuple[Any, ...]:
        """What decoding depends on, without the spelling that zarr-python changes when it rewrites a document."""
        codecs = [decoding_settings(spec, self.stored) for spec in self.codecs]
        index = self.sharding and (
            self.sharding.index_first,
            [decoding_settings(spec, np.dtype("u8")) for spec in self.sharding.index_codecs],
        )
        keys = self.key_encoding, self.separator
        return (
            self.stored,
            self.chunks,
            self.object_shape,
            codecs,
            index,
            keys,
            fill_to_json(self.stored_fill, self.stored),
        )

    def to_document(self, attributes: dict[str, Any]) -> Document:
        """The document, around JSON attributes. What they say about the array's layout is replaced."""
        return self._layout_fields | {"attributes": self._with_own_attributes(attributes)}

    @cached_property
    def _layout_fields(self) -> Document:
        codecs = self.codecs
        if self.sharding:
            index = {"index_codecs": list(self.sharding.index_codecs)}
            location = "start" if self.sharding.index_first else "end"
            codecs = [
                codec(
                    "sharding_indexed", chunk_shape=list(self.chunks), codecs=codecs, **index, index_location=location
                )
            ]
        as_struct = bool(self.stored.names and (zarr_knows_struct() if self.is_struct is None else self.is_struct))
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": data_type_to_json(self.stored, as_struct=as_struct),
            "chunk_grid": codec("regular", chunk_shape=list(self.object_shape)),
            "chunk_key_encoding": codec(self.key_encoding, separator=self.separator),
            "fill_value": fill_to_json(self.stored_fill, _packed(self.stored, self.codecs), as_struct=as_struct),
            "codecs": codecs,
        }

    def _with_own_attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        own: dict[str, Any] = {}
        if self.stored.names is None:
            is_reference = kind_of(self.dtype) is Kind.REFERENCE
            own[names.DTYPE] = (
                REFERENCE_DTYPE if is_reference else "str" if self.stored.kind in "OUS" else self.stored.name
            )
        elif references := reference_fields(self.dtype):
            own[names.REFERENCE_FIELDS] = references
        reserved = {key: value for key, value in attributes.get(names.RESERVED, {}).items() if key in _KEPT_NOTES}
        is_rich = self.dtype.kind in "OV" or self.dtype.metadata or self.stored.kind != self.dtype.kind
        # A serializer such as pcodec has no byte order.
        is_rich = is_rich or self.stored.byteorder != self.dtype.byteorder == ">"
        if is_rich and (description := describe(self.dtype)) != describe(_declared_dtype(self.stored, own)):
            reserved["dtype"] = description
        if self.record is not None:
            reserved["chunks"] = self.record.to_json(self.object_shape, self.shape)
            reserved |= {} if self.separator == "." else {"separator": self.separator}
        if self.chunks_are_pinned:
            reserved["pinned"] = True
        if self.is_escaped and self.dtype.hasobject:
            reserved["escaped"] = True
        kept = {
            name: value
            for name, value in attributes.items()
            if name not in (names.RESERVED, names.DTYPE, names.REFERENCE_FIELDS)
        }
        return own | kept | ({names.RESERVED: reserved} if reserved else {})

    @classmethod
    def from_document(cls, document: Document) -> "ArrayMetadata":
        """Parse and check a document. Whatever is wrong with it is a ``ValueError``."""
        try:
            return _parse(document)
        except ValueError:
            raise
        except MALFORMED as error:
            raise ValueError(f"its metadata is malformed ({type(error).__name__}: {error})") from error


def check_extensions(document: Document, known: Set[str]) -> None:
    for key in document.keys() - known:
        if document[key] in (None, [], {}):
            continue
        if not isinstance(document[key], dict) or document[key].get("must_understand") is not False:
            raise ValueError(f"it needs the unknown extension {key!r:.80}")


def _parse(document: Document) -> ArrayMetadata:
    check_extensions(document, _KNOWN_KEYS)
    if document.get("storage_transformers") or document["chunk_grid"]["name"] != "regular":
        found = document.get("storage_transformers") or document["chunk_grid"]["name"]
        raise ValueError(f"only regular chunk grids without storage transformers are supported, not {found!r:.80}")
    shape = _shape(document["shape"], minimum=0)
    chunks = object_shape = _shape(configuration(document["chunk_grid"])["chunk_shape"], minimum=int(0 not in shape))
    chunks = object_shape = tuple(max(1, step) for step in chunks)
    codecs, sharding = _codecs(document["codecs"]), None
    if [spec["name"] for spec in codecs] == ["sharding_indexed"]:
        config = configuration(codecs[0])
        chunks, codecs = _shape(config["chunk_shape"], minimum=1), _codecs(config["codecs"])
        sharding = _shard_format(config, object_shape, chunks)
    stored = data_type_from_json(document["data_type"])
    if stored.names is None and stored.kind != "O" and _is_big_endian(codecs):
        stored = stored.newbyteorder(">")
    if len(chunks) != len(shape) or math.prod(filter(None, shape)) >= 2**63:
        raise ValueError(f"the shape {shape} is too large, or does not go with the chunks {chunks}")
    if math.prod(chunks) * stored.itemsize > MAX_CHUNK_BYTES or stored.itemsize > MAX_ELEMENT_BYTES:
        raise ValueError("a chunk is over the limit of 4 GiB, or an element over that of 64 MiB")
    if (codecs[0]["name"] == "bytes" and stored.kind == "O") or (
        codecs[0]["name"].startswith("vlen") and stored.kind != "O"
    ):
        raise ValueError("its codecs do not go with its data type")
    encoding = _codecs([document["chunk_key_encoding"]])[0]
    separator = configuration(encoding).get("separator", "." if encoding["name"] == "v2" else "/")
    if encoding["name"] not in ("default", "v2") or separator not in (".", "/"):
        raise ValueError(f"unsupported chunk key encoding {encoding!r:.80}")
    attributes = document.get("attributes") or {}
    reserved = attributes.get(names.RESERVED, {})
    dtype = _declared_dtype(stored, attributes)
    if "dtype" in reserved and _can_store(described := from_description(reserved["dtype"]), stored):
        dtype = described
    # Another writer that copies our attributes along with the values does not keep our chunk keys.
    is_ours = (encoding["name"], separator) == ("default", reserved.get("separator", "."))
    return ArrayMetadata(
        shape,
        dtype,
        stored,
        chunks,
        codecs,
        fill_from_json(document["fill_value"], _packed(stored, codecs)).astype(stored),
        sharding,
        ChunkRecord.from_json(reserved.get("chunks"), object_shape, shape) if is_ours else None,
        encoding["name"],
        separator,
        is_escaped=bool(reserved.get("escaped")),
        chunks_are_pinned=bool(reserved.get("pinned")),
        is_struct=document["data_type"]["name"] == "struct" if stored.names else None,
    )


def _is_big_endian(codecs: list[Codec]) -> bool:
    return configuration(next((spec for spec in codecs if spec["name"] != "transpose"), {})).get("endian") == "big"


def _packed(stored: np.dtype, codecs: list[Codec]) -> np.dtype:
    """A compound's fill value in base64 has the byte order of its chunks."""
    return stored.newbyteorder(byte_order(codecs)) if stored.names else stored


def _shape(lengths: Any, minimum: int) -> Shape:
    is_sound = isinstance(lengths, list | tuple) and all(type(n) is int and minimum <= n < 2**63 for n in lengths)
    if not is_sound or len(lengths) > MAX_AXES:
        raise ValueError(f"{lengths!r:.80} is not a shape of at most {MAX_AXES} axes")
    return tuple(lengths)


def _codecs(specs: Any) -> list[Codec]:
    codecs = [{"name": spec} if isinstance(spec, str) else spec for spec in specs]
    if not codecs or not all(
        isinstance(spec["name"], str) and isinstance(configuration(spec), dict) for spec in codecs
    ):
        raise ValueError("its codecs are malformed")
    for spec in codecs:
        check_settings(spec)
    return codecs


def _shard_format(config: dict[str, Any], object_shape: Shape, chunks: Shape) -> ShardFormat:
    index_codecs, location = _codecs(config["index_codecs"]), config.get("index_location", "end")
    if location not in ("start", "end"):
        raise ValueError(f"a shard's index cannot lie at {location!r:.40}")
    sharding = ShardFormat(grid_shape(object_shape, chunks), index_codecs, location == "start")
    if (
        any(outer % inner for outer, inner in zip(object_shape, chunks, strict=True))
        or sharding.slots > MAX_CHUNKS_IN_SHARD
    ):
        raise ValueError(f"shards of {object_shape} do not go with chunks of {chunks}")
    if not _INDEX_CODECS.fullmatch(" ".join(spec["name"] for spec in index_codecs)):
        raise ValueError("unsupported codecs for a shard's index")
    return sharding


def _declared_dtype(stored: np.dtype, attributes: dict[str, Any]) -> np.dtype:
    """The element type according to the attributes that hdmf-zarr 0.14 reads."""
    if stored.names is None:
        is_reference = attributes.get(names.DTYPE) in (REFERENCE_DTYPE, "object") and stored.kind in "OU"
        return REFERENCE if is_reference else _element_type(stored)
    references = attributes.get(names.REFERENCE_FIELDS, ())
    fields = fields_of(stored)
    return np.dtype(
        [
            (name, REFERENCE if name in references and field.kind == "U" else _element_type(field))
            for name, field in fields
        ]
    )


def _element_type(stored: np.dtype) -> np.dtype:
    """Dates that are written become text, as NWB has them. Those that are stored as NumPy's stay so."""
    if stored.names is not None:
        return np.dtype([(name, _element_type(field)) for name, field in fields_of(stored)])
    return stored if stored.kind == "M" else logical_dtype(stored)


def _can_store(dtype: np.dtype, stored: np.dtype) -> bool:
    # Format 1 has durations as JSON texts.
    if not has_zarr_type(dtype) or (stored.kind == "O" and holds(dtype, Kind.OPAQUE)):
        return stored.kind == "O" and dtype.subdtype is None and dtype.itemsize <= MAX_ELEMENT_BYTES
    if dtype.names is not None:
        return dtype.names == stored.names and all(_can_store(dtype[name], stored[name]) for name in dtype.names)
    return stored.kind in "OUS" if dtype.kind == "O" else dtype.newbyteorder("<") == stored.newbyteorder("<")


def chunk_name(coords: Shape, encoding: str, separator: str) -> str:
    if encoding == "v2":
        return separator.join(map(str, coords)) or "0"
    return separator.join(("c", *map(str, coords)))


def chunk_coords(name: str, rank: int, encoding: str, separator: str) -> Shape | None:
    """The inverse of ``chunk_name``, or ``None`` for a name that it never gives."""
    parts = name.split(separator)[encoding != "v2" :] if rank else []
    if len(parts) != rank or not all(part.isascii() and part.isdigit() for part in parts):
        return None
    coords = tuple(map(int, parts))
    return coords if chunk_name(coords, encoding, separator) == name else None
