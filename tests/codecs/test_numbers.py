import numpy as np
import pytest

from hdmf_zarr.codecs.numbers import axis_order, decode_pcodec, encode_pcodec, transpose


def test_orders_of_axes():
    assert transpose([0, 1]) == []
    assert axis_order(*transpose([2, 0, 1]), 3) == (2, 0, 1)
    for order in [0, 0], [1, 2], [True, False], [0], "F":
        assert axis_order({"name": "transpose", "configuration": {"order": order}}, 2) is None


def test_pcodec_gives_the_values_or_an_error():
    pytest.importorskip("pcodec")
    data = encode_pcodec(values := np.arange(500, dtype="i2") ** 2, {})
    assert decode_pcodec(data, values.dtype, 500).tolist() == values.tolist()
    for stored, dtype, count in (data, "i2", 499), (data, "i2", 501), (data, "f8", 500), (data[:20], "i2", 500):
        with pytest.raises(ValueError, match=r"pcodec|does not hold"):
            decode_pcodec(stored, np.dtype(dtype), count)
