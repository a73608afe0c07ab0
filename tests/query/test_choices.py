import numpy as np
import pytest

from hdmf_zarr.query.choices import chosen

COLUMNS = {"snr": np.array([0.1, 2, 3, 4], "f4"), "area": np.array(["CA1", b"CA3", "CA1", "C"], object)}


@pytest.mark.parametrize(
    ("choice", "positions"),
    [
        ([3, -4], [3, 0]),
        ([], []),
        (slice(None, None, -2), [3, 1]),
        ([True, False, False, True], [0, 3]),
        ({}, [0, 1, 2, 3]),
        ({"snr": 0.1}, [0]),
        ({"area": "CA1"}, [0, 2]),
        ({"area": ["CA1", "CA3"], "snr": lambda snr: snr > 1}, [1, 2]),
        (lambda table: table["snr"] > 3, [3]),
    ],
)
def test_choices(choice, positions):
    assert chosen(choice, COLUMNS, 4, "units").tolist() == positions


@pytest.mark.parametrize(
    ("choice", "error", "message"),
    [
        ([4], IndexError, "there are 4 units"),
        ([3, -1], ValueError, "chosen twice"),
        ([0.5], TypeError, "list of positions"),
        ([True], ValueError, "as many booleans"),
        ({"snr": "high"}, TypeError, "cannot be compared"),
        ({"snr": lambda snr: snr}, ValueError, "as many booleans"),
    ],
)
def test_bad_choices(choice, error, message):
    with pytest.raises(error, match=message):
        chosen(choice, COLUMNS, 4, "units")
