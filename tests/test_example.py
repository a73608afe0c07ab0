import h5py
import numpy as np
import pynwb
import pytest

from hdmf_zarr.errors import DestinationError
from hdmf_zarr.example import example_nwbfile, write_example


def test_it_is_valid_nwb_of_the_length_asked_for(example_file):
    assert pynwb.validate(path=example_file) == []
    with h5py.File(example_file) as file:
        assert (file["acquisition/lfp/data"].shape, len(file["intervals/trials/id"])) == ((10_000, 16), 4)


def test_the_seed_decides_the_values():
    first, same, other = (example_nwbfile(1, seed).acquisition["lfp"].data.data for seed in (1, 1, 2))
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


def test_nothing_is_replaced_or_written_through_a_link(tmp_path):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to("absent")
    for name in "file", "link":
        with pytest.raises(DestinationError, match="already exists"):
            write_example(tmp_path / name)
    assert ((tmp_path / "file").read_text(), (tmp_path / "absent").exists()) == ("mine", False)
