import math

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose

from hdmf_zarr.query.resampling import METHODS, resampled

TIMES, VALUES, EDGES = np.array([1.0, 1.5, 2.5, 7.0]), np.array([10, 20, 40, 130], "u1"), np.arange(9.0)


@pytest.mark.parametrize(
    ("method", "max_gap", "expected"),
    [
        ("mean", 2, [nan, 15, 40, nan, nan, nan, nan, 130]),
        ("linear", math.inf, [10, 10, 30, 50, 70, 90, 110, 130]),
        ("linear", 2, [10, 10, 30, nan, nan, nan, nan, 130]),
        ("nearest", math.inf, [10, 10, 20, 40, 40, 130, 130, 130]),
        ("previous", math.inf, [nan, 10, 20, 40, 40, 40, 40, 130]),
    ],
)
def test_each_method(method, max_gap, expected):
    assert_allclose(resampled(method, TIMES, VALUES, EDGES, max_gap), expected)
    assert_allclose(resampled(method, TIMES, np.c_[VALUES, VALUES], EDGES, max_gap), np.c_[expected, expected])


@pytest.mark.parametrize("method", METHODS)
def test_without_rows_all_is_unknown(method):
    assert_allclose(resampled(method, TIMES[:0], VALUES[:0], EDGES, math.inf), [nan] * 8)
