"""Links between files: which stay links, and what a copy brings along."""

import os
import shutil

import h5py
import numpy as np
import pytest
from hdmf.backends.warnings import BrokenLinkWarning
from pynwb import NWBHDF5IO
from pynwb.ecephys import ElectrodeGroup

from hdmf_zarr import NWBZarrIO, ZarrIO, convert, verify
from tests.support.files import blank_nwbfile, load, nwbfile_with, open_nwb, save, series
from tests.support.hdf5 import hdf5_file


def link_to(other, path, pick):
    """Write a file that holds what ``pick`` takes from another."""
    with open_nwb(other) as source, open_nwb(path, "w", manager=source.manager) as io:
        io.write(pick(source.read()))
    return path


def with_lfp(nwbfile):
    return nwbfile_with(nwbfile.acquisition["lfp"])


def test_a_link_to_a_store_survives_moving_both(example_store, tmp_path):
    (tmp_path / "both").mkdir()
    other = shutil.move(example_store, tmp_path / "both")
    link_to(other, tmp_path / "both/linking.zarr", with_lfp)
    moved = shutil.move(tmp_path / "both", tmp_path / "moved")
    assert not os.path.exists(f"{moved}/linking.zarr/acquisition/lfp")
    lfp = load(f"{moved}/linking.zarr").acquisition["lfp"]
    assert (lfp.data.shape, lfp.electrodes.table.group[0].device.name) == ((10_000, 16), "probe")
    assert verify(f"{moved}/linking.zarr") == []


def test_a_link_whose_store_is_gone_warns(example_store, tmp_path):
    linking = link_to(
        example_store, tmp_path / "linking.zarr", lambda nwb: nwbfile_with(nwb.acquisition["lfp"], series())
    )
    shutil.rmtree(example_store)
    with pytest.warns(BrokenLinkWarning, match="/acquisition/lfp"):
        assert list(load(linking).acquisition) == ["series"]


@pytest.mark.parametrize(
    ("unit", "link_data", "is_linked"), [("m/s", True, True), ("m/s", False, False), ("km/h", True, False)]
)
def test_an_array_is_linked_only_if_its_attributes_agree(example_store, tmp_path, unit, link_data, is_linked):
    data = load(example_store).acquisition["speed"].data
    store = save(nwbfile_with(series(data=data, unit=unit)), tmp_path / "new.zarr", link_data=link_data)
    found = load(store).acquisition["series"]
    assert (found.unit, found.data[:].tolist()) == (unit, data[:].tolist())
    assert (store / "acquisition/series/data").exists() != is_linked


@pytest.mark.parametrize("reads", [False, True])
@pytest.mark.parametrize("link_data", [False, True])
def test_an_export_copies_links_to_stores_only_when_asked(example_store, tmp_path, link_data, reads):
    linking = link_to(example_store, tmp_path / "linking.zarr", with_lfp)
    with NWBZarrIO(linking, "r") as source, NWBZarrIO(tmp_path / "deeper/out.zarr", "w") as io:
        if reads:
            source.read().add_acquisition(series())
        io.export(source, write_args={"link_data": link_data})
    assert (tmp_path / "deeper/out.zarr/acquisition/lfp").exists() != link_data
    if not link_data:
        shutil.rmtree(example_store)
    assert load(tmp_path / "deeper/out.zarr").acquisition["lfp"].electrodes.table.group[3].name == "shank"


@pytest.mark.parametrize("route", ["write", "append", "export", "edited export", "convert"])
def test_what_lies_in_another_hdf5_file_is_copied_with_all_that_it_needs(example_file, tmp_path, route):
    other, store = shutil.copy(example_file, tmp_path / "other.nwb"), tmp_path / "out.zarr"
    if route == "write":
        link_to(other, store, with_lfp)
    elif route == "append":
        with (
            NWBHDF5IO(other, "r") as source,
            NWBZarrIO(save(blank_nwbfile(), store), "r+", manager=source.manager) as io,
        ):
            nwbfile = io.read()
            nwbfile.add_acquisition(source.read().acquisition["lfp"])
            io.write(nwbfile)
    elif route == "convert":
        convert(link_to(other, tmp_path / "linking.nwb", with_lfp), store)
        assert verify(store, against=tmp_path / "linking.nwb") == []
    else:
        with NWBHDF5IO(link_to(other, tmp_path / "linking.nwb", with_lfp), "r") as source, NWBZarrIO(store, "w") as io:
            if route == "edited export":
                source.read().add_acquisition(series())
            io.export(source)
    os.remove(other)
    nwbfile = load(store)
    with h5py.File(example_file) as file:
        np.testing.assert_array_equal(nwbfile.acquisition["lfp"].data, file["acquisition/lfp/data"])
    assert nwbfile.acquisition["lfp"].electrodes.table.group[0].device is nwbfile.devices["probe"]
    assert (nwbfile.identifier, verify(store)) == ("blank", [])


def test_a_link_that_the_schema_asks_for_stays_a_link(example_file, tmp_path):
    def with_device(nwbfile):
        return blank_nwbfile(electrode_groups=[ElectrodeGroup("group", "a group", "V1", nwbfile.devices["probe"])])

    nwbfile = load(link_to(example_file, tmp_path / "out.zarr", with_device))
    assert nwbfile.electrode_groups["group"].device is nwbfile.devices["probe"]


def test_files_that_link_to_each_other(tmp_path):
    def fill(other, number):
        return lambda file: file.update({"group/data": [number] * 2, "group/other": h5py.ExternalLink(other, "/group")})

    hdf5_file(tmp_path / "b.h5", fill("a.h5", 2))
    convert(hdf5_file(tmp_path / "a.h5", fill("b.h5", 1)), tmp_path / "out.zarr")
    with ZarrIO(tmp_path / "out.zarr", "r") as io:
        group = io.read_builder()["group"]
    assert (group["data"].data[0], group["other/data"].data[0]) == (1, 2)
    assert group["other"].links["other"].builder is group


def test_a_store_is_rewritten_from_its_own_container(example_store):
    expected = load(example_store).acquisition["lfp"].data[:]
    lfp = load(link_to(example_store, example_store, with_lfp)).acquisition["lfp"]
    np.testing.assert_array_equal(lfp.data, expected)
    assert (lfp.electrodes.table.group[0].name, verify(example_store)) == ("shank", [])


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize(
    "pick",
    [with_lfp, lambda nwb: nwbfile_with(series("lfp", nwb.acquisition["speed"].data, unit="m/s"))],
    ids=["container", "array"],
)
def test_an_export_replaces_the_store_that_it_links_to(example_store, tmp_path, pick, is_edited):
    linking = link_to(example_store, tmp_path / "linking.zarr", pick)
    expected = load(linking).acquisition["lfp"].data[:]
    with NWBZarrIO(linking, "r") as source, NWBZarrIO(example_store, "w") as io:
        if is_edited:
            source.read().add_acquisition(series())
        io.export(source)
    np.testing.assert_array_equal(load(example_store).acquisition["lfp"].data, expected)
    assert verify(example_store) == []
