import h5py
import numpy as np
import pytest

from hdmf_zarr import convert


@pytest.fixture(params=["hdf5", "zarr"])
def source(request, example_file, tmp_path):
    """The example, with a dataset and an attribute that the schema does not know."""
    path = tmp_path / "source.nwb"
    path.write_bytes(example_file.read_bytes())
    with h5py.File(path, "r+") as file:
        file["acquisition/speed/extra"] = np.arange(3, dtype="i1")
        file["acquisition/speed"].attrs["gain"] = np.float32(0.1)
    if request.param == "zarr":
        convert(path, path := tmp_path / "source.zarr")
    return path
