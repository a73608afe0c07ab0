"""``ZarrDataIO``: data together with how it should be stored."""

import copy
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import h5py
import numpy as np
import zarr
from hdmf.build import BuildManager
from hdmf.container import Data
from hdmf.data_utils import DataIO, InvalidDataIOError
from hdmf.utils import docval
from numcodecs.abc import Codec as NumcodecsCodec
from zarr.abc.codec import ArrayArrayCodec, ArrayBytesCodec, BytesBytesCodec

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.builders.arguments import argument, merge_compressor
from hdmf_zarr.compat.codecs import as_wrapped_numcodecs, without_object_codecs
from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.formats.hdf5.filters import Filter, as_codec, filters_of
from hdmf_zarr.plan.options import TUNED
from hdmf_zarr.workarounds.hdmf import containers_of

_COMPRESSORS = (BytesBytesCodec, NumcodecsCodec, dict, list, tuple, bool)
_FILTERS = (list, tuple, ArrayArrayCodec, NumcodecsCodec)
_NAMED_PLUGINS = {32004: "lz4", 32008: "bitshuffle"}
_SETTINGS = ("chunks", "fillvalue", "compressors", "filters", "serializer", "shards", "compression")


class ZarrDataIO(DataIO):
    """Wrap data to choose its chunks, shards and codecs, or give ``shape`` and ``dtype`` to reserve an array."""

    @docval(
        argument("data", (np.ndarray, list, tuple, zarr.Array, Iterable), "the data to write", None),
        argument("chunks", (list, tuple, bool), "the chunk shape", None),
        argument("fillvalue", None, "the value of elements that were never written", None),
        argument("compressors", _COMPRESSORS, "one or more codecs; True for Zstandard, False for none", None),
        argument("compressor", _COMPRESSORS, "one codec, under the name that hdmf-zarr 0.13 uses", None),
        argument("filters", _FILTERS, "codecs to run before the compressors", None),
        argument("serializer", (ArrayBytesCodec, NumcodecsCodec, dict), "the codec from array to bytes", None),
        argument("shards", (list, tuple, str), "the shard shape, a multiple of the chunk shape, or 'auto'", None),
        argument("link_data", bool, "link to a Zarr array instead of copying it", False),
        argument("shape", (list, tuple), "the shape of an array to reserve", None),
        argument("dtype", (str, type, np.dtype), "the type of an array to reserve", None),
        argument("compression", str, "small or smallest, to have the codecs chosen by trial", None),
    )
    def __init__(self, **kwargs: Any) -> None:
        data, shape, dtype = kwargs["data"], kwargs["shape"], kwargs["dtype"]
        if data is None and (shape is None or dtype is None):
            raise TypeError("ZarrDataIO needs data, or both shape and dtype")
        self._settings = _checked_settings(kwargs)
        if isinstance(data, str | bytes):
            raise TypeError("ZarrDataIO wraps arrays, and a single text is not one")
        if data is not None and not hasattr(data, "__len__") and not hasattr(data, "dtype"):
            data = list(data)
        dtype = np.dtype(object) if dtype is str or (isinstance(dtype, str) and dtype in ("text", "utf8")) else dtype
        super().__init__(
            data=None,
            dtype=None if data is not None else np.dtype(dtype),
            shape=None if data is not None else tuple(shape),
        )
        if data is not None:
            self.data = data
        self._reserved = {} if data is not None else {"shape": tuple(shape), "dtype": np.dtype(dtype)}
        self._link_data = kwargs["link_data"] and isinstance(data, zarr.Array)
        #: The array in the store, once a reservation has been written.
        self.dataset: Any = None
        #: The codecs were taken from HDF5 and not chosen, so core codecs that do the same may stand in for them.
        self.has_inherited_codecs = False

    @property
    def dtype(self) -> Any:
        return self._reserved["dtype"] if self._reserved else super().dtype

    @property
    def shape(self) -> Any:
        return self._reserved["shape"] if self._reserved else super().shape

    @property
    def link_data(self) -> bool:
        return bool(self._link_data)

    @property
    def io_settings(self) -> dict[str, Any]:
        """The options that were set, under zarr's names."""
        settings = {"fill_value" if name == "fillvalue" else name: value for name, value in self._settings.items()}
        settings.pop("compression", None)  # zarr has nothing like it
        if settings.get("compressors") is True:
            del settings["compressors"]
        elif settings.get("compressors") is False:
            settings["compressors"] = None
        return settings

    def get_io_params(self) -> dict[str, Any]:
        """Keywords that wrap other data in the same way."""
        return {**self._settings, "link_data": self.link_data}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_DataIO") or name in ("data", "_settings", "_reserved"):
            raise AttributeError(name)
        if self.data is None:
            # hdmf takes the data for absent only if asking for ndim fails like this, as it does on H5DataIO.
            raise (InvalidDataIOError if name == "ndim" else AttributeError)(f"a reserved array has no {name} yet")
        return getattr(self.data, name)

    def __iter__(self) -> Iterator[Any]:
        # zarr's own arrays have no __iter__, and hdmf looks through the rows for containers.
        is_plain = type(self.data) is zarr.Array
        if is_plain and self.data.metadata.zarr_format == 3:
            return iter(HDMFZarrArray(self.data))
        return iter(self.data) if is_plain else super().__iter__()  # type: ignore[no-any-return]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(super().__array__(), dtype, copy=copy)

    def __copy__(self) -> "ZarrDataIO":
        return self._around(self.data)

    def __deepcopy__(self, memo: Any) -> "ZarrDataIO":
        return self._around(copy.deepcopy(self.data, memo))

    def _around(self, data: Any) -> "ZarrDataIO":
        wrapper = ZarrDataIO(data, **self.get_io_params(), **self._reserved)
        wrapper.has_inherited_codecs = self.has_inherited_codecs
        return wrapper

    @staticmethod
    def is_h5py_dataset(obj: Any) -> bool:
        return isinstance(obj, h5py.Dataset)

    @staticmethod
    def from_h5py_dataset(h5dataset: Any, **kwargs: Any) -> "ZarrDataIO":
        """Wrap an HDF5 dataset with its own chunks, fill value and codecs, unless keywords say otherwise."""
        fill = h5dataset.fillvalue
        own = {"chunks": h5dataset.chunks, "fillvalue": fill.decode() if isinstance(fill, bytes) else fill}
        inherits = kwargs.keys().isdisjoint(("compressor", "compressors", "compression"))
        if inherits:
            own["compressors"] = ZarrDataIO.hdf5_to_zarr_filters(h5dataset) or None
        wrapper = ZarrDataIO(data=h5dataset, **own | kwargs)
        wrapper.has_inherited_codecs = inherits
        return wrapper

    @staticmethod
    def hdf5_to_zarr_filters(h5dataset: Any) -> list[Any]:
        """The dataset's filters as zarr codecs. Those that have no twin are left out, with a warning."""
        codecs = []
        for item in filters_of(h5dataset.id.get_create_plist()):
            # HDF5 shuffles the pointers to texts, which Zarr does not have.
            if item.code == h5py.h5z.FILTER_SHUFFLE and h5dataset.dtype.hasobject:
                continue
            spec = None if item.code == h5py.h5z.FILTER_FLETCHER32 else as_codec(item, h5dataset.dtype)
            if spec is None:
                warnings.warn(f"{h5dataset.name} HDF5 {_why_left_out(item)}", HdmfZarrWarning, stacklevel=2)
            else:
                codecs.append(as_wrapped_numcodecs(spec))
        return codecs


def rewrapped(manager: BuildManager | None) -> dict[int, ZarrDataIO]:
    """hdmf drops the wrapper of a column of references as it builds it. These have it, by the builder's ``id``."""
    return {
        id(builder): container.data._around(builder.data)
        for container, builder in (containers_of(manager) if manager else ())
        if isinstance(container, Data) and isinstance(container.data, ZarrDataIO) and isinstance(builder.data, list)
    }


def _why_left_out(item: Filter) -> str:
    if item.code in (h5py.h5z.FILTER_SZIP, h5py.h5z.FILTER_LZF):
        return "szip or lzf compression ignored in Zarr"
    if item.code == h5py.h5z.FILTER_SCALEOFFSET:
        return "scaleoffset filter ignored in Zarr"
    if item.code in _NAMED_PLUGINS:
        return f"{_NAMED_PLUGINS[item.code]} compression ignored in Zarr"
    name = "fletcher32" if item.code == h5py.h5z.FILTER_FLETCHER32 else item.code
    return f"filter id {name} with properties {item.options or None} ignored in Zarr."


def _checked_settings(kwargs: dict[str, Any]) -> dict[str, Any]:
    merge_compressor(kwargs)
    settings = {name: kwargs[name] for name in _SETTINGS if kwargs[name] is not None}
    if "compression" in settings:
        if settings["compression"] not in TUNED:  # such as H5DataIO's "gzip"
            raise TypeError(
                f"unrecognized argument: compression={settings['compression']!r}; "
                "give 'small' or 'smallest', or a codec as 'compressors'"
            )
        if codecs := [name for name in ("compressors", "filters", "serializer") if name in settings]:
            raise TypeError(f"give 'compression' or '{codecs[0]}', not both")
    if isinstance(settings.get("chunks"), bool):
        del settings["chunks"]
    if (filters := settings.get("filters")) is not None:
        settings["filters"] = without_object_codecs(filters if isinstance(filters, list | tuple) else [filters])
    if isinstance(settings.get("shards"), list | tuple):
        settings["shards"] = tuple(settings["shards"])
        _check_shards(settings["shards"], settings.get("chunks"))
    elif settings.get("shards", "auto") != "auto":
        raise ValueError("'shards' must be a shape or 'auto'.")
    return settings


def _check_shards(shards: tuple[int, ...], chunks: Any) -> None:
    if chunks is None:
        message = (
            "Specifying 'shards' without 'chunks' is not recommended. "
            "When using sharding, 'chunks' defines the inner chunk shape within each shard."
        )
        warnings.warn(message, HdmfZarrWarning, stacklevel=5)
        return
    if len(shards) != len(chunks):
        raise ValueError(
            "'shards' and 'chunks' must have the same number of dimensions, "
            f"but got len(shards)={len(shards)} and len(chunks)={len(chunks)}."
        )
    for axis, (shard, step) in enumerate(zip(shards, chunks, strict=True)):
        if step != -1 and (min(shard, step) < 1 or shard % step):
            raise ValueError(
                f"Shard shape dimension {axis} (shards[{axis}]={shard}) must be a multiple of "
                f"the chunk shape dimension {axis} (chunks[{axis}]={step})."
            )
