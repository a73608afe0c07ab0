import json
import os

import h5py
import numpy as np
import pytest
import zarr

from hdmf_zarr import convert, verify
from hdmf_zarr.conversion import single
from hdmf_zarr.errors import DestinationError, HdmfZarrWarning, SourceError
from tests.servers.files import Interrupted, holds_noise, interrupt_at, noise, small_file
from tests.support.files import snapshot

NAMES = ["a.nwb", "b.H5", "sub/deep/ü c.nwb"]


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(NAMES):
        small_file(tmp_path / "in" / name, seed)
    (tmp_path / "in/notes.txt").write_text("not a source")
    (tmp_path / "in/._a.nwb").write_text("a resource fork")
    return tmp_path / "in"


def statuses(report):
    return [outcome.status for outcome in report.outcomes]


def test_a_bad_file_stops_nothing_and_a_second_run_does_what_is_missing(folder, tmp_path):
    (folder / "aa.nwb").write_text("garbage")
    with pytest.warns(HdmfZarrWarning, match="aa.nwb was not converted"):
        report = convert(folder, tmp_path / "out")
    assert statuses(report) == ["converted", "failed", "converted", "converted"]
    assert all(holds_noise(tmp_path / f"out/{name}.zarr", seed) for seed, name in enumerate(NAMES))
    good, bad, *_ = json.loads(report.to_json())
    assert (good["source"], good["destination"]) == (str(folder / "a.nwb"), str(tmp_path / "out/a.nwb.zarr"))
    assert good["nbytes"] >= noise().nbytes
    assert good["seconds"] > 0
    assert "not an HDF5 file" in bad["error"]
    assert report.to_table().endswith("0 skipped, 1 failed")

    small_file(folder / "aa.nwb", seed=7)
    assert statuses(convert(folder, tmp_path / "out")) == ["skipped", "converted", "skipped", "skipped"]
    assert statuses(convert(folder, tmp_path / "out", overwrite=True)) == ["converted"] * 4


def test_an_interrupted_batch_goes_on(folder, tmp_path):
    with pytest.raises(Interrupted):
        convert(folder, tmp_path / "out", progress=interrupt_at(0.5))
    assert statuses(convert(folder, tmp_path / "out")) == ["converted"] * 3
    assert holds_noise(tmp_path / "out/a.nwb.zarr")


def test_a_store_of_another_version_or_layout_is_neither_skipped_nor_replaced(folder, tmp_path):
    convert(folder, tmp_path / "out")
    before = snapshot(tmp_path / "out")
    small_file(folder / "a.nwb", seed=9)
    with pytest.warns(HdmfZarrWarning, match="already exists"):
        assert statuses(convert(folder, tmp_path / "out")) == ["failed", "skipped", "skipped"]
        assert statuses(convert(folder, tmp_path / "out", compression="lz4")) == ["failed"] * 3
    assert snapshot(tmp_path / "out") == before


def test_a_folder_converts_in_place(folder):
    assert statuses(convert(folder, folder)) == ["converted"] * 3
    assert statuses(convert(folder, folder)) == ["skipped"] * 3
    with pytest.warns(HdmfZarrWarning, match="a.nwb.zarr is passed over"):
        assert statuses(convert(folder, folder.parent / "out")) == ["converted"] * 3


def test_two_sources_never_share_a_destination(folder, tmp_path):
    zarr.create_group(folder / "a.nwb.zarr", zarr_format=2)
    with pytest.warns(HdmfZarrWarning, match="would also become"):
        assert statuses(convert(folder, tmp_path / "out", overwrite=True))[:3] == ["failed", "failed", "converted"]


def test_links_are_followed_to_files_and_dangling_ones_are_reported(folder, tmp_path):
    (folder / "x.nwb").symlink_to(small_file(tmp_path / "annex/1234", seed=5))
    (folder / "y.nwb").symlink_to(tmp_path / "annex/absent")
    (folder / "loop").symlink_to(folder)
    with pytest.warns(HdmfZarrWarning, match="y.nwb"):
        assert statuses(convert(folder, tmp_path / "out")) == ["converted"] * 4 + ["failed"]
    assert holds_noise(tmp_path / "out/x.nwb.zarr", seed=5)


def test_a_folder_that_cannot_be_read_is_reported(folder, tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if "deep" in str(path):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.warns(HdmfZarrWarning, match="Permission denied"):
        assert statuses(convert(folder, tmp_path / "out")) == ["converted", "converted", "failed"]


def test_a_batch_needs_sources_and_a_folder_to_write_to(folder, tmp_path):
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/a.txt").touch()
    with pytest.raises(SourceError, match="holds no file"):
        convert(tmp_path / "texts", tmp_path / "out")
    convert(folder / "a.nwb", tmp_path / "store")
    for destination in "store", "texts/a.txt":
        with pytest.raises(DestinationError, match="folder for a batch"):
            convert(folder, tmp_path / destination, overwrite=True)


def test_a_batch_of_stores_goes_back_to_hdf5_once(folder, tmp_path):
    convert(folder, tmp_path / "stores")
    convert(folder / "a.nwb", tmp_path / "stores/z.zarr.zip")
    assert statuses(convert(tmp_path / "stores", tmp_path / "back", to="hdf5")) == ["converted"] * 4
    for seed, name in [*enumerate(NAMES), (0, "z.nwb")]:
        with h5py.File(tmp_path / "back" / name) as file:
            assert np.array_equal(file["data"][:], noise(seed))
    (tmp_path / "back/b.H5").unlink()
    small_file(tmp_path / "back/z.nwb", seed=8)
    with pytest.warns(HdmfZarrWarning, match="already exists"):
        report = convert(tmp_path / "stores", tmp_path / "back", to="hdf5")
    assert statuses(report) == ["skipped", "converted", "skipped", "failed"]
    assert holds_noise(tmp_path / "back/z.nwb", seed=8)


def test_a_prefix_converts_to_a_prefix(folder, bucket):
    bucket.put("in", folder)
    assert statuses(convert(f"{bucket.url}/in/", f"{bucket.url}/out")) == ["converted"] * 3
    assert holds_noise(f"{bucket.url}/out/{NAMES[2]}.zarr", seed=2)
    bucket.put("in/new.nwb", folder / "a.nwb")
    assert statuses(convert(f"{bucket.url}/in", f"{bucket.url}/out")) == ["skipped", "skipped", "converted", "skipped"]


def test_a_zarr_store_takes_no_batch(folder):
    with pytest.raises(DestinationError, match="give a path or a URL for a batch"):
        convert(folder, zarr.storage.MemoryStore())


def test_a_link_to_a_folder_elsewhere_is_not_passed_over_in_silence(tmp_path):
    small_file(tmp_path / "in/day/a.nwb", seed=1)
    small_file(tmp_path / "disk/b.nwb", seed=2)
    (tmp_path / "in/latest").symlink_to("day")
    (tmp_path / "in/mouse").symlink_to("../disk")
    for run, places in (convert, ("in", "out")), (verify, ("out", "in")):
        with pytest.warns(HdmfZarrWarning, match="in/mouse is passed over") as caught:
            run(*(tmp_path / name for name in places))
        assert len(caught) == 1


def test_what_another_run_finishes_meanwhile_is_skipped(tmp_path, monkeypatch):
    small_file(tmp_path / "in/a.nwb", seed=1)
    write_folder = single.write_folder

    def overtaken(*arguments):
        monkeypatch.undo()
        convert(tmp_path / "in", tmp_path / "out")
        write_folder(*arguments)

    monkeypatch.setattr(single, "write_folder", overtaken)
    assert convert(tmp_path / "in", tmp_path / "out", verify=True).outcomes[0].status == "skipped"
    with pytest.warns(HdmfZarrWarning, match="not made from this version of .*a.nwb with these options"):
        convert(tmp_path / "in", tmp_path / "out", compression="lz4")
