"""Small sources for tests of conversion and remote storage, and ways to compare what was written."""

import h5py
import numpy as np

from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.model.nodes import arrays_of
from hdmf_zarr.places.access import Access


def noise(seed=0, rows=400, columns=50):
    return np.random.default_rng(seed).integers(-3000, 3000, (rows, columns)).astype("int16")


def small_file(path, seed=0, rows=400, columns=50, chunk_rows=50):
    """An HDF5 file that passes for NWB, with ``noise`` at ``/data`` in compressed chunks."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs["nwb_version"] = "2.9.0"
        file.create_dataset("data", data=noise(seed, rows, columns), chunks=(chunk_rows, columns), compression=1)
        file["name"] = f"file {seed}"
    return path


def values_at(place, path="/data", **access):
    with open_snapshot(place, Access.of(**access)) as source:
        return dict(arrays_of(source.tree))[path].values()


def holds_noise(place, seed=0, rows=400, columns=50, **access):
    return np.array_equal(values_at(place, **access), noise(seed, rows, columns))


class Interrupted(BaseException):
    pass


def interrupt_at(share):
    """A progress function that stops the conversion as Ctrl-C would."""

    def progress(done, total):
        if done >= share * total:
            raise Interrupted

    return progress
