"""A small store for several writers at once."""

import warnings

import numpy as np
import zarr
from hdmf.build import DatasetBuilder, GroupBuilder

from hdmf_zarr import ZarrDataIO, ZarrIO, verify

LAYOUTS = {"chunks": {"chunks": (4, 3)}, "one shard": {"chunks": (2, 2), "shards": (12, 4)}, "one chunk": {}}


SHAPE = (10, 4)


def write_store(path, layout, is_reserved=False):
    data = {"shape": SHAPE, "dtype": "i4"} if is_reserved else {"data": np.zeros(SHAPE, "i4")}
    datasets = [
        DatasetBuilder("x", ZarrDataIO(**data, **LAYOUTS[layout])),
        DatasetBuilder("rows", [1, 2]),
        DatasetBuilder("text", ["a", "b", "c"]),
    ]
    with ZarrIO(path, "w") as io:
        io.write_builder(GroupBuilder("root", datasets=datasets))
    return path


def saved(path, name="x"):
    with warnings.catch_warnings(action="error"):
        assert verify(path) == []
    return zarr.open_group(path, mode="r")[name][...].tolist()
