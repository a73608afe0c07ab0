import pytest

from hdmf_zarr.model.sizes import parse_size


@pytest.mark.parametrize(
    ("text", "size"),
    [("7", 7), ("12B", 12), ("500kB", 500_000), (" 4 MiB ", 4 << 20), ("1.5gi", 3 << 29), ("4.1MB", 4_100_000)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "MB", "-1", "1e9", "1,5MB", "3 PB", "9" * 16])
def test_what_is_no_size(text):
    with pytest.raises(ValueError, match="is not a size"):
        parse_size(text)
