"""Every form of data that a builder can hold is stored without changing a value."""

import datetime

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from hdmf.backends.hdf5 import HDF5IO
from hdmf.build import DatasetBuilder, GroupBuilder, ReferenceBuilder
from hdmf.spec import DtypeSpec, RefSpec
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr import ZarrIO, verify
from hdmf_zarr.errors import UnsupportedDataError
from tests.support.oracle import assert_same_contents, plain

ROW = [DtypeSpec("n", "a number", "int32"), DtypeSpec("label", "a text", "text")]


def root_with(data, dtype=None, **attributes):
    builder = DatasetBuilder("data", dtype=dtype, attributes=attributes)
    builder["data"] = data
    return GroupBuilder("root", datasets=[builder])


def stored(folder, root):
    with ZarrIO(folder / "store", "w") as io:
        io.write_builder(root)
    assert verify(folder / "store") == []
    with ZarrIO(folder / "store", "r") as io:
        return io.read_builder()


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1, None),
        (1.5, None),
        (True, None),
        ("text", None),
        ("", "text"),
        (b"bytes", "ascii"),
        (np.float32(0.1), None),
        ([1, 2], "int"),
        ([1, 2], "uint8"),
        ([[1.5], [2.5]], "float"),
        ((1, 2), "double"),
        (["a", "ü"], "utf8"),
        ([["a"], ["b"]], "text"),
        (np.array([b"a", b"bc"]), "ascii"),
        (np.zeros((2, 0), "i2"), None),
        (np.arange(6).reshape(2, 3).T, None),
        ([], "text"),
        ([], "int"),
        ([(1, "a"), (2, "long " * 200)], ROW),
        (np.array([(1, 0.5)], [("a", "i1"), ("b", "f4")]), [DtypeSpec("a", "", "int8"), DtypeSpec("b", "", "float32")]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_equals_the_hdf5_backend(tmp_path, data, dtype):
    attributes = {"text": "a", "texts": ["a", "b"], "numbers": [1, 2], "typed": np.float32(0.5)}
    with HDF5IO(tmp_path / "file.h5", "w") as io:
        io.write_builder(root_with(data, dtype, **attributes))
    stored(tmp_path, root_with(data, dtype, **attributes))
    with HDF5IO(tmp_path / "file.h5", "r") as expected, ZarrIO(tmp_path / "store", "r") as actual:
        assert_same_contents(actual, expected)


@pytest.mark.parametrize(
    ("data", "dtype", "expected"),
    [
        ([1, 300], "uint8", [1, 300]),
        ([-1, 2], "uint8", [-1, 2]),
        ([1, 2.5], "int", [1, 2.5]),
        ([1, 2.5], None, [1, 2.5]),
        ([1, 2**63], None, [1, 2**63]),
        ([1e300], "float", [1e300]),
        ([1.0, None], None, [1, "nan"]),
        ([2**24 + 1], "float", [2**24 + 1]),
        ([True, 2], None, [1, 2]),
        (range(3), None, [0, 1, 2]),
        (pd.Series([1, 2], index=[5, 4]), None, [1, 2]),
        (np.array(["a", "bc"]), None, ["a", "bc"]),
        (np.array(["a", "bc"], np.dtypes.StringDType()), None, ["a", "bc"]),
        (np.array(["a", "bc"], object), "object", ["a", "bc"]),
        (["ends in nul\0"], None, ["ends in nul\0"]),
        ([datetime.date(2024, 1, 2)], "isodatetime", ["2024-01-02"]),
        (np.array(["2024-01-02"], "M8[D]"), None, ["2024-01-02"]),
        ([(2**40, "a\0")], ROW, [[2**40, "a\0"]]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_type_widens_and_no_value_changes(tmp_path, data, dtype, expected):
    assert plain(stored(tmp_path, root_with(data, dtype))["data"].data[:]) == expected


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1), st.sampled_from([None, "int8", "uint8", "int", "long"]))
def test_any_integers(tmp_path_factory, numbers, dtype):
    assert stored(tmp_path_factory.mktemp("integers"), root_with(numbers, dtype))["data"].data[:].tolist() == numbers


@pytest.mark.parametrize(
    "data",
    [
        [[1], [2, 3]],
        ["a", 1],
        [1, "a"],
        [1, None],
        ["a", None],
        [object()],
        {"a": 1},
        None,
        [-1, 2**63],
        np.ma.masked_equal([1, 2], 2),
    ],
    ids=range(10),
)
def test_what_cannot_be_stored_is_refused_by_name(tmp_path, data):
    with pytest.raises(UnsupportedDataError, match="cannot store /data"):
        stored(tmp_path, root_with(data))
    assert not (tmp_path / "store").exists()


def test_references_of_every_form(tmp_path):
    target = GroupBuilder("target")
    reference, spec = ReferenceBuilder(target), RefSpec("Container", "object")
    root = GroupBuilder("root", groups=[target], attributes={"one": target, "many": [target, target]})
    root.set_dataset(DatasetBuilder("scalar", reference, dtype="object"))
    root.set_dataset(DatasetBuilder("column", [reference, None], dtype="object"))
    root.set_dataset(DatasetBuilder("empty", [], dtype="object"))
    root.set_dataset(DatasetBuilder("rows", [(1, reference)] * 2, dtype=[ROW[0], DtypeSpec("to", "a reference", spec)]))
    read = stored(tmp_path, root)
    rows = read["rows"].data
    found = [
        read["one"],
        *read["many"],
        read["scalar"].data.builder,
        read["column"].data[0],
        rows[1]["to"],
        *rows["to"],
        rows[:1]["to"][0],
    ]
    assert all(builder is read["target"] for builder in found)
    assert (read["column"].data[1], read["empty"].data[:], rows["n"].tolist()) == (None, [], [1, 1])


class Recording:
    """An array that is too large to read whole."""

    shape, dtype, chunks = (3_000_000, 4), np.dtype("i4"), None

    def __getitem__(self, region):
        rows = np.arange(*region[0].indices(self.shape[0]), dtype=self.dtype)
        assert len(rows) < self.shape[0]
        return np.repeat(rows[:, None], 4, axis=1)[:, region[1]]


def test_a_lazy_array_is_read_in_pieces(tmp_path):
    assert stored(tmp_path, root_with(Recording()))["data"].data[::1_000_000, 3].tolist() == [0, 1_000_000, 2_000_000]


@pytest.mark.parametrize("kind", ["h5py", "zarr 3", "zarr 2", "memmap"])
@pytest.mark.parametrize(("dtype", "expected"), [(None, "int16"), ("double", "float64"), ("int8", "int16")])
def test_arrays_of_other_libraries_are_widened_but_never_narrowed(tmp_path, kind, dtype, expected):
    values = np.arange(300, dtype="i2")
    with h5py.File(tmp_path / "file.h5", "w") as file:
        if kind == "h5py":
            data = file.create_dataset("x", data=values, chunks=(7,), compression="gzip")
        elif kind == "memmap":
            np.save(tmp_path / "x.npy", values)
            data = np.load(tmp_path / "x.npy", mmap_mode="r")
        else:
            data = zarr.create_array(tmp_path / "x", data=values, zarr_format=int(kind[-1]))
        found = stored(tmp_path, root_with(data, dtype))["data"].data
    assert (found.dtype.name, found[:].tolist()) == (expected, values.tolist())


def test_data_in_a_closed_file(tmp_path):
    with h5py.File(tmp_path / "file.h5", "w") as file:
        root = root_with(file.create_dataset("x", data=[1]))
    with pytest.raises(UnsupportedDataError, match=r"/data: .* closed"):
        stored(tmp_path, root)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("make", [lambda: np.matrix([[1.5, 2], [3, 4]]), lambda: [np.array(1.5), np.array(2.0)]])
def test_a_matrix_and_a_list_of_arrays_without_axes(tmp_path, make):
    assert stored(tmp_path, root_with(make(), "float64"))["data"].data[:].tolist() == np.asarray(make()).tolist()
