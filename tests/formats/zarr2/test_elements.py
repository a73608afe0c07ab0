import numpy as np
import pytest

from hdmf_zarr import convert, verify
from hdmf_zarr.errors import DamagedChunkError
from hdmf_zarr.model.dtypes import type_name
from tests.formats.zarr2.stores import EPOCH, JSON, PICKLE, UTF8, array, group, objects, pointer, tree_of, values_at


@pytest.mark.parametrize(
    ("values", "codec", "declared", "kind", "expected"),
    [
        (objects("é", "", "c"), UTF8, "str", "text", ["é", "", "c"]),
        (objects(b"a", b"\xff", b""), {"id": "vlen-bytes"}, "bytes", "text", ["a", b"\xff", ""]),
        (np.array(["é", "bb"]), None, "str_", "text", ["é", "bb"]),
        (np.array([b"a", b"bb"]), None, "bytes_", "text", ["a", "bb"]),
        (np.array(["2020-01-02"], "M8[D]"), None, None, "text", ["2020-01-02"]),
        (objects("a", "b", "c"), JSON, None, "text", ["a", "b", "c"]),
        (objects("é"), PICKLE, "scalar", "text", "é"),
        (objects(2.5), PICKLE, "scalar", "float64", 2.5),
        (np.array([3], "u1"), None, "scalar", "uint8", 3),
        (objects(pointer("/a"), None, pointer("b/")), PICKLE, "object", "reference", ["/a", "", "/b"]),
        (objects(pointer("/a")), JSON, "scalar", "reference", "/a"),
        (objects([1, pointer("/a")]), PICKLE, EPOCH, "{start: int32, series: reference}", [(1, "/a")]),
        (
            np.array([(n, pointer("/a")) for n in range(3)], [("start", "i4"), ("series", "O")]),
            JSON,
            EPOCH,
            "{start: int32, series: reference}",
            [(0, "/a"), (1, "/a"), (2, "/a")],
        ),
        (np.array([(1, "é")], [("n", ">i2"), ("t", "U2")]), None, None, "{n: int16, t: text}", [(1, "é")]),
    ],
)
def test_element_types(store, values, codec, declared, kind, expected):
    array(store / "a", values, {"zarr_dtype": declared}, chunks=(2,), filters=[codec] if codec else [])
    group(store / "b")
    convert(store, new := store.parent / "new.zarr")
    node = tree_of(store)["/a"]
    assert (type_name(node.dtype), node.values().tolist()) == (kind, expected)
    assert verify(new, against=store) == []


def test_rows_of_any_length(store):
    array(store / "a", objects(np.arange(2), np.arange(0)), filters=[{"id": "vlen-array", "dtype": "<i8"}])
    assert [row.tolist() for row in values_at(store)] == [[0, 1], []]


@pytest.mark.parametrize("row", [[2**40, None], [0.5, None], ["1", None], [1], [1, "/a"], [1, {"path": 1}], 0])
def test_a_value_is_never_bent_to_fit_its_type(store, row):
    array(store / "a", objects(row), {"zarr_dtype": EPOCH}, filters=[PICKLE])
    with pytest.raises(DamagedChunkError, match="chunk 0 of /a"):
        values_at(store)


def test_undeclared_fields_take_the_types_of_the_first_row(store):
    declared = [{"name": name} for name in "abcd"]
    array(store / "a", objects([True, 1, 0.5, pointer("/a")]), {"zarr_dtype": declared}, filters=[JSON])
    assert type_name(tree_of(store)["/a"].dtype) == "{a: bool, b: int64, c: float64, d: reference}"
