import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pynwb import NWBHDF5IO

from hdmf_zarr.utils import HDMFZarrArray
from tests.support.files import load
from tests.support.tools import tool

nap = tool("pynapple")


@pytest.fixture
def both(store, twin):
    with NWBHDF5IO(twin, "r") as io:
        yield nap.NWBFile(load(store)), nap.NWBFile(io.read())


def test_signals_stay_lazy_and_equal(both):
    found, expected = both
    assert sorted(found.keys()) == sorted(expected.keys())
    assert isinstance(found["lfp"].values, HDMFZarrArray)
    for name in ("lfp", "filtered", "speed", "track"):
        assert_array_equal(found[name].t, expected[name].t)
        assert_array_equal(found[name].get(0.2, 0.9).values, expected[name].get(0.2, 0.9).values, strict=True)
        assert_array_equal(np.asarray(found[name]), np.asarray(expected[name]), strict=True)


def test_units_and_trials(both):
    found, expected = both
    assert list(found["units"]["quality"]) == list(expected["units"]["quality"])
    assert_array_equal(found["units"].count(0.5).values, expected["units"].count(0.5).values)
    assert_array_equal(found["trials"].values, [[0, 0.5], [1, 1.5]])
