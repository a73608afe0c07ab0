import pytest

from hdmf_zarr import convert, verify
from hdmf_zarr.errors import HdmfZarrWarning
from tests.support.archive import VIDEO, linking_file, raw_file


def fates(report):
    return [file.status for outcome in report.outcomes for file in outcome.external_files]


def test_a_batch_carries_videos_and_never_replaces_another(lab, tmp_path):
    out, video = tmp_path / "out", tmp_path / "out/videos/a.avi"
    assert fates(convert(lab, out, dry_run=True)) == ["copied"] and not out.exists()
    assert fates(convert(lab, out, verify=True)) == ["copied"] and video.read_bytes() == VIDEO
    assert fates(convert(lab, out)) == ["present"]
    video.unlink()
    assert "but not in" in str(verify(out, lab)[0])
    assert fates(convert(lab, out)) == ["copied"]
    video.write_bytes(VIDEO[::-1])
    assert "differs" in str(verify(out, lab)[0])
    with pytest.warns(HdmfZarrWarning, match="not converted"):
        assert "a.avi already exists" in convert(lab, out).outcomes[1].error
    assert video.read_bytes() == VIDEO[::-1]


def test_what_is_not_carried_is_reported(tmp_path):
    names = ["sub\\a.avi", "gone.avi", "../b.avi", str(tmp_path / "b.avi"), "https://videos.invalid/c.avi"]
    raw_file(tmp_path / "in/a.nwb", names)
    (tmp_path / "in/sub").mkdir()
    for name in "in/sub/a.avi", "b.avi":
        (tmp_path / name).write_bytes(VIDEO)
    with pytest.warns(HdmfZarrWarning, match="gone.avi.*is missing.*3 more"):
        report = convert(tmp_path / "in", tmp_path / "far/out")
    assert fates(report) == ["copied", "missing", "left behind", "elsewhere", "elsewhere"]
    assert all(name in report.to_table() for name in names)
    assert [path.name for path in (tmp_path / "far").iterdir()] == ["out"]


def test_one_file_only_says_what_it_leaves_behind(session, tmp_path):
    assert fates(convert(session, session.with_suffix(".zarr"))) == ["present"]
    with pytest.warns(HdmfZarrWarning, match="a.avi.*left behind"):
        convert(session, tmp_path / "far/away/z.zarr")
    assert not (tmp_path / "far/videos").exists()


def test_a_folder_of_frames_is_carried_and_compared(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    raw_file(source / "a.nwb", ["frames/"])
    (source / "frames/z0").mkdir(parents=True)
    for name in "0.tif", "z0/1.tif":
        (source / "frames" / name).write_text(name)
    with pytest.warns(HdmfZarrWarning, match="frames.*left behind"):
        convert(source / "a.nwb", tmp_path / "alone.zarr")
    assert fates(convert(source, out)) == ["copied"] and (out / "frames/z0/1.tif").read_text() == "z0/1.tif"
    assert fates(convert(source, out)) == fates(convert(source / "a.nwb", tmp_path / "in/b.zarr")) == ["present"]
    (out / "frames/0.tif").unlink()
    assert [fault for fault in verify(out, source) if "frames/0.tif that it names is in" in str(fault)]


def test_the_video_of_a_series_that_is_copied_in_is_not_called_missing(session, tmp_path):
    linking = linking_file(tmp_path / "far/in/b.nwb", session, "camera")
    for source, name in (linking, "b.zarr"), (linking.parent, "out"):
        with pytest.warns(HdmfZarrWarning, match="a.avi.*left behind"):
            assert fates(convert(source, tmp_path / "far" / name)) == ["left behind"]
