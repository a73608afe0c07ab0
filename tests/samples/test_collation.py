import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hdmf_zarr.samples import pad_collate
from hdmf_zarr.samples.output import Output


def test_floats_are_padded_with_nan_and_integers_with_zero():
    first = {"t": np.array([0.5]), "x": np.array([[1, 2]], "i2"), "label": np.array(3)}
    second = {"t": np.array([1.0, 2.0]), "x": np.array([[4], [5]], "i2"), "label": np.array(6)}
    fields, metadata = pad_collate([(first, {"index": 0}), (second, {"index": 1})])
    assert_array_equal(fields["t"], [[0.5, np.nan], [1, 2]], strict=True)
    assert_array_equal(fields["x"], np.array([[[1, 2], [0, 0]], [[4, 0], [5, 0]]], "i2"), strict=True)
    assert fields["label"].tolist() == [3, 6]
    assert metadata == [
        {"index": 0, "shapes": {"t": (1,), "x": (1, 2), "label": ()}},
        {"index": 1, "shapes": {"t": (2,), "x": (2, 1), "label": ()}},
    ]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"y": np.ones(1, "i2")}, r"of a and b: only one of them has \['x', 'y'\]"),
        ({"x": np.ones(1)}, "1-d float64 and as 1-d int16"),
        ({"x": np.ones((1, 1), "i2")}, "1-d int16 and as 2-d int16"),
    ],
)
def test_samples_that_do_not_go_together(other, message):
    with pytest.raises(ValueError, match=message):
        pad_collate([({"x": np.ones(1, "i2")}, {"source_file": "a"}), (other, {"source_file": "b"})])


@pytest.mark.parametrize("as_tensors", [False, True])
def test_masks_tell_padding_from_stored_zeros_and_nans(request, as_tensors):
    first = {"t": np.array([np.nan]), "x": np.zeros((1, 2), "i2"), "label": np.array(3)}
    second = {"t": np.empty(0), "x": np.zeros((2, 1), "i2"), "label": np.array(6)}
    if as_tensors:
        request.getfixturevalue("torch")
        first, second = map(Output("torch", None, False).package, (first, second))
    fields, _ = pad_collate([(first, {}), (second, {})])
    assert_array_equal(fields["t/mask"], [[True], [False]], strict=True)
    assert_array_equal(fields["x/mask"], np.array([[[1, 1], [0, 0]], [[1, 0], [1, 0]]], bool), strict=True)
    assert set(fields.keys()) == {"t", "x", "label", "t/mask", "x/mask"}
