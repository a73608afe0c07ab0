import pytest

from hdmf_zarr.plan.options import LayoutOptions


@pytest.mark.parametrize(
    ("fixed", "name", "last", "beyond", "message"),
    [
        ({}, "compression", "none", "rar", "unknown compression 'rar'; use one of keep, zstd"),
        ({"level": 3}, "compression", "lz4", "keep", "a level needs one of these"),
        ({"compression": "zstd"}, "level", 1, 0, "zstd must be 1 to 9, not 0"),
        ({"compression": "gzip"}, "level", 9, 10, "gzip must be 1 to 9, not 10"),
        ({}, "chunk_bytes", 1, 0, "between 1 byte and 1 GiB"),
        ({}, "chunk_bytes", 2**30, 2**30 + 1, "between 1 byte and 1 GiB"),
        ({}, "shard_bytes", 0, -1, "cannot be negative"),
    ],
)
def test_each_option_is_taken_up_to_its_limit(fixed, name, last, beyond, message):
    LayoutOptions(**fixed, **{name: last})
    with pytest.raises(ValueError, match=message):
        LayoutOptions(**fixed, **{name: beyond})
