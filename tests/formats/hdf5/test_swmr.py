"""Files that a writer in SWMR mode holds, or has left behind."""

import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hdmf_zarr import ZarrIO, convert, index_hdf5, verify
from hdmf_zarr.errors import HdmfZarrWarning, SourceError

WRITER = """
import sys, h5py, numpy as np
with h5py.File(sys.argv[1], "w", libver="latest") as file:
    data = file.create_dataset("x", data=np.arange(1000), chunks=(64,), maxshape=(None,), compression="gzip")
    file.swmr_mode = True
    file.flush()
    print(flush=True)
    for _ in sys.stdin:
        data.resize(len(data) + 100, 0)
        data[-100:] = np.arange(len(data) - 100, len(data))
        data.flush()
        print(flush=True)
"""


def read(path):
    with ZarrIO(path, "r") as io:
        return io._file["x"][:]


@pytest.fixture
def left(tmp_path):
    """What a writer leaves if it is killed after a flush."""
    with h5py.File(tmp_path / "live.h5", "w", libver="latest") as file:
        data = file.create_dataset("x", (0,), "i8", chunks=(64,), maxshape=(None,))
        file.swmr_mode = True
        data.resize(1000, 0)
        data[:] = np.arange(1000)
        file.flush()
        return shutil.copy(tmp_path / "live.h5", tmp_path / "left.h5")


def test_a_file_converts_as_it_was_while_its_writer_goes_on(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "a.h5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as writer:

        def add_rows(*_):
            writer.stdin.write(b"\n")
            writer.stdout.readline()

        writer.stdout.readline()
        with pytest.warns(HdmfZarrWarning, match="rows that were added"):
            convert(tmp_path / "a.h5", tmp_path / "a.zarr", progress=add_rows)
        convert(tmp_path / "a.h5", tmp_path / "b.zarr")
    first, second = read(tmp_path / "a.zarr"), read(tmp_path / "b.zarr")
    assert 1000 <= len(first) < len(second)
    assert_array_equal(first, np.arange(len(first)))
    assert_array_equal(second, np.arange(len(second)))


@pytest.mark.parametrize("job", [convert, index_hdf5])
def test_a_file_that_was_left_is_read(tmp_path, left, job):
    job(left, tmp_path / "a.zarr")
    assert_array_equal(read(tmp_path / "a.zarr"), np.arange(1000))


def test_a_file_that_this_process_reads_so(tmp_path, left):
    with h5py.File(left, "r", swmr=True):
        convert(left, tmp_path / "a.zarr")
    assert verify(tmp_path / "a.zarr", left) == []


def test_one_that_was_also_cut_short_is_refused(tmp_path, left):
    left.write_bytes(left.read_bytes()[:-3000])
    with pytest.raises(SourceError):
        convert(left, tmp_path / "a.zarr")


def test_a_view_of_one_never_gives_fill_values(tmp_path, left):
    with h5py.File(tmp_path / "view.h5", "w") as file:
        layout = h5py.VirtualLayout((1000,), "i8")
        layout[:] = h5py.VirtualSource("left.h5", "x", (1000,))
        file.create_virtual_dataset("x", layout)
    with pytest.raises(SourceError, match=r"left\.h5.*SWMR"):
        convert(tmp_path / "view.h5", tmp_path / "a.zarr")
    with h5py.File(tmp_path / "view.h5", "r", swmr=True):
        convert(tmp_path / "view.h5", tmp_path / "a.zarr")
    assert_array_equal(read(tmp_path / "a.zarr"), np.arange(1000))
