import zipfile

import pytest

from hdmf_zarr.places.opening import open_file, open_folder, open_place, place_at


def test_a_local_zip_file_is_known_by_its_contents_and_a_remote_one_by_its_name(web, tmp_path):
    with zipfile.ZipFile(tmp_path / "packed", "w") as archive:
        archive.writestr("key", b"value")
    (tmp_path / "folder.zip").mkdir()
    given = [tmp_path / "packed", tmp_path / "folder.zip", f"{web.url}/packed", f"{web.url}/a.ZIP"]
    assert [open_place(place).traits.is_archive for place in given] == [True, False, False, True]
    assert not open_folder(f"{web.url}/a.zip").traits.is_archive
    assert web.requests == []


def test_a_folder_is_no_file(tmp_path):
    assert open_file(str(tmp_path)) is None


def test_what_is_no_place_is_refused():
    with pytest.raises(TypeError, match="not a path, a URL or a zarr Store"):
        open_place(7)
    with pytest.raises(ValueError, match="no place of the kind 'tape'"):
        place_at(("tape", "a"))


def test_other_schemes_go_through_fsspec(tmp_path):
    url = f"memory://{tmp_path.name}"
    open_place(url).write("a/b", [b"0123456789"])
    assert open_place(url).read("a/b", -4) == open_file(f"{url}/a/b").read(6, 4) == b"6789"
    assert open_file(f"{url}/a") is None
