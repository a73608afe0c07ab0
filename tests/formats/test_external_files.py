from contextlib import closing

import pytest

from hdmf_zarr.formats.external_files import file_at, is_same_content, key_of


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("./eye.avi", "day/eye.avi"),
        ("..\\videos\\eye.avi", "videos/eye.avi"),
        ("../../eye.avi", None),
        ("/data/eye.avi", None),
        ("D:eye.avi", None),
        ("s3://bucket/eye.avi", None),
    ],
)
def test_only_a_name_within_the_folder_has_a_key(name, key):
    assert key_of(name, "day/a.nwb") == key


@pytest.mark.parametrize(("changed", "is_seen_at_the_ends"), [(0, True), (3 << 19, False), (-1, True)])
def test_comparing_content(tmp_path, changed, is_seen_at_the_ends):
    (tmp_path / "a").write_bytes(content := bytearray(3 << 20))
    content[changed] = 1
    (tmp_path / "b").write_bytes(content)
    with closing(file_at(str(tmp_path / "a"), None)) as one, closing(file_at(str(tmp_path / "b"), None)) as other:
        assert is_same_content(one, one, reads_all=True)
        assert not is_same_content(one, other, reads_all=True)
        assert is_same_content(one, other, reads_all=False) != is_seen_at_the_ends
