"""HDF5's filters as Zarr codecs."""

import io
import math
from contextlib import suppress
from typing import Any, NamedTuple

import h5py
import numpy as np

from hdmf_zarr.codecs.chain import codec
from hdmf_zarr.codecs.compression import BLOSC_SHUFFLES
from hdmf_zarr.codecs.equivalents import blosc, zstd
from hdmf_zarr.errors import SourceError
from hdmf_zarr.model.nodes import Codec
from hdmf_zarr.workarounds.h5py import HDF5_LOCK

BLOSC, ZSTD = 32001, 32015
_BLOSC_NAMES = {0: "blosclz", 1: "lz4", 2: "lz4hc", 4: "zlib", 5: "zstd"}


class Filter(NamedTuple):
    code: int
    options: tuple[int, ...] = ()
    name: str = ""


def filters_of(properties: Any) -> list[Filter]:
    found = map(properties.get_filter, range(properties.get_nfilters()))
    return [Filter(code, options, name.decode(errors="replace")) for code, _, options, name in found]


def as_codecs(filters: list[Filter], dtype: np.dtype) -> list[Codec] | None:
    """Byte codecs that decode what these filters wrote, or ``None`` if only HDF5 can."""
    codecs = [as_codec(item, dtype) for item in filters]
    return None if None in codecs else [spec for spec in codecs if spec]


def as_codec(item: Filter, dtype: np.dtype) -> Codec | None:
    options = dict(enumerate(item.options))
    if item.code == h5py.h5z.FILTER_DEFLATE:
        return codec("numcodecs.zlib", level=min(options.get(0, 4), 9))
    if item.code == h5py.h5z.FILTER_SHUFFLE:
        return codec("numcodecs.shuffle", elementsize=options.get(0, dtype.itemsize))
    if item.code == h5py.h5z.FILTER_FLETCHER32:
        return codec("numcodecs.fletcher32")
    if item.code == ZSTD:
        level = options.get(0, 3)
        # The filter takes any level and clamps it, but Zarr's codec refuses one outside its range.
        return zstd(max(level - 2**32, -(2**17)) if level >= 2**31 else min(level, 22))
    if item.code == BLOSC and options.get(6, 0) in _BLOSC_NAMES and options.get(5, 1) < len(BLOSC_SHUFFLES):
        name, level, shuffle = _BLOSC_NAMES[options.get(6, 0)], min(options.get(4, 5), 9), options.get(5, 1)
        return blosc(name, level, BLOSC_SHUFFLES[shuffle], dtype.itemsize)
    return None


def skips_edge_chunks(dataset_id: Any) -> bool:
    """Whether chunks that the dataset's edge cuts are stored unfiltered, which no mask shows.

    h5py cannot read that setting, so this writes such a chunk in memory, with the dataset's own settings.
    """
    properties, element = dataset_id.get_create_plist(), dataset_id.get_type()
    chunks, size = properties.get_chunk(), element.get_size()
    pattern = (np.arange(size) % 255 + 1).astype(np.uint8)
    with HDF5_LOCK, h5py.File(io.BytesIO(), "w") as scratch:
        space = h5py.h5s.create_simple((1,) * len(chunks), (h5py.h5s.UNLIMITED, *chunks[1:]))
        trial = h5py.h5d.create(scratch.id, b"trial", element.copy(), space, properties)
        trial.write(h5py.h5s.ALL, h5py.h5s.ALL, pattern, mtype=element)
        trial.flush()
        stored: bytes = trial.read_direct_chunk((0,) * len(chunks))[1]
    return len(stored) == size * math.prod(chunks) and stored.startswith(pattern.tobytes())


def is_available(item: Filter) -> bool:
    if not h5py.h5z.filter_avail(item.code):
        with suppress(ImportError):
            import hdf5plugin  # noqa: F401  (importing it registers its filters)
    return bool(h5py.h5z.filter_avail(item.code))


def missing_filter(item: Filter, path: str, location: str) -> SourceError:
    return SourceError(
        f"cannot read {path} in {location}: it needs the HDF5 filter {item.code} "
        f"({item.name.partition(';')[0] or 'unnamed'}), which is not installed; "
        "`pip install hdf5plugin` adds the common ones"
    )
