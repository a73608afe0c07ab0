"""Element types that h5py hands over in a misleading form."""

import h5py
import numpy as np
import pytest

from tests.formats.hdf5.writing.judge import assert_same_file, there_and_back
from tests.support.hdf5 import converted


@pytest.mark.parametrize("dtype", [">i2", ">f8", "<i4"])
def test_ragged_rows_in_either_byte_order(tmp_path, dtype):
    def fill(file):
        rows = np.fromiter([np.array([1, 2, 3], dtype), np.array([4], dtype)], h5py.vlen_dtype(dtype))
        file["data"] = file.attrs["rows"] = rows

    root = converted(tmp_path, fill)
    for rows in root["data"].data[:], root["rows"]:
        assert [row.tolist() for row in rows] == [[1, 2, 3], [4]]
    assert_same_file(*there_and_back(tmp_path, fill))


def test_arrays_of_arrays(tmp_path):
    values = np.arange(12, dtype="<i4").reshape(2, 2, 3)
    nested = h5py.h5t.array_create(h5py.h5t.array_create(h5py.h5t.STD_I32LE, (3,)), (2,))
    row = h5py.h5t.create(h5py.h5t.COMPOUND, nested.get_size())
    row.insert(b"field", 0, nested)

    def fill(file):
        space = h5py.h5s.create_simple((2,))
        for name, kind in (b"data", nested), (b"rows", row):
            h5py.h5d.create(file.id, name, kind, space).write(space, space, values, mtype=kind)
        h5py.h5a.create(file["/"].id, b"note", nested, space).write(values, mtype=nested)

    root = converted(tmp_path, fill)
    for found in root["data"].data[:], root["rows"].data[:]["field"], root["note"]:
        assert found.tolist() == values.tolist()


def test_numpy_times_become_text(tmp_path):
    times = np.array(["2020-01-02T03:04:05"], h5py.opaque_dtype(np.dtype("M8[s]")))

    def fill(file):
        file["data"] = file.attrs["times"] = times

    root = converted(tmp_path, fill)
    assert root["data"].data[:].tolist() == root["times"].tolist() == ["2020-01-02T03:04:05"]
