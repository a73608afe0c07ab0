"""The storage settings of ``ZarrDataIO`` and ``H5DataIO`` as a layout."""

from dataclasses import replace
from typing import Any

import h5py
import numpy as np
from hdmf.backends.hdf5 import H5DataIO
from zarr.abc.codec import ArrayArrayCodec
from zarr.codecs import BloscCodec
from zarr.core.array_spec import ArrayConfig, ArraySpec
from zarr.core.buffer import default_buffer_prototype
from zarr.dtype import parse_dtype
from zarr.registry import get_codec_class

from hdmf_zarr.arrays.dataio import ZarrDataIO
from hdmf_zarr.hdf5.filters import Filter, as_codec
from hdmf_zarr.model.codecs import Codec, codec, configuration
from hdmf_zarr.model.elements import stored_dtype
from hdmf_zarr.model.nodes import Layout
from hdmf_zarr.model.twins import core_compressors


def requested_layout(wrapper: Any, inherited: Layout, dtype: np.dtype) -> Layout:
    """``inherited``, but for what the wrapper asks."""
    if isinstance(wrapper, ZarrDataIO):
        changes = _zarr_settings(wrapper.io_settings, stored_dtype(dtype))
    elif isinstance(wrapper, H5DataIO):
        changes = _hdf5_settings(wrapper.io_settings, stored_dtype(dtype))
    else:
        return inherited
    if isinstance(changes.get("shards"), tuple) and "chunks" not in changes:
        changes["chunks"] = None
    return replace(inherited, **changes)


def _zarr_settings(settings: dict[str, Any], stored: np.dtype) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if "chunks" in settings:
        changes |= {"chunks": _shape(settings["chunks"]), "shards": "never", "is_requested": True}
    if (shards := settings.get("shards")) is not None:
        changes |= {"shards": "auto"} if isinstance(shards, str) else {"shards": _shape(shards), "is_requested": True}
    if "fill_value" in settings:
        changes["fill"] = settings["fill_value"]
    if settings.get("serializer", "auto") != "auto":
        changes["serializer"] = _spec(settings["serializer"], stored)
    filters, compressors = _listed(settings.get("filters")), _listed(settings.get("compressors"))
    # Zarr v2 had one list for filters on values and filters on bytes.
    on_bytes = [item for item in filters if not _works_on_values(_spec(item, stored))]
    changes["filters"] = [spec for item in filters if _works_on_values(spec := _spec(item, stored))]
    if on_bytes or settings.get("compressors", "auto") != "auto":
        specs = [_spec(item, stored) for item in on_bytes + compressors]
        is_v2_spelling = any(hasattr(item, "get_config") for item in on_bytes + compressors)
        changes["compressors"] = (core_compressors(specs, stored) if is_v2_spelling else None) or specs
    return changes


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
    if codecs is None or (isinstance(codecs, str) and codecs == "auto"):
        return []
    return list(codecs) if isinstance(codecs, list | tuple) else [codecs]


def _spec(item: Any, stored: np.dtype) -> Codec:
    """The JSON form of a zarr codec, a numcodecs codec or a dict."""
    if hasattr(item, "get_config"):
        config = dict(item.get_config())
        return codec(f"numcodecs.{config.pop('id')}", **config)
    if isinstance(item, BloscCodec) and stored.kind in "biufc":
        # zarr leaves Blosc's element size and shuffle open until it sees the array.
        kind = parse_dtype(stored, zarr_format=3)
        item = item.evolve_from_array_spec(
            ArraySpec((), kind, 0, ArrayConfig.from_dict({}), default_buffer_prototype())
        )
    spec = item.to_dict() if hasattr(item, "to_dict") else item
    if not isinstance(spec, dict) or not isinstance(spec.get("name"), str):
        raise ValueError(f"{item!r:.60} is not a codec")
    return codec(spec["name"], **{key: value for key, value in configuration(spec).items() if key != "id"})


def _works_on_values(spec: Codec) -> bool:
    try:
        return issubclass(get_codec_class(spec["name"]), ArrayArrayCodec)
    except (KeyError, ValueError):
        raise ValueError(f"zarr does not know the codec {spec['name']}") from None
