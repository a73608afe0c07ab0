"""The codecs of a Zarr v2 array: decoding its chunks, and which part of their compression can be kept as it is."""

import functools
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numcodecs
import numpy as np
from numcodecs.blosc import list_compressors
from numcodecs.compat import ensure_bytes, ensure_contiguous_ndarray

from hdmf_zarr.codecs.chain import OBJECT_CODECS, Chain, MissingCodecError, codec, serializer_for, short_name
from hdmf_zarr.codecs.compression import (
    BLOSC_MAX_BLOCK,
    BLOSC_SHUFFLES,
    BYTE_CODECS,
    CHECKSUMS,
    MAX_CHUNK_BYTES,
    blosc_sizes,
    is_one_zstd_frame,
)
from hdmf_zarr.codecs.equivalents import core_compressors
from hdmf_zarr.formats.zarr2.array_metadata import Zarr2Metadata, check_code_points, simple_dtype
from hdmf_zarr.formats.zarr2.pickles import Items, load_pickle
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import Buffer, Codec
from hdmf_zarr.model.text import object_array

VARIABLE_LENGTH = frozenset({"vlen-utf8", "vlen-bytes", "vlen-array"})
# A filter such as ``astype`` may store elements in a type this many times as wide.
_MAX_WIDENING = 16


class Pipeline:
    """The codecs of one array."""

    def __init__(self, metadata: Zarr2Metadata) -> None:
        self._metadata, self.stages = metadata, list(metadata.codecs)
        #: The configuration of the codec that turns Python objects into bytes, if there is one.
        self.serializer: dict[str, Any] = {"id": None}
        if metadata.stored.hasobject:
            if not self.stages or self.stages[0]["id"] not in OBJECT_CODECS:
                raise ValueError("it holds objects, but its first filter is not a known object codec")
            self.serializer = self.stages.pop(0)
        for spec in self.stages:
            # Some plug-ins wrap another codec, so the whole configuration is searched.
            if spec["id"] in OBJECT_CODECS or "pickle" in json.dumps(spec):
                raise ValueError(f"its codec {spec['id']!r:.60} is, or wraps, an object codec where none belongs")
        self._size = math.prod(metadata.chunks) * metadata.stored.itemsize

    def check_installed(self) -> None:
        for spec in [*self.stages, *([self.serializer] if self.serializer["id"] == "msgpack2" else [])]:
            if as_byte_codec(spec) is None:
                _from_numcodecs(spec)

    def decode(self, data: Buffer) -> np.ndarray:
        """A whole chunk, perhaps read-only. From an object codec, it is of ``object`` dtype even for a compound."""
        metadata, data = self._metadata, self.unwrap(data, 0)
        order: Any = "F" if metadata.is_fortran else "C"
        if self.serializer["id"] is None:
            if len(data) != self._size:
                raise ValueError(f"it holds {len(data)} bytes where {self._size} are due")
            values = np.frombuffer(data, metadata.stored).reshape(metadata.chunks, order=order)
            check_code_points(values)
            return values
        if self.serializer["id"] in VARIABLE_LENGTH:
            return self._variable_length(data).reshape(metadata.chunks, order=order)
        items = load_pickle(bytes(data)) if self.serializer["id"] == "pickle" else self._nested_lists(data)
        if not isinstance(items, Items) or len(items.flat) != math.prod(metadata.chunks):
            raise ValueError(f"it does not hold an array of shape {metadata.chunks}")
        return object_array(items.flat, metadata.chunks)

    def unwrap(self, data: Buffer, depth: int) -> Buffer:
        """Undo all but the first ``depth`` stages."""
        for position in reversed(range(depth, len(self.stages))):
            spec = self.stages[position]
            if (known := as_byte_codec(spec)) is None:
                data = _from_numcodecs(spec).decode(data)
            else:
                limit = self._size * _MAX_WIDENING + 1024 if position else self._size
                limit = MAX_CHUNK_BYTES if self.serializer["id"] else min(limit, MAX_CHUNK_BYTES)
                data = BYTE_CODECS[known["name"]].decode(data, known["configuration"], limit)
            data = ensure_contiguous_ndarray(data).view(np.uint8).data
        return data

    def _variable_length(self, data: Buffer) -> np.ndarray:
        count = math.prod(self._metadata.chunks)
        # numcodecs allocates whatever the chunk's first word says.
        if len(data) < 4 * (count + 1) or int.from_bytes(data[:4], "little") != count:
            raise ValueError(f"it does not hold {count} elements")
        name = self.serializer["id"]
        options = {"dtype": self.ragged_element()} if name == "vlen-array" else {}
        decoded: np.ndarray = numcodecs.get_codec({"id": name, **options}).decode(data)
        return decoded

    def ragged_element(self) -> np.dtype:
        element = simple_dtype(self.serializer.get("dtype"))
        if element.kind not in "biufc":
            raise ValueError(f"its rows are of {element}, which is not a type of number")
        return element

    def _nested_lists(self, data: Buffer) -> Items:
        """Both codecs write the elements nested by rank, followed by a type and the shape."""
        if self.serializer["id"] == "json2":
            found = json.loads(bytes(data))
        else:
            import msgpack

            found = msgpack.unpackb(data)
        chunks = self._metadata.chunks
        if not isinstance(found, list) or found[-1:] != [list(chunks)]:
            raise ValueError(f"it does not hold an array of shape {chunks}")
        return Items(chunks, _flattened(found[:-2], chunks))


def as_byte_codec(spec: dict[str, Any]) -> Codec | None:
    """A stage as Zarr v3 spells it, if it is one that this package decodes itself, within a limit."""
    name = f"numcodecs.{spec['id']}"
    options = {key: value for key, value in spec.items() if key != "id"}
    return {"name": name, "configuration": options} if name in BYTE_CODECS else None


def _from_numcodecs(spec: dict[str, Any]) -> Any:
    try:
        return numcodecs.get_codec(spec)
    except Exception as error:
        raise MissingCodecError(
            f"it needs the codec {spec['id']!r:.60}, which is not installed or refuses its settings ({error!s:.200})"
        ) from error


def _flattened(nested: list[Any], shape: Shape) -> list[Any]:
    level = [nested]
    for length in shape or (1,):
        if not all(isinstance(row, list) and len(row) == length for row in level):
            raise ValueError(f"it does not hold an array of shape {shape}")
        level = [item for row in level for item in row]
    return level


# Decoding ignores settings, so a store that reads well can have ones that no encoder takes.
_SOUND_SETTINGS: dict[str, dict[str, Sequence[Any]]] = {
    "gzip": {"level": range(10)},
    "zstd": {"level": range(-(1 << 17), 23), "checksum": (False, True)},
    "blosc": {
        "cname": tuple(list_compressors()),
        "shuffle": BLOSC_SHUFFLES,
        "clevel": range(10),
        "typesize": range(1, 256),
        "blocksize": range(BLOSC_MAX_BLOCK),
    },
}
_FILTERS = (
    "astype",
    "base64",
    "bitround",
    "categorize",
    "delta",
    "fixedscaleoffset",
    "packbits",
    "quantize",
    "shuffle",
)
_GZIP_FRAME_BYTES, _CHECKSUM_BYTES = 18, 4


class CopyableStages(NamedTuple):
    #: The first stages, as Zarr v3 spells them.
    stages: list[Codec]
    #: The core codecs that stand for them.
    core: list[Codec]
    #: Blosc lies right on top of them, so undoing that shows that they were not cut short.
    is_wrapped: bool


def kept_compression(stages: list[dict[str, Any]], stored: np.dtype) -> CopyableStages | None:
    """The longest run of first stages that has core codecs.

    hdmf-zarr puts Blosc on top of the filters of a dataset from HDF5. That Blosc is then undone, and the filters kept.
    """
    for depth in range(len(stages), 0, -1):
        codecs = [spec for spec in map(as_byte_codec, stages[:depth]) if spec]
        try:
            core = core_compressors(codecs, stored) if len(codecs) == depth else None
        except (TypeError, ValueError, LookupError):
            continue
        if core and all(map(_is_sound, core)):
            return CopyableStages(codecs, core, [spec["id"] for spec in stages[depth : depth + 1]] == ["blosc"])
    return None


def kept_chain(metadata: Zarr2Metadata) -> list[Codec] | None:
    """For numbers whose compressor has no core twin: a Zarr v3 chain that is seen to decode their chunks alike.

    A filter stays only if it loses nothing, since it would otherwise round what is appended later.
    """
    stored, stages = metadata.stored, list(metadata.codecs)
    filters = [stages.pop(0)] if stages and _is_exact_delta(stages[0], stored) else []
    if stored.kind not in "biufc" or not metadata.chunks or not stages or stages[-1]["id"] in _FILTERS:
        return None
    if [spec["id"] for spec in stages[:-1]] not in ([], ["shuffle"]) or f"numcodecs.{stages[-1]['id']}" in CHECKSUMS:
        return None
    first = [codec("numcodecs.delta", dtype=stored.str) for _ in filters]
    values = np.resize((np.arange(1009) ** 2 % 101).astype(stored), metadata.chunks)
    with suppress(Exception):
        data = functools.reduce(lambda data, spec: _from_numcodecs(spec).encode(data), metadata.codecs, values)
        data = ensure_bytes(data)
        expected = Pipeline(metadata).decode(data).tobytes()
        for chain in _spelled(stages, stored):
            with suppress(Exception):
                found = Chain([*first, *chain], stored, metadata.chunks).decode(data)
                if found.dtype == stored and found.tobytes() == expected:
                    return [*first, *chain]
    return None


def _is_exact_delta(spec: dict[str, Any], stored: np.dtype) -> bool:
    types = {spec.get("dtype"), spec.get("astype") or spec.get("dtype")} if spec["id"] == "delta" else None
    return stored.kind in "iu" and types == {stored.str}


def _spelled(stages: list[dict[str, Any]], stored: np.dtype) -> Iterator[list[Codec]]:
    known = [spec for spec in map(as_byte_codec, stages) if spec]
    if len(known) == len(stages):
        yield from ([serializer_for(stored), *codecs] for codecs in (core_compressors(known, stored), known) if codecs)
        return
    from hdmf_zarr.codecs.plugins import spellings

    for spec, is_serializer in spellings(stages[-1]):
        yield [spec] if is_serializer else [serializer_for(stored), *known, spec]


def _is_sound(spec: Codec) -> bool:
    allowed = _SOUND_SETTINGS[spec["name"]]
    return all(
        type(value) is type(allowed[name][0]) and value in allowed[name]
        for name, value in spec["configuration"].items()
    )


def looks_whole(data: Buffer, stages: list[Codec], nbytes: int, *, is_wrapped: bool = False) -> bool:
    """Whether a chunk may be copied: a copy gets a checksum, which would vouch for a truncated chunk.

    Any other is decoded, which either works or says what is wrong.
    """
    try:
        match short_name(stages[-1]):
            case "blosc":
                return blosc_sizes(data) == (nbytes, len(data))
            case "zstd":
                return is_one_zstd_frame(data, (nbytes, None))
            case "gzip":  # it ends in the size of what it holds
                return len(data) > _GZIP_FRAME_BYTES and int.from_bytes(data[-4:], "little") == nbytes % 2**32
            case "zlib":  # it records no size, so only inflating it finds its end
                return is_wrapped or len(BYTE_CODECS["numcodecs.zlib"].decode(data, {}, nbytes)) == nbytes
    except ValueError:
        return False
    # Whoever copies a chunk checks its checksum.
    return stages[-1]["name"] in CHECKSUMS and len(data) > _CHECKSUM_BYTES
