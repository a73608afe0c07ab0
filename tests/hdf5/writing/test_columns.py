import h5py
import pytest

from hdmf_zarr import convert
from tests.support.files import open_nwb, rich_nwbfile, save


def expandable(path):
    found = set()
    with h5py.File(path) as file:
        file.visititems(lambda name, node: found.add(name) if None in getattr(node, "maxshape", ()) else None)
    return found


@pytest.mark.parametrize("cache_spec", [True, False])
def test_what_hdmf_makes_expandable_is(tmp_path, cache_spec):
    convert(save(rich_nwbfile(), tmp_path / "store.zarr", cache_spec=cache_spec), tmp_path / "back.nwb")
    columns = expandable(save(rich_nwbfile(), tmp_path / "direct.nwb"))
    assert "intervals/trials/timeseries" in columns
    assert columns <= expandable(tmp_path / "back.nwb")
    assert "general/keywords" not in expandable(tmp_path / "back.nwb")


def test_pynwb_appends_rows(tmp_path):
    convert(save(rich_nwbfile(), tmp_path / "store.zarr"), tmp_path / "back.nwb")
    with open_nwb(tmp_path / "back.nwb", "a") as io:
        nwbfile = io.read()
        nwbfile.add_electrode(group=nwbfile.electrode_groups["shank"], location="CA3")
        nwbfile.add_unit(spike_times=[0.25], electrode_group=nwbfile.electrode_groups["shank"])
        io.write(nwbfile)
    with open_nwb(tmp_path / "back.nwb") as io:
        electrodes, units = io.read().electrodes, io.read().units
        assert (len(electrodes), electrodes["location"][16], electrodes["group"][16].name) == (17, "CA3", "shank")
        assert (units["spike_times"][5].tolist(), units["electrode_group"][5].name) == ([0.25], "shank")
