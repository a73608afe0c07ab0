"""numcodecs objects, which hdmf-zarr 0.13 and the tools written for it give and expect."""

import inspect
import warnings
from functools import cache
from typing import Any

import numcodecs
from numcodecs.abc import Codec as NumcodecsCodec
from zarr.registry import get_codec_class

from hdmf_zarr.codecs.chain import OBJECT_CODECS, codec, configuration, short_name
from hdmf_zarr.codecs.compression import BLOSC_SHUFFLES, BYTE_CODECS
from hdmf_zarr.model.nodes import Codec

_NOT_COMPRESSORS = frozenset({"shuffle", "crc32", "crc32c", "adler32", "fletcher32", "jenkins_lookup3"})


def warn_deprecated(message: str) -> None:
    """Warn at the caller's own line, because Python hides a ``DeprecationWarning`` that points into a library."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(("hdmf_zarr.", "hdmf.utils")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DeprecationWarning, stacklevel=level)


def is_numcodecs(item: Any) -> bool:
    return isinstance(item, NumcodecsCodec)


def spec_of(item: NumcodecsCodec) -> Codec:
    config = dict(item.get_config())
    return codec(f"numcodecs.{config.pop('id')}", **config)


def compresses(spec: Codec) -> bool:
    """Whether a codec on bytes is more than a shuffle or a checksum."""
    return short_name(spec) not in _NOT_COMPRESSORS


def has_numcodecs_twin(spec: Codec) -> bool:
    return spec["name"] in BYTE_CODECS or str(spec["name"]).startswith("numcodecs.")


def without_object_codecs(filters: Any) -> list[Any]:
    """Zarr v2 needed a filter to store text. Zarr v3 has a type for it."""
    kept = []
    for item in filters:
        if is_numcodecs(item) and item.codec_id in OBJECT_CODECS:
            warn_deprecated(f"the filter {type(item).__name__} has no effect: text and references are stored as UTF-8")
        else:
            kept.append(item)
    return kept


def as_numcodecs(spec: Codec) -> NumcodecsCodec:
    return numcodecs.get_codec({**_numcodecs_config(spec), "id": short_name(spec)})


def as_wrapped_numcodecs(spec: Codec) -> Any:
    """The codec as its twin in ``zarr.codecs.numcodecs``."""
    config = {key: value for key, value in _numcodecs_config(spec).items() if (key, value) != ("checksum", False)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numcodecs codecs are not in the Zarr version 3")
        return get_codec_class("numcodecs." + short_name(spec))(**config)


def _numcodecs_config(spec: Codec) -> dict[str, Any]:
    config = {key: value for key, value in configuration(spec).items() if key != "id"}
    if short_name(spec) != "blosc":
        return config
    config.pop("typesize", None)
    if isinstance(config.get("shuffle"), str):
        config["shuffle"] = BLOSC_SHUFFLES.index(config["shuffle"])
    return config


def in_both_spellings(item: Any) -> Any:
    """A filter of ``zarr.codecs.numcodecs`` that also passes for the numcodecs object that it wraps.

    ``.filters`` holds the former in hdmf-zarr 0.14, and neuroconv accepts only the latter.
    """
    if not hasattr(item, "codec_config"):
        return item
    return _two_faced(type(item), item.codec_config)


def _two_faced(kind: type, config: dict[str, Any]) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numcodecs codecs are not in the Zarr version 3")
        return _two_faced_class(kind)(**config)


@cache
def _two_faced_class(kind: type) -> type:
    def equals(self: Any, other: Any) -> bool:
        if is_numcodecs(other):
            return bool(self.get_config() == other.get_config())
        return isinstance(other, kind) and self.to_dict() == other.to_dict()  # type: ignore[attr-defined]

    members = {
        "codec_id": property(lambda self: self.codec_name.removeprefix("numcodecs.")),
        "get_config": lambda self: as_numcodecs(self.to_dict()).get_config(),
        "__eq__": equals,
        "__hash__": lambda self: hash(self.codec_name),
        "__reduce__": lambda self: (_two_faced, (kind, self.codec_config)),
    }
    return type(kind.__name__, (kind, NumcodecsCodec), members)
