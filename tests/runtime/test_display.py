import pytest

from hdmf_zarr.runtime.display import format_size, printable


@pytest.mark.parametrize(
    ("size", "text"),
    [(0, "0 B"), (999, "999 B"), (1000, "1.0 kB"), (999_940, "999.9 kB"), (999_960, "1.0 MB"), (2e15, "2000.0 TB")],
)
def test_a_size_is_rounded_before_its_unit_is_chosen(size, text):
    assert format_size(size) == text


def test_only_what_a_terminal_would_act_on_is_spelled_out():
    assert printable("é 🧠\n\x1b[2J\u202e\udcff") == r"é 🧠\n\x1b[2J\u202e\udcff"
