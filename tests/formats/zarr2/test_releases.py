"""Stores that hdmf-zarr 0.5, 0.10 and 0.13 wrote, each against an HDF5 file of the same content."""

import pytest
from pynwb import read_nwb

from hdmf_zarr import NWBZarrV2IO, convert, verify
from tests.support import peer_cases
from tests.support.oracle import assert_same_contents, contents
from tests.support.peer import peer_python, read, result_of, run_peer, unpack, without_ids

pytestmark = pytest.mark.filterwarnings("ignore", "error::hdmf_zarr.errors.HdmfZarrWarning", "ignore:the attribute")

SAMPLES = {
    "0.13_pickle": "rich rich_export records raw links",
    "0.13_json": "rich rich_export raw links",
    "0.10": "rich records raw links",
    "0.5": "rich rich_export records raw links",
}
# 0.13 fails on the others.
WRITABLE = " ".join(name for name in peer_cases.CASES if name not in ("position", "mixed_records"))


@pytest.mark.parametrize("release", SAMPLES)
def test_every_sample_equals_its_twin_and_so_does_its_upgrade(release, tmp_path):
    folder = unpack(f"hdmf_zarr_{release}", tmp_path)
    for name in SAMPLES[release].split():
        store, twin = folder / f"{name}.nwb.zarr", folder / f"{name.removesuffix('_export')}.nwb"
        assert_same_contents(read(store), read(twin))
        convert(store, tmp_path / f"{name}.zarr")
        assert verify(tmp_path / f"{name}.zarr", against=twin) == []


@pytest.mark.parametrize("release", ["0.13_pickle", "0.10"])
def test_pynwb_reads_a_sample_that_has_been_renamed(release, tmp_path):
    store = (unpack(f"hdmf_zarr_{release}", tmp_path) / "rich.nwb.zarr").rename(tmp_path / "renamed")
    nwbfile = read_nwb(store)
    assert nwbfile.epochs["timeseries"][0][0].timeseries is nwbfile.acquisition["a"]
    assert nwbfile.electrodes["group"][0] is nwbfile.electrode_groups["shank0"]
    assert nwbfile.lab_meta_data["sample"].int_scalar == 7


def test_all_that_0_13_can_write(tmp_path):
    jobs = {
        "twin.nwb": ("write", WRITABLE),
        "written": ("write", WRITABLE),
        "exported": ("export", tmp_path / "twin.nwb"),
        "links.nwb": ("write_links", tmp_path / "twin.nwb"),
        "links": ("write_links", tmp_path / "written"),
    }
    python = peer_python("HDMF_ZARR_PEER_013_PYTHON")
    for outcome in run_peer(python, {name: (*job, tmp_path / name) for name, job in jobs.items()}).values():
        result_of(outcome)
    for name, twin in [("written", "twin.nwb"), ("exported", "twin.nwb"), ("links", "links.nwb")]:
        expected = without_ids(read(tmp_path / twin))
        with NWBZarrV2IO(tmp_path / name, "r") as io:
            assert_same_contents(without_ids(contents(io.read_builder())), expected)
            io.export_to_v3(tmp_path / f"{name} 3", io.read())
        assert verify(tmp_path / f"{name} 3", against=tmp_path / name) == []
