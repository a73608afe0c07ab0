import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as drawn

from hdmf_zarr.model.dtypes import REFERENCE, TEXT, ragged
from hdmf_zarr.model.json_values import from_json, to_json
from hdmf_zarr.model.text import object_array

NUMBERS = drawn.boolean_dtypes() | drawn.integer_dtypes() | drawn.floating_dtypes() | drawn.complex_number_dtypes()


@given(drawn.arrays(NUMBERS, drawn.array_shapes(min_dims=0, min_side=0, max_side=3)))
def test_numbers_come_back_through_strict_json(values):
    text = json.dumps(to_json(values, values.dtype), allow_nan=False)
    np.testing.assert_array_equal(from_json(json.loads(text), values.dtype, values.shape), values, strict=True)


@pytest.mark.parametrize(
    ("values", "spelled"),
    [
        (np.array([np.nan, -np.inf]), ["NaN", "-Infinity"]),
        (np.array([b"abc"], "V3"), ["YWJj"]),
        (np.array([([1, 2], "é")], [("pair", "i2", (2,)), ("name", TEXT)]), [[[1, 2], "é"]]),
        (np.array(["", "/a"], REFERENCE), ["", {"_REFERENCE": {"source": ".", "path": "/a"}}]),
        (object_array([np.arange(2), np.arange(0)], (2,)).astype(ragged(np.dtype(int))), [[0, 1], []]),
    ],
)
def test_how_values_are_spelled(values, spelled):
    assert to_json(values, values.dtype) == spelled
    assert repr(from_json(spelled, values.dtype, values.shape)) == repr(values)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [([256], "u1"), ([True], "i4"), ([1.5], "i4"), ([1], "?"), (["nan"], "f8"), ([1], TEXT), ([1, 2], "i4"), (1, "i4")],
)
def test_a_value_of_another_type_or_shape_is_refused(value, dtype):
    with pytest.raises(ValueError, match=r"is not|does not have"):
        from_json(value, np.dtype(dtype), (1,))
