import h5py
import numpy as np
import pytest
import zarr

from hdmf_zarr import convert
from hdmf_zarr.model.nodes import ArrayNode, Layout, MemorySource
from hdmf_zarr.plan.layout import plan_layout
from hdmf_zarr.plan.options import LayoutOptions

RANDOM = np.random.default_rng(0)


def planned(values, layout=None, **options):
    return plan_layout(
        ArrayNode(values.shape, values.dtype, MemorySource(values), layout=layout or Layout()), LayoutOptions(**options)
    )


def method(metadata):
    (spec,) = metadata.codecs[1:-1]
    return spec["configuration"].get("cname", spec["name"])


def test_a_quicker_codec_is_taken_only_where_it_costs_little_space():
    counts = RANDOM.integers(0, 256, 9_000_000, "u2")
    noise = RANDOM.normal(0, 20, 9_000_000).astype("i2")
    assert [method(planned(values)) for values in (counts, counts[:100_000], noise)] == ["lz4", "zstd", "zstd"]


@pytest.mark.parametrize("compression", ["keep", "zstd", "lz4", "gzip", "none"])
def test_every_chain_is_core_codecs_and_ends_in_a_checksum(compression):
    names = [spec["name"] for spec in planned(np.arange(100_000), compression=compression).codecs]
    assert (names[0], names[-1], len(names)) == ("bytes", "crc32c", 2 if compression == "none" else 3)
    assert set(names[1:-1]) <= {"blosc", "zstd", "gzip"}


def test_many_small_chunks_are_packed_into_shards():
    values = np.zeros((1_000_000, 8), "u1")
    few, many = (planned(values, Layout(chunks=(rows, 8))) for rows in (100_000, 1))
    assert (few.sharding, many.chunks) == (None, (1, 8))
    assert many.object_grid[0] < 200


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        (Layout(chunks=(5,), is_requested=True), "do not go with its shape"),
        (Layout(chunks=(2**31, 2), is_requested=True), "over the limit"),
        (Layout(chunks=(4, 2), shards=(6, 2), is_requested=True), "not a whole"),
        (Layout(fill=300), "cannot hold the fill value"),
    ],
)
def test_a_request_that_cannot_be_met(layout, cause):
    with pytest.raises(ValueError, match=cause):
        planned(np.zeros((10, 2), "u1"), layout)


@pytest.mark.parametrize(("compression", "rows"), [(None, 32_768), ("gzip", 500_000)])
def test_a_column_is_cut_again_only_if_its_large_chunks_were_raw(tmp_path, compression, rows):
    values = np.random.default_rng(0).random(600_000)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("times", data=values, chunks=(500_000,), compression=compression)
    convert(tmp_path / "a.h5", tmp_path / "a.zarr")
    found = zarr.open_array(tmp_path / "a.zarr/times")
    assert found.chunks == (rows,) and np.array_equal(found[:], values)
