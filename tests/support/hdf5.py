"""Plain HDF5 files for tests, and the stores that they convert to."""

import h5py

from hdmf_zarr import ZarrIO, convert


def hdf5_file(path, fill, **options):
    with h5py.File(path, "w", **options) as file:
        fill(file)
    return path


def converted(folder, fill, **options):
    """The root builder of the store that a file, filled by ``fill``, converts to."""
    convert(hdf5_file(folder / "plain.h5", fill), folder / "plain.zarr", overwrite=True, **options)
    with ZarrIO(folder / "plain.zarr", "r") as io:
        return io.read_builder()
