"""The storage settings of ``ZarrDataIO`` and ``H5DataIO`` as a layout."""

import json
from dataclasses import replace
from typing import Any

import h5py
import numpy as np
from hdmf.backends.hdf5 import H5DataIO
from hdmf.utils import get_data_shape
from zarr.abc.codec import ArrayArrayCodec, ArrayBytesCodec
from zarr.codecs import BloscCodec
from zarr.registry import get_codec_class

from hdmf_zarr.builders.dataio import ZarrDataIO
from hdmf_zarr.codecs.chain import SERIALIZERS, codec, configuration
from hdmf_zarr.codecs.compression import BYTE_CODECS
from hdmf_zarr.codecs.equivalents import core_compressors, zstd
from hdmf_zarr.codecs.plugins import introduce_to_zarr
from hdmf_zarr.compat.codecs import compresses, is_numcodecs, spec_of
from hdmf_zarr.formats.hdf5.filters import Filter, as_codec
from hdmf_zarr.model.elements import stored_dtype
from hdmf_zarr.model.nodes import Codec, Layout
from hdmf_zarr.workarounds.zarr import blosc_for


def requested_layout(wrapper: Any, inherited: Layout, dtype: np.dtype) -> Layout:
    """``inherited``, but for what the wrapper asks."""
    if isinstance(wrapper, ZarrDataIO):
        changes = _zarr_settings(wrapper, stored_dtype(dtype))
    elif isinstance(wrapper, H5DataIO):
        changes = _hdf5_settings(wrapper.io_settings, stored_dtype(dtype))
    else:
        return inherited
    if isinstance(changes.get("shards"), tuple) and "chunks" not in changes:
        changes["chunks"] = None
    if "compressors" in changes or "serializer" in changes or changes.get("filters"):
        changes["inherits_codecs"] = False
    return replace(inherited, **changes)


def _zarr_settings(wrapper: ZarrDataIO, stored: np.dtype) -> dict[str, Any]:
    settings, changes = wrapper.get_io_params(), dict[str, Any]()
    if "chunks" in settings:
        changes |= {"chunks": _chunk_shape(settings["chunks"], wrapper), "shards": "never", "is_requested": True}
    if (shards := settings.get("shards")) is not None:
        changes |= {"shards": "auto"} if isinstance(shards, str) else {"shards": _shape(shards), "is_requested": True}
    if "compression" in settings:
        changes["compression"] = settings["compression"]
    if "fillvalue" in settings:
        changes["fill"] = settings["fillvalue"]
    # Zarr v2 had no serializers, and one list for filters on values and on bytes. So each goes where it can work.
    changes["filters"], on_bytes = [], []
    for item in (item for name in ("filters", "serializer", "compressors") for item in _listed(settings.get(name))):
        kind = _codec_class(spec := _spec(item, stored))
        if issubclass(kind, ArrayArrayCodec):
            changes["filters"].append(spec)
        elif not issubclass(kind, ArrayBytesCodec):
            on_bytes.append(item)
        elif changes.setdefault("serializer", spec) is not spec:
            raise ValueError(f"{changes['serializer']['name']} and {spec['name']} both turn values into bytes")
    if on_bytes or "compressors" in settings:
        changes["compressors"] = _compressors(wrapper, on_bytes, settings.get("compressors"), stored)
    return changes


def _compressors(wrapper: ZarrDataIO, items: list[Any], asked: Any, stored: np.dtype) -> list[Codec]:
    specs = [_spec(item, stored) for item in items]
    if stored.kind == "O":  # text has no element size to shuffle by
        specs = [spec for spec in specs if spec["name"] != "numcodecs.shuffle"]
    is_open = asked is None or wrapper.has_inherited_codecs
    if asked is True or (is_open and not any(compresses(spec) for spec in specs if spec["name"] in BYTE_CODECS)):
        specs.append(zstd(0))
    # Only a zarr codec says exactly what the metadata must name. Others become core codecs, which all readers have.
    if wrapper.has_inherited_codecs or any(map(is_numcodecs, items)):
        return core_compressors(specs, stored) or specs
    return specs


def _chunk_shape(chunks: Any, wrapper: ZarrDataIO) -> tuple[int, ...]:
    """As in zarr, -1 is the whole of an axis."""
    if None in chunks:
        raise ValueError(f"chunks of {tuple(chunks)} are not all numbers")
    if -1 in chunks:
        shape = wrapper.shape if wrapper.data is None else get_data_shape(wrapper.data)
        if shape is not None and len(shape) == len(chunks):
            chunks = [
                max(1, n) if step == -1 and n is not None else step for step, n in zip(chunks, shape, strict=True)
            ]
    return _shape(chunks)


def _hdf5_settings(settings: dict[str, Any], stored: np.dtype) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if isinstance(settings.get("chunks"), tuple | list):
        changes |= {"chunks": _shape(settings["chunks"]), "shards": None, "is_requested": True}
    if settings.get("fillvalue") is not None:
        changes["fill"] = settings["fillvalue"]
    method, options = settings.get("compression"), settings.get("compression_opts")
    if method is not None:
        if type(method) is int and method < 10:
            method, options = "gzip", method
        if method == "gzip":
            spec: Codec | None = codec("numcodecs.zlib", level=4 if options is None else options)
        else:
            code = method if isinstance(method, int) else h5py.h5z.FILTER_LZF
            spec = as_codec(Filter(code, tuple(options or ()) if isinstance(method, int) else (), ""), stored)
        shuffle = [codec("numcodecs.shuffle", elementsize=stored.itemsize)] if settings.get("shuffle") else []
        changes["compressors"] = spec and core_compressors([*shuffle, spec], stored)
    return changes


def _shape(lengths: Any) -> tuple[int, ...]:
    return tuple(map(int, lengths))


def _listed(codecs: Any) -> list[Any]:
    if codecs is None or isinstance(codecs, bool):
        return []
    return list(codecs) if isinstance(codecs, list | tuple) else [codecs]


def _spec(item: Any, stored: np.dtype) -> Codec:
    """The JSON form of a zarr codec, a numcodecs codec or a dict."""
    if isinstance(item, BloscCodec) and stored.kind in "biufc":
        item = blosc_for(item, stored)
    spec = spec_of(item) if is_numcodecs(item) else item.to_dict() if hasattr(item, "to_dict") else item
    if not isinstance(spec, dict) or not isinstance(spec.get("name"), str):
        raise ValueError(f"{item!r:.60} is not a codec")
    name = spec["name"]
    if name in BYTE_CODECS or name in SERIALIZERS or name.startswith("numcodecs."):
        spec = {"name": name, "configuration": {key: x for key, x in configuration(spec).items() if key != "id"}}
    # Any other is read back by its own package, and so stays as that spells it.
    return json.loads(json.dumps(spec, default=_plain_setting))  # type: ignore[no-any-return]


def _plain_setting(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise ValueError(f"JSON cannot hold its codec's setting {value!r:.60}")
    return value.tolist()


def _codec_class(spec: Codec) -> type:
    try:
        introduce_to_zarr([spec])
        return get_codec_class(spec["name"])
    except (KeyError, ValueError) as error:
        raise ValueError(f"zarr does not know the codec {spec['name']}, or cannot make it: {error}") from None
