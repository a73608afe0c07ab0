"""Tests that take ``read`` hold for the TensorStore engine too, which builds on this one."""

import numpy as np
import pytest

from hdmf_zarr.samples import ZarrReader
from tests.samples.groups import chunks_among, window, write_group


def test_the_cache_holds_what_fits(tmp_path, keys_read):
    write_group(tmp_path / "a.zarr", {"small": np.ones(10), "large": np.ones((10, 10_000))})
    reader = ZarrReader(tmp_path, output="numpy", cache_bytes_limit=10_000)
    reader[0]
    keys_read.clear()
    reader[0]
    assert chunks_among(keys_read) == [f"{tmp_path}/a.zarr/large/c/0/0"]


def test_large_chunks_are_placed_rightly_by_threads(read, tmp_path):
    values = np.random.default_rng(0).integers(1 << 20, size=(95, 6000))
    write_group(tmp_path / "a.zarr", {"x": values}, chunks=(10, 2500))
    write_group(tmp_path / "b.zarr", {"x": values}, chunks=(10, 2500), shards=(50, 7500))
    assert [np.array_equal(fields["x"], values) for fields, _ in read(tmp_path)] == [True, True]


def test_an_array_too_large_for_memory_is_an_error_but_has_windows(read, tmp_path):
    write_group(tmp_path / "a.zarr", {}).create_array("x", shape=(10**17,), chunks=(1000,), dtype="f4", fill_value=2)
    with pytest.raises(MemoryError, match=r"/x in .*a.zarr"):
        read(tmp_path)[0]
    assert read(tmp_path, coordinated_subsampling=window(3, ["x"]))[0][0]["x"].tolist() == [2, 2, 2]
