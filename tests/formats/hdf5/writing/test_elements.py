"""Every element type comes back from a store as the HDF5 type that it was."""

import h5py
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr import ZarrIO, convert
from hdmf_zarr.errors import UnsupportedDataError
from tests.formats.hdf5.writing.judge import assert_same_file, there_and_back, values_in
from tests.support.arrays import write_arrays
from tests.support.hdf5 import hdf5_file

COLOURS = h5py.enum_dtype({"red": 0, "blue": 7}, "u1")
UTF8, ASCII = h5py.string_dtype(), h5py.string_dtype("ascii")


def ragged(element, *rows):
    values = np.empty(len(rows), h5py.vlen_dtype(element))
    values[:] = [np.array(row, element) for row in rows]
    return values


VALUES = {
    "bool": np.array([True, False]),
    "big-endian": np.array([1, 2], ">i4"),
    "half": np.array([0.5, np.nan], "f2"),
    "complex": np.array([1 + 2j, 3], "c8"),
    "long double": np.array([1, 0.5], np.longdouble),
    "enum": np.array([7, 0], COLOURS),
    "opaque": np.array([b"\0\1", b"\2\0"], "V2"),
    "text": np.array(["ünï 🧠", ""], UTF8),
    "ascii": np.array([b"plain", b"\xff not UTF-8"], ASCII),
    "fixed": np.array([b"a\0c", b""], "S3"),
    "fixed UTF-8": np.array(["é".encode(), b"abcde"], h5py.string_dtype(length=5)),
    "text matrix": np.array([["a", "b"], ["c", "d"]], UTF8),
    "numbers compound": np.array([(1, 2, 0.5), (3, 4, 1)], [("x", "u4"), ("y", "u2"), ("weight", "f4")]),
    "text compound": np.array([(1, "é" * 600, b"a"), (2, "", b"b")], [("n", "i2"), ("s", UTF8), ("b", ASCII)]),
    "nested": np.array(
        [((1, 2), (True, b"ab"), 7)] * 2,
        [("position", "f4", (2,)), ("inner", [("flag", "?"), ("name", "S4")]), ("colour", COLOURS)],
    ),
    "ragged": ragged("i2", [1, 2, 3], [], [4]),
    "ragged of one length": ragged("f8", [1], [2, 3])[[1, 1]],
}


@pytest.mark.parametrize("name", VALUES)
def test_a_type_comes_back(tmp_path, name):
    values = VALUES[name]

    def fill(file):
        def add(name, data, **options):
            dataset = file.create_dataset(name, data.shape, data.dtype, **options)
            for index in np.ndindex(data.shape):
                dataset[index] = data[index]

        add("whole", values)
        add("chunked", values, chunks=(1,) * values.ndim, compression="gzip")
        add("empty", values[:0])
        add("scalar", values.reshape(-1)[:1].reshape(()))

    original, back = there_and_back(tmp_path, fill)
    if name == "long double":  # its padding bytes are arbitrary
        assert (values_in(back, "chunked").dtype, values_in(back, "chunked").tolist()) == (values.dtype, [1, 0.5])
    else:
        assert_same_file(back, original)


@given(st.lists(st.binary().map(lambda raw: raw.replace(b"\0", b"")) | st.text("aé🧠\U0010ff41\n").map(str.encode)))
def test_any_text(tmp_path_factory, texts):
    def fill(file):
        file["column"] = np.array(texts, UTF8)
        file["compound"] = np.array(list(enumerate(texts)), [("n", "i2"), ("s", ASCII)])
        file.attrs.create("first", b"".join(texts[:1]).decode(errors="ignore"))

    original, back = there_and_back(tmp_path_factory.mktemp("text"), fill)
    assert_same_file(back, original)


def test_text_that_outgrew_its_width_is_not_cut(tmp_path):
    def fill(file):
        file["data"] = np.array([b"abc"], "S3")
        file["rows"] = np.array([(1, b"abc")], [("n", "i2"), ("s", "S3")])

    convert(hdf5_file(tmp_path / "in.h5", fill), tmp_path / "store.zarr")
    with ZarrIO(tmp_path / "store.zarr", "r+") as io:
        io._file["data"].append(["longer"])
        io._file["rows"].append([(2, "ééé")])
    convert(tmp_path / "store.zarr", tmp_path / "out.h5")
    assert values_in(tmp_path / "out.h5").tolist() == [b"abc", b"longer"]
    assert values_in(tmp_path / "out.h5", "rows").tolist() == [(1, b"abc"), (2, "ééé".encode())]


@pytest.mark.parametrize("text", ["cut\0here", "final\0"])
def test_text_that_hdf5_would_cut_is_refused(tmp_path, text):
    with pytest.raises(UnsupportedDataError, match=r"/data .* NUL"):
        convert(write_arrays(tmp_path / "store.zarr", data=["fine", text]), tmp_path / "out.h5")
    assert [path.name for path in tmp_path.iterdir()] == ["store.zarr"]


@pytest.mark.filterwarnings("ignore:The data type")
def test_a_field_name_that_hdf5_would_cut_is_refused(tmp_path):
    zarr.open_group(tmp_path / "store.zarr", mode="w").create_array("data", data=np.ones(2, [("cut\0here", "i4")]))
    with pytest.raises(UnsupportedDataError, match=r"/data .* NUL"):
        convert(tmp_path / "store.zarr", tmp_path / "out.h5")
