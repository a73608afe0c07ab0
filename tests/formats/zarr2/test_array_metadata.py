import json
from datetime import timedelta

import numpy as np
import pytest
import zarr

from hdmf_zarr.formats.zarr2.array_metadata import parse_metadata
from tests.formats.zarr2.stores import (
    values_at,
)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    ("dtype", "fill", "values", "expected"),
    [
        ("M8[s]", None, ["NaT", 1], ["NaT", "1970-01-01T00:00:01"]),
        ("m8[s]", None, ["NaT", 1], [None, timedelta(seconds=1)]),
        (zarr.dtype.VariableLengthBytes(), b"abc", [b"abc", b"d"], ["abc", "d"]),
        ([("n", "i2"), ("text", "U4")], (7, "x"), [(7, "x"), (1, "y")], [(7, "x"), (1, "y")]),
    ],
)
def test_chunks_that_zarr_python_3_leaves_out(store, dtype, fill, values, expected):
    made = zarr.create_array(store / "a", shape=(2,), chunks=(1,), dtype=dtype, fill_value=fill, zarr_format=2)
    made[:] = np.array(values, made.dtype)
    assert not (store / "a/0").exists()
    assert values_at(store).tolist() == expected


def parsed(**changes):
    usual = {"zarr_format": 2, "shape": [5, 4], "chunks": [2, 4], "dtype": "<i2", "order": "C"}
    return parse_metadata(usual | {"compressor": None, "fill_value": 0} | changes)


@pytest.mark.parametrize(
    ("dtype", "fill"), [(">i2", -3), ("f4", -np.inf), ("c8", 1 + 2j), ("?", True), ("S3", b"ab"), ("U2", "é")]
)
def test_it_reads_the_document_that_zarr_writes(tmp_path, dtype, fill):
    made = zarr.create_array(tmp_path, shape=(5, 4), chunks=(2, 3), dtype=dtype, fill_value=fill, zarr_format=2)
    found = parse_metadata(json.loads((tmp_path / ".zarray").read_text()))
    assert (found.shape, found.chunks, found.grid) == (made.shape, made.chunks, made.cdata_shape)
    assert (found.stored, found.fill.item()) == (dtype, fill)


def test_only_a_chunk_inside_the_array_has_coordinates():
    metadata = parsed(dimension_separator="/")
    assert metadata.chunk_name((2, 0)) == "2/0"
    assert list(map(metadata.chunk_coords, ["2/0", "3/0", "2.0", "2", ".zattrs"])) == [(2, 0), None, None, None, None]


def test_an_empty_array_may_have_empty_chunks():
    assert parsed(shape=[0, 4], chunks=[0, 4]).chunks == (1, 4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dtype": "|S1", "fill_value": "YWJj"}, "larger than an element"),
        ({"dtype": [["", "|V4"]]}, "compound type is empty"),
        ({"filters": [{"id": "zlib"}] * 17}, "codecs are malformed"),
        ({"filters": 3}, "is malformed"),
    ],
)
def test_whatever_is_wrong_is_a_value_error(changes, cause):
    with pytest.raises(ValueError, match=cause):
        parsed(**changes)
