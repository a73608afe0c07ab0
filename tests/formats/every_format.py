"""One small file in each format that is read."""

import h5py
import numpy as np

from hdmf_zarr import convert, index_hdf5
from hdmf_zarr.formats.table import HDF5, INDEX, LINDI, ZARR2, ZARR3
from tests.formats.zarr2.stores import from_hdf5
from tests.support.hdf5 import hdf5_file

NAMES = {HDF5: "a.h5", ZARR3: "a.zarr", ZARR2: "old.zarr", INDEX: "a.index", LINDI: "a.lindi.json"}
VALUES = np.arange(240, dtype="i4").reshape(40, 6)


def _fill(file):
    data = file.create_dataset("group/data", data=VALUES, chunks=(16, 4), compression="gzip")
    file["group/text"] = np.array(["é", ""], h5py.string_dtype())
    file["group/link"], file["scalar"] = h5py.SoftLink("/scalar"), 2.5
    file["references"] = np.array([file["group"].ref, file["scalar"].ref], h5py.ref_dtype)
    file.attrs["object_id"], file["group"].attrs["main"], data.attrs["limits"] = "id", data.ref, [0.5, 1.5]


def write_every_format(folder):
    source = hdf5_file(folder / NAMES[HDF5], _fill)
    convert(source, folder / NAMES[ZARR3])
    from_hdf5(source, folder / NAMES[ZARR2])
    index_hdf5(source, folder / NAMES[INDEX])
    index_hdf5(source, folder / NAMES[LINDI])
    return folder
