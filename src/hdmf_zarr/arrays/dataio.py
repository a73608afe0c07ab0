"""``ZarrDataIO``: data together with how it should be stored."""

import warnings
from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np
import zarr
from hdmf.data_utils import DataIO
from hdmf.utils import docval
from zarr.registry import get_codec_class

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.hdf5.filters import as_codec, filters_of
from hdmf_zarr.model.codecs import configuration
from hdmf_zarr.model.compression import BLOSC_SHUFFLES

_SETTINGS = ("chunks", "fillvalue", "compressors", "filters", "serializer", "shards")


def _optional(name: str, kind: Any, doc: str) -> dict[str, Any]:
    return {"name": name, "type": kind, "doc": doc, "default": None}


class ZarrDataIO(DataIO):
    """Wrap data to choose its chunks, shards and codecs, or give ``shape`` and ``dtype`` to reserve an array."""

    @docval(
        _optional("data", (np.ndarray, list, tuple, zarr.Array, Iterable), "the data to write"),
        _optional("chunks", (list, tuple, bool), "the chunk shape"),
        _optional("fillvalue", None, "the value of elements that were never written"),
        _optional("compressors", None, "one or more codecs; True for Zstandard, False for none"),
        _optional("compressor", None, "one codec, under the name that hdmf-zarr 0.13 uses"),
        _optional("filters", None, "codecs to run before the compressors"),
        _optional("serializer", None, "the codec from array to bytes"),
        _optional("shards", (list, tuple, str), "the shard shape, a multiple of the chunk shape, or 'auto'"),
        {"name": "link_data", "type": bool, "doc": "link to a Zarr array instead of copying it", "default": False},
        _optional("shape", (list, tuple), "the shape of an array to reserve"),
        _optional("dtype", (str, type, np.dtype), "the type of an array to reserve"),
    )
    def __init__(self, **kwargs: Any) -> None:
        data, shape, dtype = kwargs["data"], kwargs["shape"], kwargs["dtype"]
        if data is None and (shape is None or dtype is None):
            raise TypeError("ZarrDataIO needs data, or both shape and dtype")
        if kwargs["compressor"] is not None:
            if kwargs["compressors"] is not None:
                raise TypeError("give compressors or compressor, not both")
            kwargs["compressors"] = kwargs["compressor"]
        if kwargs["compressors"] is True:
            kwargs["compressors"] = zarr.codecs.ZstdCodec()
        elif kwargs["compressors"] is False:
            kwargs["compressors"] = ()
        kwargs["chunks"] = None if isinstance(kwargs["chunks"], bool) else kwargs["chunks"]
        _check_shards(kwargs["shards"], kwargs["chunks"])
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
        self._settings = {name: kwargs[name] for name in _SETTINGS if kwargs[name] is not None}
        self._reserved = {} if data is not None else {"shape": tuple(shape), "dtype": np.dtype(dtype)}
        self._link_data = kwargs["link_data"] and isinstance(data, zarr.Array)
        #: The array in the store, once a reservation has been written.
        self.dataset: Any = None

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
        return {"fill_value" if name == "fillvalue" else name: value for name, value in self._settings.items()}

    def get_io_params(self) -> dict[str, Any]:
        """Keywords that wrap other data in the same way."""
        return {**self._settings, "link_data": self.link_data}

    def __getattr__(self, name: str) -> Any:
        # hdmf's own raises an error that hasattr, copy and pickle do not expect.
        if name.startswith("_DataIO") or name in ("_settings", "_reserved") or self.data is None:
            raise AttributeError(name)
        return getattr(self.data, name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(super().__array__(), dtype, copy=copy)

    def __copy__(self) -> "ZarrDataIO":
        return ZarrDataIO(self.data, **self.get_io_params(), **self._reserved)

    def __deepcopy__(self, memo: Any) -> "ZarrDataIO":
        return ZarrDataIO(super().__deepcopy__(memo).data, **self.get_io_params(), **self._reserved)

    @staticmethod
    def is_h5py_dataset(obj: Any) -> bool:
        return isinstance(obj, h5py.Dataset)

    @staticmethod
    def from_h5py_dataset(h5dataset: Any, **kwargs: Any) -> "ZarrDataIO":
        """Wrap an HDF5 dataset with its own chunks, fill value and codecs, unless keywords say otherwise."""
        fill = h5dataset.fillvalue
        own = {"chunks": h5dataset.chunks, "fillvalue": fill.decode() if isinstance(fill, bytes) else fill}
        if "compressor" not in kwargs and "compressors" not in kwargs:
            own["compressors"] = ZarrDataIO.hdf5_to_zarr_filters(h5dataset) or None
        return ZarrDataIO(h5dataset, **own | kwargs)

    @staticmethod
    def hdf5_to_zarr_filters(h5dataset: Any) -> list[Any]:
        """The dataset's filters as zarr codecs. Those that have no twin are left out, with a warning."""
        codecs = []
        for item in filters_of(h5dataset.id.get_create_plist()):
            spec = as_codec(item, h5dataset.dtype)
            if spec is None:
                message = (
                    f"the HDF5 filter {item.name or item.code} of {h5dataset.name} has no Zarr twin, and is left out"
                )
                warnings.warn(message, HdmfZarrWarning, stacklevel=2)
            elif spec["name"] != "numcodecs.fletcher32":
                config = {
                    key: value for key, value in configuration(spec).items() if key not in ("typesize", "checksum")
                }
                if "shuffle" in config:
                    config["shuffle"] = BLOSC_SHUFFLES.index(config["shuffle"])
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Numcodecs codecs are not in the Zarr version 3")
                    codecs.append(get_codec_class("numcodecs." + spec["name"].removeprefix("numcodecs."))(**config))
        return codecs


def _check_shards(shards: Any, chunks: Any) -> None:
    if shards is None:
        return
    if isinstance(shards, str):
        if shards != "auto":
            raise ValueError(f"shards must be a shape or 'auto', not {shards!r}")
    elif chunks is None:
        warnings.warn(
            "shards were given without chunks, so chunks that divide them are chosen", HdmfZarrWarning, stacklevel=4
        )
    elif len(shards) != len(chunks) or any(
        step < 1 or shard % step for shard, step in zip(shards, chunks, strict=True)
    ):
        raise ValueError(f"the shard shape {tuple(shards)} is not a multiple of the chunk shape {tuple(chunks)}")
