"""Arrays in layouts that only other writers choose."""

import json

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from hdmf_zarr import ZarrIO, convert
from hdmf_zarr.codecs.chain import CRC32C, codec
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata

LITTLE, BIG = codec("bytes", endian="little"), codec("bytes", endian="big")
TRANSPOSE, GZIP = codec("transpose", order=[1, 0]), codec("gzip", level=1)


def shards(shape, codecs=(LITTLE,), index=(LITTLE, CRC32C), **settings):
    return codec("sharding_indexed", chunk_shape=shape, codecs=list(codecs), index_codecs=list(index), **settings)


def document(codecs):
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [19, 6],
        "data_type": "int32",
        "chunk_grid": codec("regular", chunk_shape=[8, 4]),
        "chunk_key_encoding": {"name": "default"},
        "fill_value": 7,
        "codecs": codecs,
    }


def with_tensorstore(path):
    kvstore = {"driver": "file", "path": f"{path}/"}
    return pytest.importorskip("tensorstore").open({"driver": "zarr3", "kvstore": kvstore}).result()


def with_zarr(path):
    return zarr.open_array(path)


LAYOUTS = {
    "transposed and big-endian": ([TRANSPOSE, BIG, GZIP], with_tensorstore),
    "index first and big-endian": ([shards([2, 2], index=[BIG], index_location="start")], with_tensorstore),
    "index transposed": ([shards([2, 2], index=[codec("transpose", order=[2, 0, 1]), LITTLE])], with_tensorstore),
    "index checked twice": ([shards([2, 2], index=[LITTLE, CRC32C, CRC32C])], with_tensorstore),
    "shards in shards": ([shards([4, 2], [shards([2, 1], [BIG, GZIP])])], with_tensorstore),
    "transposed shards": ([TRANSPOSE, shards([2, 2])], with_tensorstore),
    "compressed shards": ([shards([2, 2]), GZIP], with_zarr),
}


@pytest.mark.filterwarnings("ignore:Combining a `sharding_indexed` codec")
@pytest.mark.parametrize(("codecs", "open_array"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_partly_written_array_is_read_converted_and_appended_to(tmp_path, codecs, open_array):
    store = tmp_path / "a.zarr"
    zarr.create_group(store)
    (store / "x").mkdir()
    (store / "x/zarr.json").write_text(json.dumps(document(codecs)))
    expected = np.full((19, 6), 7, "i4")
    expected[1:4, :5] = open_array(store / "x")[1:4, :5] = np.arange(15, dtype="i4").reshape(3, 5)
    convert(store, tmp_path / "b.zarr")
    assert_array_equal(zarr.open_array(tmp_path / "b.zarr/x")[:], expected)
    rows = np.repeat(np.array([0, 7], "i4"), 48).reshape(16, 6)
    with ZarrIO(store, "r+") as io:
        assert_array_equal(io._file["x"][:], expected)
        io._file["x"].append(rows)
    assert_array_equal(np.asarray(open_array(store / "x")[:]), np.concatenate([expected, rows]))


@pytest.mark.parametrize("settings", [{"index_location": "Start"}, {"index": [LITTLE, GZIP]}, {"index": [CRC32C]}])
def test_an_index_that_cannot_be_found_is_refused(settings):
    with pytest.raises(ValueError, match="a shard's index"):
        ArrayMetadata.from_document(document([shards([2, 2], **settings)]))
