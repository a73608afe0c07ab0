import h5py
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from hdmf_zarr.errors import HdmfZarrWarning, UnsupportedDataError
from hdmf_zarr.tables import read_table, scan_table
from tests.query.tables import values, write_table


def one(value, dtype):
    return {"x": np.array([value], dtype)}


def files(folder, *tables):
    return [write_table(folder / f"{number}.nwb", **columns) for number, columns in enumerate(tables)]


RAGGED = {"x": [1, 2], "x_index": [2]}
NO_TAGS = {"x": np.zeros(0), "x_index": [0]}
TEXT, INTS = pa.large_string(), pa.large_list(pa.int64())


@pytest.mark.parametrize(
    ("first", "second", "type", "cells"),
    [
        (one(-1, "i1"), one(255, "u1"), pa.int16(), [-1, 255]),
        (one(-1, ">i8"), one(2**62 + 1, "u8"), pa.int64(), [-1, 2**62 + 1]),
        (one(True, "?"), one(2, "i4"), pa.int32(), [1, 2]),
        (one(2**24 + 1, "i4"), one(0.5, "f2"), pa.float64(), [2**24 + 1, 0.5]),
        (one(b"a", "S1"), {"x": ["µ"]}, TEXT, ["a", "µ"]),
        (one([1, 2], "i8"), one([3], "i1"), INTS, [[1, 2], [3]]),
        (one([1, 2], "i8"), {"y": [0]}, pa.list_(pa.int64(), 2), [[1, 2], None]),
        (one([], "i8"), RAGGED, INTS, [[], [1, 2]]),
        (one(7, "i8"), RAGGED, INTS, [[7], [1, 2]]),
        (NO_TAGS, {"x": ["a"], "x_index": [1]}, pa.large_list(TEXT), [[], ["a"]]),
        (NO_TAGS, NO_TAGS, pa.large_list(pa.float64()), [[], []]),
        ({"x": np.zeros(0)}, {"x": ["a"]}, TEXT, ["a"]),
        (
            one((1, [2, 3]), [("a", "i1"), ("b", "i8", 2)]),
            one((0.5,), [("a", "f4")]),
            pa.struct({"a": pa.float32(), "b": pa.list_(pa.int64(), 2)}),
            [{"a": 1, "b": [2, 3]}, {"a": 0.5, "b": None}],
        ),
        (
            one(1 + 2j, "c8"),
            one(3j, ">c16"),
            pa.struct({"real": pa.float64(), "imag": pa.float64()}),
            [{"real": 1, "imag": 2}, {"real": 0, "imag": 3}],
        ),
    ],
)
def test_types_that_go_together(tmp_path, first, second, type, cells):
    paths = files(tmp_path, first, second)
    for order in 1, -1:
        table = read_table(paths[::order], "units")
        assert (table["x"].type, values(table)["x"]) == (type, cells[::order])
        assert scan_table(paths[::order], "units").collect()["x"].to_list() == cells[::order]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (one(1, "i8"), {"x": ["1"]}, r"'x'.*int64 in .*0.nwb; text in .*1.nwb"),
        (one(1, "i8"), one([1, 2], "i8"), r"int64 in .*0.nwb; list of 2 int64 in .*1.nwb"),
        (one(2**53 + 1, "i8"), one(0.5, "f8"), r"/units/x in .*0.nwb holds 9007199254740993.*float64"),
        (one(-1, "i8"), one(2**63, "u8"), r"1.nwb holds 9223372036854775808.*int64"),
    ],
)
def test_a_clash_is_named_and_spares_other_columns(tmp_path, first, second, message):
    paths = files(tmp_path, first, second)
    with pytest.raises(UnsupportedDataError, match=message):
        read_table(paths, "units")
    assert scan_table(paths, "units").select(pl.col("id").count()).collect().item() == 2


def test_rare_elements(tmp_path):
    path = write_table(tmp_path / "a.nwb", text=[b"\xb5m", b"ok"], raw=np.array([b"ab", b"\0c"], "V2"), rows=2)
    with h5py.File(path, "r+") as file:
        units = file["units"]
        units.create_dataset("link", (2,), h5py.ref_dtype)[0] = units.ref
        units.create_dataset("vlen", (2,), h5py.vlen_dtype("i2"))[1] = [1, 2]
        units.attrs["colnames"] = ["text", "raw", "link", "vlen"]
    with pytest.warns(HdmfZarrWarning, match="/units/text in .*a.nwb has bytes that are not UTF-8"):
        found = read_table(path, "units").to_pydict()
    assert [found[name] for name in ("text", "raw", "link", "vlen")] == [
        ["\\xb5m", "ok"],
        [b"ab", b"\0c"],
        ["/units", None],
        [[], [1, 2]],
    ]
