"""Words for how an array is stored."""

from collections.abc import Iterable
from typing import Any

from hdmf_zarr.codecs.chain import SERIALIZERS, flattened, settings, short_name, without_checksums
from hdmf_zarr.model.nodes import Codec

_SHOWN = ("cname", "clevel", "level", "shuffle", "order")
_SHUFFLES = {0: "noshuffle", 1: "shuffle", 2: "bitshuffle", -1: "autoshuffle"}


def codec_names(codecs: Iterable[Codec]) -> list[str]:
    """Such as ``blosc(zstd, 5, bitshuffle)``, for those that have a bearing on the size."""
    return [_name(spec) for spec in without_checksums(list(flattened(codecs))) if spec["name"] not in SERIALIZERS]


def _name(spec: Codec) -> str:
    given = settings(spec)
    shown = [_setting(key, given[key]) for key in _SHOWN if given.get(key) is not None]
    return short_name(spec) + (f"({', '.join(shown)})" if shown else "")


def _setting(key: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return _SHUFFLES.get(value, str(value)) if key == "shuffle" and isinstance(value, int) else str(value)


def layout_words(chunks: Iterable[int] | None, shards: Iterable[int] | None, codecs: list[str] | None) -> str:
    words = [f"{name} {tuple(block)}" for name, block in (("chunks", chunks), ("shards", shards)) if block]
    return ", ".join([*words, *([] if codecs is None else [" + ".join(codecs) or "uncompressed"])])
