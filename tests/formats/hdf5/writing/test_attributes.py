import json

import h5py
import numpy as np
import pytest
import zarr

from hdmf_zarr import convert
from hdmf_zarr.errors import HdmfZarrWarning, UnsupportedDataError
from tests.formats.hdf5.writing.judge import assert_same_file, there_and_back

COLOURS = h5py.enum_dtype({"red": 0, "blue": 7}, "u1")
TYPED = {
    "text": "ünï 🧠",
    "no text": "",
    "word": "NaN",
    "texts": np.array(["a", "é"], h5py.string_dtype()),
    "no texts": np.array([], h5py.string_dtype()),
    "ascii texts": np.array([b"a"], h5py.string_dtype("ascii")),
    "fixed texts": np.array([b"ab", b"c"], "S4"),
    "fixed text": np.bytes_(b"abc"),
    "roomy text": np.array("é".encode(), h5py.string_dtype(length=8)),
    "text around a NUL": np.array(b"a\0b", "S6"),
    "enum": np.array(7, COLOURS),
    "float32": np.float32(0.1),
    "float64": 0.1,
    "int64": 3,
    "uint64": np.uint64(2**64 - 1),
    "matrix": np.int8([[1, 2], [3, 4]]),
    "one element": np.float32([1]),
    "flag": np.True_,
    "complex": np.complex64(1 + 2j),
    "none": np.zeros((0, 2), "i2"),
    "no value": h5py.Empty("f4"),
    "resolution": np.float32("nan"),
    "infinite": np.array([np.inf, -0.0]),
    "enums": np.array([7, 0], COLOURS),
    "row": np.array((1, 0.5), [("n", "u1"), ("x", "f4")]),
    "rows": np.array([(1, "é")], [("n", "u1"), ("s", h5py.string_dtype())]),
    "_LINKS": np.int16(3),
}


@pytest.mark.filterwarnings("ignore::hdmf_zarr.errors.CompatibilityWarning")
def test_types_come_back(tmp_path):
    def fill(file):
        for node in file, file.create_group("group"), file.create_dataset("data", data=[1]):
            node.attrs.update(TYPED)

    original, back = there_and_back(tmp_path, fill)
    assert_same_file(back, original)


def with_attributes(folder, attributes):
    root = zarr.open_group(folder / "store.zarr", mode="w", attributes=attributes)
    root.create_group("group", attributes=attributes)
    root.create_array("data", data=np.arange(3), attributes=attributes)
    convert(folder / "store.zarr", folder / "out.h5")
    with h5py.File(folder / "out.h5") as file:
        return [dict(file[name].attrs) for name in ("/", "group", "data")]


def test_plain_json_gets_hdmfs_types(tmp_path):
    given = {"n": 1, "x": 0.5, "flag": True, "names": ["a"], "mixed": [1, 0.5], "nested": [[1]], "big": [1, 2**64 - 1]}
    found = with_attributes(tmp_path, given | {"null": None})[1]
    assert isinstance(found.pop("null"), h5py.Empty)
    assert {name: value.tolist() for name, value in found.items()} == given
    assert [found[name].dtype.str[1:] for name in given] == ["i8", "f8", "b1", "O", "f8", "i8", "u8"]


@pytest.mark.parametrize("value", [{"a": 1}, [1, "a"], [[1], [2, 3]], [0.5, 2**53 + 1], 2**64, [None], [-1, 2**63]])
def test_json_that_no_array_holds_becomes_text(tmp_path, value):
    with pytest.warns(HdmfZarrWarning, match="'odd' of .*JSON text"):
        assert json.loads(with_attributes(tmp_path, {"odd": value})[0]["odd"]) == value


def test_attributes_over_64_kib(tmp_path):
    given = {"numbers": list(range(9000)), "names": ["a"] * 5000, "text": "a" * 70_000}
    for found in with_attributes(tmp_path, given):
        assert {name: np.asarray(value).tolist() for name, value in found.items()} == given


def test_an_attribute_that_its_name_and_type_take_over_64_kib(tmp_path):
    wide = h5py.enum_dtype({f"member{number}": number for number in range(900)}, "i8")

    def fill(file):
        file.create_group("typed", track_order=True).attrs["a"] = np.ones(7000, wide)
        file.create_group("named", track_order=True).attrs["n" * 10_000] = np.ones(7000)

    assert_same_file(*there_and_back(tmp_path, fill))


@pytest.mark.parametrize(
    ("name", "problem"), [("cut\0here", "at its NUL"), ("n" * 65_535, "longer than")], ids=range(2)
)
def test_a_name_that_hdf5_would_cut_is_refused(tmp_path, name, problem):
    with pytest.raises(UnsupportedDataError, match=problem):
        with_attributes(tmp_path, {name: 1})
