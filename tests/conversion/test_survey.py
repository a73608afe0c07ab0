import shutil

import h5py
import numpy as np
import pytest

from hdmf_zarr import convert, open_nwb, verify
from hdmf_zarr.errors import DestinationError, HdmfZarrWarning, RuleError
from tests.conversion.test_batch import statuses
from tests.support.archive import RAW, size_of
from tests.support.files import snapshot


def raw_in(store):
    with open_nwb(store) as io:
        return io.read().acquisition["raw"].data[:]


def test_links_lead_to_the_new_stores_wherever_those_go(lab, tmp_path):
    report = convert(lab, tmp_path / "out", verify=True)
    assert [(each.bytes_before, each.bytes_after) for each in report.outcomes] == [
        (size_of(lab / name), size_of(tmp_path / f"out/{name}.zarr")) for name in ("a.nwb", "raw/z.nwb")
    ]
    assert not (tmp_path / "out/a.nwb.zarr/acquisition/raw").exists()
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert verify(moved, lab) == verify(moved / "a.nwb.zarr", lab / "a.nwb") == []
    assert statuses(again := convert(lab, moved, verify=True)) == ["skipped"] * 2
    assert (again.bytes_before, again.bytes_after) == (report.bytes_before, report.bytes_after)
    shutil.rmtree(lab)
    assert np.array_equal(raw_in(moved / "a.nwb.zarr"), RAW)


def test_verify_follows_a_kept_link_and_what_its_target_refers_to(lab, session, tmp_path):
    convert(lab, tmp_path / "out")
    with h5py.File(session, "r+") as file:
        file["acquisition/raw/data"][5, 1] += 1
        file["general/extracellular_ephys/electrodes/id"][0] = 99
        file["acquisition/speed/data"][0] = 7
    faults = verify(tmp_path / "out/a.nwb.zarr", lab / "a.nwb")
    assert [fault.path for fault in faults] == ["/acquisition/raw"] * 2
    assert "[5, 1]" in faults[0].problem and "electrodes/id" in faults[1].problem


def test_a_file_is_not_done_before_the_one_that_it_links_to(lab, tmp_path):
    (blocker := tmp_path / "out/raw/z.nwb.zarr").parent.mkdir(parents=True)
    blocker.write_text("in the way")
    with pytest.warns(HdmfZarrWarning):
        report = convert(lab, tmp_path / "out")
    assert statuses(report) == ["failed"] * 2 and "z.nwb, which was not converted" in report.outcomes[0].error
    assert not (tmp_path / "out/a.nwb.zarr").exists()
    blocker.unlink()
    assert statuses(convert(lab, tmp_path / "out")) == ["converted"] * 2


def test_files_that_link_to_each_other_stand_and_fall_together(tmp_path):
    (tmp_path / "in").mkdir()
    for name, other in "ab", "ba", "ca":
        with h5py.File(tmp_path / f"in/{name}.h5", "w") as file:
            file["own"], file["other"] = [ord(name)], h5py.ExternalLink(f"{other}.h5", "/own")
    assert statuses(convert(tmp_path / "in", tmp_path / "out", verify=True)) == ["converted"] * 3
    assert verify(tmp_path / "out/c.h5.zarr", tmp_path / "in/c.h5") == verify(tmp_path / "out", tmp_path / "in") == []
    (tmp_path / "out/b.h5.zarr/own/c.0").unlink()
    with pytest.warns(HdmfZarrWarning):
        assert statuses(convert(tmp_path / "in", tmp_path / "out")) == ["failed"] * 3


def test_a_link_that_dangled_is_not_done_once_its_file_is_there(lab, session, tmp_path):
    session.rename(tmp_path / "away")
    with pytest.warns(HdmfZarrWarning, match="is missing"):
        convert(lab, tmp_path / "out")
    (tmp_path / "away").rename(session)
    with pytest.warns(HdmfZarrWarning, match="dangles"):
        assert statuses(convert(lab, tmp_path / "out")) == ["failed", "converted"]


def test_a_store_is_not_done_once_what_it_links_to_is_gone(lab, session, tmp_path):
    convert(lab, tmp_path / "out")
    session.unlink()
    assert statuses(convert(lab, tmp_path / "out")) == ["skipped"]
    shutil.rmtree(tmp_path / "out/raw")
    with pytest.warns(HdmfZarrWarning, match="which is gone"):
        assert statuses(convert(lab, tmp_path / "out")) == ["failed"]


def test_rules_need_only_fit_some_file_and_are_part_of_what_is_done(lab, tmp_path):
    with pytest.raises(RuleError, match="/nothing"):
        convert(lab, tmp_path / "out", exclude=["/units", "/nothing"])
    assert not (tmp_path / "out").exists()
    rules = [{"type": "ElectricalSeries", "exclude": True}, {"path": "/units", "compression": "none"}]
    report = convert(lab, tmp_path / "out", rules=rules)
    assert [each.excluded for each in report.outcomes] == [["/acquisition/raw"]] * 2
    assert verify(tmp_path / "out", lab) == []
    assert statuses(convert(lab, tmp_path / "out", rules=rules, verify=True)) == ["skipped"] * 2
    with pytest.warns(HdmfZarrWarning, match="already exists"):
        assert statuses(convert(lab, tmp_path / "out", rules=rules[:1])) == ["failed"] * 2


def test_what_another_file_links_to_is_not_left_out(lab, tmp_path):
    with h5py.File(lab / "a.nwb", "r+") as file:
        file["acquisition/mine"] = h5py.ExternalLink("raw/z.nwb", "/acquisition/raw")
    with pytest.warns(HdmfZarrWarning):
        report = convert(lab, tmp_path / "out", exclude="/acquisition/raw")
    assert statuses(report) == ["failed"] * 2 and "/acquisition/mine in" in report.outcomes[1].error


def test_a_folder_of_stores_is_recompressed_with_its_links(lab, tmp_path):
    convert(lab, first := tmp_path / "first")
    before = snapshot(first)
    with pytest.raises(DestinationError, match="in place"):
        convert(first, first, compression="gzip", overwrite=True)
    assert snapshot(first) == before
    for status in "converted", "skipped":
        assert statuses(convert(first, first / "second", compression="gzip", verify=True)) == [status] * 2
    assert verify(first / "second", first) == []
    second = (first / "second").rename(tmp_path / "second")
    shutil.rmtree(first)
    assert verify(second, lab) == []
    assert np.array_equal(raw_in(second / "a.nwb.zarr"), RAW)


def test_links_and_videos_go_to_a_bucket_and_back(bucket, tmp_path):
    (folder := tmp_path / "in").mkdir()
    with h5py.File(folder / "a.h5", "w") as first, h5py.File(folder / "z.h5", "w") as second:
        first["link"], second["data"] = h5py.ExternalLink("z.h5", "/data"), RAW
        second["external_file"] = ["v.avi", "tiffs"]
    size = size_of(folder)
    (folder / "tiffs").mkdir()
    for name in "v.avi", "tiffs/0.tif":
        (folder / name).write_bytes(b"frames")
    bucket.put("in", folder)
    report = convert(f"{bucket.url}/in", f"{bucket.url}/out", verify=True)
    assert statuses(report) == ["converted"] * 2 and report.bytes_before == size
    assert statuses(convert(f"{bucket.url}/out", tmp_path / "back")) == ["converted"] * 2
    assert verify(tmp_path / "back", folder) == []
    assert size_of(tmp_path / "back/a.h5.zarr") < 1000
    assert (tmp_path / "back/tiffs/0.tif").read_bytes() == b"frames"
