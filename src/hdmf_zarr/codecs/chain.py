"""A chain of Zarr v3 codecs, run without zarr-python's event loop."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any, Literal

import numcodecs
import numpy as np
from numcodecs.blosc import list_compressors

from hdmf_zarr.codecs.compression import BLOSC_SHUFFLES, BYTE_CODECS, CHECKSUMS, MAX_CHUNK_BYTES
from hdmf_zarr.codecs.numbers import (
    PCODEC,
    axis_order,
    decode_pcodec,
    encode_pcodec,
    has_pcodec,
    suits_pcodec,
)
from hdmf_zarr.model.elements import blank, data_type_to_json, fill_to_json
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import Buffer, Codec
from hdmf_zarr.model.text import as_bytes, object_array
from hdmf_zarr.runtime.extras import lack_of

CRC32C: Codec = {"name": "crc32c"}
_TEXT_SERIALIZERS = {"vlen-utf8": numcodecs.VLenUTF8(), "vlen-bytes": numcodecs.VLenBytes()}
SERIALIZERS = frozenset({"bytes", *_TEXT_SERIALIZERS})
#: Those of numcodecs that make Python objects of bytes.
OBJECT_CODECS = frozenset({"vlen-utf8", "vlen-bytes", "vlen-array", "json2", "msgpack2", "pickle"})

_SETTINGS: dict[str, Container[Any]] = {
    "endian": ("little", "big"),
    "level": range(-(2**17), 23),
    "clevel": range(10),
    "cname": ("blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd"),
    "shuffle": (*BLOSC_SHUFFLES, -1, 0, 1, 2),
    "checksum": (False, True),
    "location": ("start", "end"),
    **dict.fromkeys(("typesize", "elementsize", "blocksize", "acceleration"), range(2**31)),
}


class MissingCodecError(ValueError):
    """A codec is not installed, or refuses its settings. The chunks may well be sound."""


def codec(name: str, **configuration: Any) -> Codec:
    return {"name": name, "configuration": configuration}


def configuration(spec: Codec) -> dict[str, Any]:
    return spec.get("configuration") or {}


def settings(spec: Codec) -> dict[str, Any]:
    """Some codecs of other packages keep them beside their name, and not in a configuration."""
    beside = {key: value for key, value in spec.items() if key not in ("name", "configuration", "must_understand")}
    return beside | configuration(spec)


def is_native(codecs: Sequence[Codec]) -> bool:
    """Whether the chain is a plain serializer, and codecs on bytes that this package runs itself."""
    return codecs[0]["name"] in SERIALIZERS and all(spec["name"] in BYTE_CODECS for spec in codecs[1:])


def is_for_signals(codecs: Sequence[Codec]) -> bool:
    """Whether the chain would be native but for a ``transpose`` or pcodec. This package runs those too, on numbers."""
    rest = codecs[codecs[0]["name"] == "transpose" :]
    packs_numbers = bool(rest) and rest[0]["name"] in ("bytes", PCODEC)
    return packs_numbers and not is_native(codecs) and all(spec["name"] in BYTE_CODECS for spec in rest[1:])


def flattened(codecs: Iterable[Any]) -> Iterator[Codec]:
    """With the codecs inside each shard in its place. It passes over what is malformed."""
    for spec in codecs:
        match spec:
            case {"name": "sharding_indexed", "configuration": {"codecs": list(inner)}}:
                yield from flattened(inner)
            case {"name": str()}:
                yield spec


def byte_order(codecs: Sequence[Codec]) -> Literal["<", ">"]:
    orders = (configuration(spec).get("endian") for spec in flattened(codecs) if spec["name"] == "bytes")
    return ">" if "big" in orders else "<"


def _little_endian(spec: Any) -> Any:
    match spec:
        case {"name": "sharding_indexed", "configuration": {"codecs": list(inner)} as config}:
            return spec | {"configuration": config | {"codecs": list(map(_little_endian, inner))}}
        case {"name": "bytes"}:
            return codec("bytes", endian="little")
    return spec


def short_name(spec: Codec) -> str:
    """The name that a core codec shares with its twin in numcodecs."""
    return str(spec["name"]).removeprefix("numcodecs.")


def check_settings(spec: Codec) -> None:
    """Refuse settings that make no sense for a codec that this package runs itself."""
    if spec["name"] in BYTE_CODECS or spec["name"] in SERIALIZERS:
        for name, value in configuration(spec).items():
            allowed = _SETTINGS.get(name)
            if (
                allowed
                and value is not None
                and not (isinstance(value, int if isinstance(allowed, range) else int | str) and value in allowed)
            ):
                raise ValueError(f"the codec {spec['name']} cannot have {name} = {value!r:.40}")


def decoding_settings(spec: Codec, stored: np.dtype) -> tuple[str, Any]:
    """A codec's name, and those of its settings that a chunk does not carry itself."""
    if spec["name"] == "bytes":
        return "bytes", stored.itemsize > 1 and configuration(spec).get("endian") == "big"
    describes_itself = short_name(spec) in ("blosc", "zstd", "gzip", "zlib", "pcodec")
    return spec["name"], {} if describes_itself else settings(spec)


def serializer_for(stored: np.dtype) -> Codec:
    if stored.kind == "O":
        return codec("vlen-utf8")
    return codec("bytes", endian="big" if stored.str[0] == ">" else "little")


def without_checksums(codecs: Sequence[Codec]) -> list[Codec]:
    return [spec for spec in codecs if spec["name"] not in CHECKSUMS]


def compressors_of(codecs: Sequence[Codec]) -> list[Codec]:
    return [spec for spec in without_checksums(codecs) if spec["name"] in BYTE_CODECS]


class Chain:
    """Encodes and decodes whole chunks of one shape and stored type.

    A codec may depend on the array's ``fill``: a shard inside a chunk leaves out the parts that hold nothing else.
    """

    def __init__(self, codecs: Sequence[Codec], stored: np.dtype, shape: Shape, fill: np.ndarray | None = None) -> None:
        self.codecs, self.stored, self.shape, self._fill = list(codecs), stored, shape, fill
        self._count = math.prod(shape)
        self._is_native, self._order = is_native(codecs), None
        if is_for_signals(codecs) and stored.kind in "biufc":
            self._order = axis_order(codecs[0], len(shape))
            codecs = codecs[self._order is not None :]
            self._is_native = suits_pcodec(stored) if codecs[0]["name"] == PCODEC else is_native(codecs)
        self._serializer, self._settings = codecs[0]["name"], configuration(codecs[0])
        self._stages = [(BYTE_CODECS[spec["name"]], configuration(spec)) for spec in codecs[1:] if self._is_native]
        self._wire = stored if stored.kind == "O" else stored.newbyteorder(byte_order(codecs))

    def encode(self, values: np.ndarray) -> Buffer:
        if not self._is_native:
            return self._encode_with_zarr(values)
        if self._order:
            values = values.transpose(self._order)
        if self._serializer == "bytes":
            data: Buffer = np.ascontiguousarray(values, self._wire).reshape(-1).view(np.uint8).data
        elif self._serializer == PCODEC:
            data = encode_pcodec(np.ascontiguousarray(values, self._pcodec_dtype()).reshape(-1), self._settings)
        elif self._serializer == "vlen-bytes":
            data = _TEXT_SERIALIZERS["vlen-bytes"].encode(object_array([as_bytes(item) for item in values.flat], (-1,)))
        else:
            data = _TEXT_SERIALIZERS["vlen-utf8"].encode(np.array(values, dtype=object).reshape(-1))
        for stage, config in self._stages:
            data = stage.encode(data, config)
        return data

    def decode(self, data: Buffer, skipped: int = 0) -> np.ndarray:
        """The values, perhaps read-only and in any memory order.

        Bit ``i`` of ``skipped`` leaves out byte codec ``i``, as in HDF5.
        """
        if not self._is_native:
            return self._decode_with_zarr(data)
        size = self._count * self.stored.itemsize if self._serializer == "bytes" else MAX_CHUNK_BYTES
        for position in reversed(range(len(self._stages))):
            if not skipped >> position & 1:
                stage, config = self._stages[position]
                if config.get("cname") == "snappy" and "snappy" not in list_compressors():
                    raise MissingCodecError("it needs Blosc's snappy, which this build of numcodecs lacks")
                # An inner compressor can make data a little larger.
                data = stage.decode(data, config, size + (size // 64 + 1024 if position else 0))
        if self._serializer == "bytes":
            if len(data) != size:
                raise ValueError(f"it holds {len(data)} bytes where {size} are due")
            return self._arranged(np.frombuffer(data, self._wire))
        if self._serializer == PCODEC:
            return self._arranged(decode_pcodec(data, self._pcodec_dtype(), self._count))
        if len(data) < 4 * (self._count + 1) or int.from_bytes(data[:4], "little") != self._count:
            raise ValueError(f"it does not hold {self._count} strings")
        decoded: np.ndarray = _TEXT_SERIALIZERS[self._serializer].decode(data)
        return decoded.reshape(self.shape)

    def _arranged(self, flat: np.ndarray) -> np.ndarray:
        if not self._order:
            return flat.reshape(self.shape)
        return flat.reshape([self.shape[axis] for axis in self._order]).transpose(np.argsort(self._order).tolist())

    def _pcodec_dtype(self) -> np.dtype:
        if not has_pcodec():
            raise MissingCodecError(lack_of("pcodec", "its codec"))
        return self.stored.newbyteorder("=")

    def _one_chunk_array(self, contents: dict[str, Any]) -> Any:
        """Codecs that we do not run ourselves go through zarr-python, as an array of this one chunk."""
        import zarr
        from zarr.storage import MemoryStore, StorePath

        from hdmf_zarr.codecs.plugins import introduce_to_zarr

        fill = blank((), self.stored) if self._fill is None else self._fill
        document = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": data_type_to_json(self.stored),
            "chunk_grid": codec("regular", chunk_shape=list(self.shape)),
            "chunk_key_encoding": codec("default", separator="."),
            "fill_value": fill_to_json(self._for_zarr(fill), self.stored),
            "codecs": list(map(_little_endian, self.codecs)) if self.stored.names else self.codecs,
        }
        try:
            introduce_to_zarr(self.codecs)
            array = zarr.Array.from_dict(StorePath(MemoryStore(contents)), document)  # type: ignore[arg-type]
        except Exception as error:
            names = [spec["name"] for spec in self.codecs]
            raise MissingCodecError(f"zarr-python cannot run the codecs {names!r:.200}: {error}") from error
        return array.with_config({"write_empty_chunks": True})

    def _for_zarr(self, values: np.ndarray) -> np.ndarray:
        """Not every zarr release swaps the bytes of a compound, so it gets them swapped, as little-endian ones."""
        return values.astype(self._wire).view(self.stored) if self.stored.names else values

    def _encode_with_zarr(self, values: np.ndarray) -> bytes:
        contents: dict[str, Any] = {}
        self._one_chunk_array(contents)[...] = self._for_zarr(values)
        (chunk,) = contents.values()
        return bytes(chunk.to_bytes())

    def _decode_with_zarr(self, data: Buffer) -> np.ndarray:
        from zarr.buffer.cpu import Buffer as ZarrBuffer

        array = self._one_chunk_array({"c" + ".0" * len(self.shape): ZarrBuffer.from_bytes(bytes(data))})
        try:
            values = np.asarray(array[...]).astype(self.stored)
        except Exception as error:
            if self.codecs[-1]["name"] != "crc32c":
                raise
            BYTE_CODECS["crc32c"].decode(data, {}, MAX_CHUNK_BYTES)
            names = [spec["name"] for spec in self.codecs]
            raise MissingCodecError(
                f"a chunk's checksum is right, but the installed codecs {names!r:.200} fail on it: {error}"
            ) from error
        return values.view(self._wire) if self.stored.names else values
