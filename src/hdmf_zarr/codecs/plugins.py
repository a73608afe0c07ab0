"""Codecs that other packages have registered with numcodecs, as Zarr v3 codecs by the name ``numcodecs.<id>``."""

import asyncio
import json
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numcodecs
import numpy as np
from numcodecs.compat import ensure_bytes
from zarr.abc.codec import ArrayBytesCodec, BytesBytesCodec
from zarr.registry import get_codec_class, register_codec

from hdmf_zarr.codecs.chain import OBJECT_CODECS, codec, configuration, flattened, short_name
from hdmf_zarr.model.nodes import Codec


@dataclass(frozen=True)
class NumcodecsPlugin(BytesBytesCodec):
    """As in Zarr v2, the codec is given the chunk with its shape and type, which those for sound and images need."""

    spec: Codec
    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        plugin = cls(data)
        plugin.codec  # noqa: B018  (so that it fails now, and not on a chunk)
        return plugin

    def to_dict(self) -> Codec:
        return self.spec

    @cached_property
    def codec(self) -> Any:
        # A store must not be able to run code, and some plug-ins wrap another codec.
        if short_name(self.spec) in OBJECT_CODECS or "pickle" in repr(self.spec):
            raise ValueError(f"{self.spec['name']} is, or wraps, a codec for Python objects")
        return numcodecs.get_codec({**configuration(self.spec), "id": short_name(self.spec)})

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError

    async def _encode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        data, dtype = chunk_data.as_numpy_array(), chunk_spec.dtype.to_native_dtype()
        if dtype.kind in "biufc" and data.nbytes == math.prod(chunk_spec.shape) * dtype.itemsize:
            data = data.view(dtype).reshape(chunk_spec.shape or -1)
        return chunk_spec.prototype.buffer.from_bytes(ensure_bytes(await asyncio.to_thread(self.codec.encode, data)))

    async def _decode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        decoded = await asyncio.to_thread(self.codec.decode, chunk_data.to_bytes())
        # A codec may give its values back in any memory order.
        data = decoded.tobytes() if isinstance(decoded, np.ndarray) else ensure_bytes(decoded)
        return chunk_spec.prototype.buffer.from_bytes(data)


def spellings(config: dict[str, Any]) -> list[tuple[Codec, bool]]:
    """How Zarr v3 may spell a numcodecs codec, and whether each is a serializer.

    A codec that the package has for zarr itself comes first, since plain zarr reads only that.
    """
    name, options = config["id"], {key: value for key, value in config.items() if key != "id"}
    found = []
    for spec in {"name": name, **options}, codec(name, **options), codec(f"numcodecs.{name}", **options):
        with suppress(Exception):
            introduce_to_zarr([spec])
            made = get_codec_class(spec["name"]).from_dict(spec)
            own = spec if spec["name"] != name else json.loads(json.dumps(made.to_dict()))
            found.append((own, isinstance(made, ArrayBytesCodec)))
    return found


def unknown_to_plain_zarr(codecs: Iterable[Any]) -> list[str]:
    """The names of those that zarr has only from ``introduce_to_zarr``."""
    introduce_to_zarr(codecs := list(flattened(codecs)))
    return [spec["name"] for spec in codecs if get_codec_class(spec["name"]) is NumcodecsPlugin]


def introduce_to_zarr(codecs: Iterable[Any]) -> None:
    """Register those that numcodecs has and zarr lacks."""
    for spec in flattened(codecs):
        if spec["name"].startswith("numcodecs."):
            try:
                get_codec_class(spec["name"])
            except (KeyError, ValueError):
                NumcodecsPlugin.from_dict(spec)
                register_codec(spec["name"], NumcodecsPlugin)
