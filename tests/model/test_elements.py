"""Element types and fill values as other writers spell them."""

import numpy as np
import pytest
import zarr
from zarr.codecs import TransposeCodec
from zarr.dtype import VariableLengthBytes

from hdmf_zarr import ZarrIO
from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.model.elements import data_type_from_json, fill_from_json

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def foreign(path, dtype, values, **layout):
    array = zarr.create_group(path).create_array("x", shape=(len(values),), chunks=(4,), dtype=dtype, **layout)
    array[:] = np.array(values, array.dtype)


@pytest.mark.parametrize(
    ("dtype", "old", "new", "layout"),
    [
        (str, ["a\0", "\U0010ff41"], "é", {}),
        ("U2", ["\U0010ff41"], "longer", {}),
        ("S2", [b"\xff"], "é".encode(), {}),
        (VariableLengthBytes(), [b"\xff", b"a\0"], b"b", {"fill_value": b"abc"}),
        (VariableLengthBytes(), [b"\xff"], b"b", {"fill_value": b"q", "filters": [TransposeCodec(order=(0,))]}),
    ],
)
def test_an_append_leaves_another_writers_text_as_it_is(tmp_path, dtype, old, new, layout):
    foreign(tmp_path, dtype, old, **layout)
    with ZarrIO(tmp_path, "r+") as io:
        io._file["x"].append([new])
    after = zarr.open_array(tmp_path / "x")
    assert after[:].tolist() == [*old, new]
    assert after.fill_value == layout.get("fill_value", new[:0])


def test_bytes_that_are_no_text_are_not_widened_into_text(tmp_path):
    foreign(tmp_path, "S2", [b"\xff"])
    with pytest.raises(UnsupportedDataError, match=r"/x.*not UTF-8"), ZarrIO(tmp_path, "r+") as io:
        io._file["x"].append(["longer"])
    assert zarr.open_array(tmp_path / "x")[:].tolist() == [b"\xff"]


@pytest.mark.parametrize("dtype", ["<c8", ">c8"])
def test_the_parts_of_a_complex_fill_value_may_be_bit_patterns(dtype):
    assert fill_from_json(["-Infinity", "0x3f800000"], np.dtype(dtype)) == complex(-np.inf, 1)


def test_a_type_may_be_an_object_with_only_a_name():
    assert data_type_from_json({"name": "float32"}) == np.float32
