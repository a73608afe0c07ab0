import zlib

import h5py
import numpy as np
import pytest

from hdmf_zarr.errors import SourceError, UnsupportedDataError
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.formats.hdf5.sources import DirectChunks, H5pySource
from hdmf_zarr.model.dtypes import REFERENCE
from tests.support.hdf5 import converted, hdf5_file


def test_a_reference_to_a_deleted_object_is_refused(tmp_path):
    def fill(file):
        file["references"] = np.array([file.create_group("gone").ref], h5py.ref_dtype)
        del file["gone"]

    with pytest.raises(UnsupportedDataError, match="/references"):
        converted(tmp_path, fill)


VALUES = np.arange(60, dtype="i2").reshape(5, 4, 3)


@pytest.fixture
def file(tmp_path):
    def fill(file):
        data = file.create_dataset("data", data=VALUES, chunks=(2, 2, 3), compression="gzip")
        file.create_dataset("cells", (5, 4), np.dtype(("i2", (3,))))[...] = VALUES
        file["references"] = np.array([data.ref, h5py.Reference(), data.ref, file.ref], h5py.ref_dtype)

    opened = Hdf5File.open(str(hdf5_file(tmp_path / "a.h5", fill)), None)
    with opened.handle:
        yield opened


@pytest.mark.parametrize("path", ["/data", "/cells"])
@pytest.mark.parametrize("region", [np.s_[1:4, 2:4, 1:3], np.s_[2:2, 0:4, 0:3]])
def test_a_region_is_numpys_also_along_the_axes_of_an_array_type(file, path, region):
    np.testing.assert_array_equal(H5pySource(file, path).read(region), VALUES[region], strict=True)


def test_the_references_of_a_region_are_distinct_and_not_null(file):
    assert list(H5pySource(file, "/references").references((slice(0, 3),), REFERENCE)) == ["/data"]


def test_direct_chunks_go_by_their_number_in_the_grid(file):
    chunks = DirectChunks(file, "/data", VALUES.shape, (2, 2, 3))
    assert zlib.decompress(chunks.read(3, 0)) == VALUES[2:4, 2:4].tobytes()


def test_an_error_of_hdf5_names_the_dataset(file):
    with pytest.raises(SourceError, match=r"/absent in .*a\.h5"):
        H5pySource(file, "/absent").read(())
