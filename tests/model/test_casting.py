import datetime
import enum

import numpy as np
import pytest

from hdmf_zarr.model.casting import as_values, natural_dtype
from hdmf_zarr.model.dtypes import BYTES, REFERENCE, TEXT, describe

ROW = np.dtype([("n", "u1"), ("target", REFERENCE)])


def cast(data, dtype):
    return as_values(data, np.dtype(dtype), "/{}".format)


@pytest.mark.parametrize(
    ("data", "asked", "given"),
    [
        ([0, 255], "u1", "u1"),
        ([256], "u1", "u2"),
        ([-1], "u1", "i2"),
        ([2], "?", "u1"),
        ([2.0], "i4", "i4"),
        ([2.5], "i4", "f8"),
        ([1e300], "f4", "f8"),
        ([2**24 + 1], "f4", "f8"),
        ([1j], "f8", "c16"),
        ([1, 2**64 - 1], "u8", "u8"),
    ],
)
def test_a_type_widens_only_where_it_would_alter_a_number(data, asked, given):
    values = cast(data, asked)
    assert (values.dtype, values.tolist()) == (given, data)


@pytest.mark.parametrize(
    ("data", "dtype", "cause"),
    [
        ([-1, 2**63], "i8", "no integer type"),
        ([2**53 + 1], "f8", "exactly"),
        (["1"], "i4", "not numbers"),
        ([[1], [1, 2]], "i4", "differ in length"),
        (["a", 1], TEXT, "not text"),
        ([(1, "a"), (2,)], ROW, "2 fields"),
    ],
)
def test_what_no_type_holds_is_refused(data, dtype, cause):
    with pytest.raises(ValueError, match=cause):
        cast(data, dtype)


def test_bytes_and_dates_become_text_and_none_becomes_nan():
    assert cast(["é".encode(), b"\xff", datetime.date(2024, 1, 2)], TEXT).tolist() == ["é", b"\xff", "2024-01-02"]
    np.testing.assert_equal(cast([1, None], "f4"), [1, np.nan])


def test_rows_come_from_tuples_or_by_the_names_of_their_fields():
    swapped = np.array([("a", 300)], [("target", "O"), ("n", "i8")])
    assert cast([(300, "a")], ROW).tolist() == cast(swapped, ROW).tolist() == [(300, "/a")]
    assert (cast((1, "a"), ROW).shape, cast([], ROW).shape) == ((), (0,))


@pytest.mark.parametrize(("data", "dtype"), [([[None, "a"]], TEXT), ([b"a"], BYTES), ([1, 2**63], "u8"), (True, "?")])
def test_data_has_a_type_of_its_own(data, dtype):
    assert describe(natural_dtype(data)) == describe(np.dtype(dtype))


def test_a_subclass_of_text_gives_its_value():
    side = enum.Enum("Side", {"RIGHT": "right"}, type=str)
    assert [(type(item), item) for item in cast(["left", side.RIGHT], TEXT)] == [(str, "left"), (str, "right")]


@pytest.mark.parametrize("odd", [1.5, np.nan, 1j])
def test_a_field_of_integers_stays_one(odd):
    dtype = np.dtype([("start", "i4"), ("time", "f4")])
    assert cast([(2.0, 1)], dtype).dtype == dtype
    with pytest.raises(ValueError, match="'start' is for integers"):
        cast([(1, 0.5), (odd, 0.5)], dtype)
