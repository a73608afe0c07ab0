"""Where HDF5 would make up values for a virtual or an external dataset, a conversion says so."""

from contextlib import nullcontext

import h5py
import numpy as np
import pytest

from hdmf_zarr.errors import HdmfZarrWarning, SourceError, UnsupportedDataError
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.formats.hdf5.snapshot import read_tree
from tests.support.hdf5 import converted, hdf5_file

VALUES = np.arange(1, 7)


def view(file, name, inner="x", *, at="data", dtype=VALUES.dtype):
    """The first six values of a source that is taken to have nine."""
    layout = h5py.VirtualLayout((6,), dtype)
    layout[:] = h5py.VirtualSource(name, inner, (9,))[:6]
    file.create_virtual_dataset(at, layout)


def part(path):
    return hdf5_file(path, lambda file: file.update(x=VALUES))


def test_a_view_of_a_view_needs_and_names_every_file(tmp_path):
    hdf5_file(tmp_path / "middle.h5", lambda file: view(file, "part.h5", at="x"))
    with pytest.raises(SourceError, match=r"x in part\.h5, which is missing"):
        converted(tmp_path, lambda file: view(file, "middle.h5"))
    part(tmp_path / "part.h5")
    source = read_tree(Hdf5File.open(str(tmp_path / "plain.h5")))["/data"].source
    assert source.outside.locations == (str(tmp_path / "middle.h5"), str(tmp_path / "part.h5"))
    assert source.read((slice(0, 6),)).tolist() == VALUES.tolist()


@pytest.mark.parametrize(("name", "written"), [("part.h5", "/moved/part.h5"), ("50%b.h5", "50%%b.h5")])
def test_a_source_is_found_where_hdf5_finds_it(tmp_path, name, written):
    with pytest.raises(SourceError, match="which is missing"):
        converted(tmp_path, lambda file: view(file, written))
    part(tmp_path / name)
    assert converted(tmp_path, lambda file: view(file, written))["data"].data[:].tolist() == VALUES.tolist()


def test_a_relative_name_keeps_its_folders(tmp_path):
    part(tmp_path / "part.h5")
    with pytest.raises(SourceError, match=r"raw/part\.h5, which is missing"):
        converted(tmp_path, lambda file: view(file, "raw/part.h5"))


@pytest.mark.parametrize(
    ("source", "problem"),
    [(h5py.SoftLink("/gone"), "is missing"), (h5py.SoftLink("/"), "is missing"), (VALUES[:3], "is too small")],
)
def test_a_source_that_cannot_hold_the_view(tmp_path, source, problem):
    with pytest.raises(SourceError, match=rf"/data .* which {problem}"):
        converted(tmp_path, lambda file: (file.update(x=source), view(file, ".")))


def test_a_source_that_has_yet_to_grow(tmp_path):
    def fill(file):
        file.create_dataset("x", data=VALUES[:4], chunks=(2,), maxshape=(None,))
        view(file, ".")

    with pytest.warns(HdmfZarrWarning, match=r"/data .* has not grown that far"):
        assert converted(tmp_path, fill)["data"].data[:].tolist() == [1, 2, 3, 4, 0, 0]


@pytest.mark.filterwarnings("error")
def test_whole_and_unlimited_sources(tmp_path):
    def fill(file):
        source = h5py.VirtualSource(file.create_dataset("x", data=VALUES, maxshape=(None,)))
        whole, growing = h5py.VirtualLayout((6,), "i8"), h5py.VirtualLayout((6,), "i8", maxshape=(None,))
        whole[:], growing[: h5py.h5s.UNLIMITED] = source, source[: h5py.h5s.UNLIMITED]
        file.create_virtual_dataset("whole", whole)
        file.create_virtual_dataset("growing", growing)

    root = converted(tmp_path, fill)
    assert root["whole"].data[:].tolist() == root["growing"].data[:].tolist() == VALUES.tolist()


def test_a_view_of_itself(tmp_path):
    with pytest.raises(SourceError, match=r"/data .* a view of itself"):
        converted(tmp_path, lambda file: view(file, ".", "data"))


def test_references_of_another_file_are_not_taken_for_this_ones(tmp_path):
    hdf5_file(tmp_path / "part.h5", lambda file: file.update(x=np.array([file["/"].ref] * 6, h5py.ref_dtype)))
    with pytest.raises(UnsupportedDataError, match=r"/data .* references in another file"):
        converted(tmp_path, lambda file: view(file, "part.h5", dtype=h5py.ref_dtype))


def test_external_files_are_needed_as_far_as_the_values_go(tmp_path, recwarn):
    def fill(file):
        file.create_dataset("data", (5,), "i8", external=[("first", 8, 16), ("second", 0, 800), ("unused", 0, 800)])

    VALUES[:3].tofile(tmp_path / "first")
    VALUES[3:].tofile(tmp_path / "second")
    assert (converted(tmp_path, fill)["data"].data[:].tolist(), len(recwarn)) == ([2, 3, 4, 5, 6], 0)
    VALUES[3:5].tofile(tmp_path / "second")
    with pytest.warns(HdmfZarrWarning, match="second lacks the last 8 bytes that /data"):
        assert converted(tmp_path, fill)["data"].data[:].tolist() == [2, 3, 4, 5, 0]


@pytest.mark.parametrize("boundary", [5, 6])
def test_only_the_part_of_a_view_that_is_seen_has_to_be_there(tmp_path, boundary):
    layout = h5py.VirtualLayout((9,), VALUES.dtype)
    layout[:boundary] = h5py.VirtualSource(part(tmp_path / "part.h5"), "x", (6,))[:boundary]
    layout[boundary:] = h5py.VirtualSource("gone.h5", "x", (9 - boundary,))
    hdf5_file(tmp_path / "middle.h5", lambda file: file.create_virtual_dataset("x", layout))
    with pytest.raises(SourceError, match=r"gone\.h5") if boundary < len(VALUES) else nullcontext():
        assert converted(tmp_path, lambda file: view(file, "middle.h5"))["data"].data[:].tolist() == VALUES.tolist()
