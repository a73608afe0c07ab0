"""Editing a store, and reading back what was saved."""

import operator

import numpy as np
import zarr

from hdmf_zarr import NWBZarrIO, verify
from tests.support.files import load


def edit(store, change, mode="r+"):
    with NWBZarrIO(store, mode) as io:
        nwbfile = io.read()
        change(nwbfile)
        io.write(nwbfile)
    assert verify(store) == []
    return load(store)


def plain_zarr(store, path):
    """What zarr-python reads with and without the consolidated metadata, which must agree."""
    first, second = (zarr.open_group(store, mode="r", use_consolidated=flag)[path][...] for flag in (True, False))
    np.testing.assert_array_equal(first, second)
    return first


class Doubled:
    """Computed on another thread, as a Dask array is."""

    def __init__(self, array, pool, read=operator.getitem):
        self.array, self.shape, self.dtype, self.chunks = array, array.shape, array.dtype, array.chunks
        self.pool, self.read = pool, read

    def __len__(self):
        return len(self.array)

    def __iter__(self):
        return iter(self.array)

    def __getitem__(self, key):
        return 2 * self.pool.submit(self.read, self.array, key).result(timeout=10)

    def __array__(self, dtype=None, copy=None):
        return self[...]
