import shutil

import pytest

from hdmf_zarr.errors import InvalidStoreError, NotFoundError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.table import FORMATS, HDF5, ZARR2, ZARR3
from hdmf_zarr.places.access import Access
from tests.formats.every_format import NAMES
from tests.support.hdf5 import hdf5_file

EVERY_FORMAT = pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.name)


def format_at(location, **options):
    with open_snapshot(location, Access(), **options) as snapshot:
        return snapshot.format


@EVERY_FORMAT
@pytest.mark.parametrize("name", ["other", "other.nwb", "other.json"])
def test_a_format_is_known_by_its_content_whatever_its_name(in_every_format, tmp_path, web, format, name):
    shutil.copytree(in_every_format, tmp_path, dirs_exist_ok=True)
    (tmp_path / NAMES[format]).rename(tmp_path / name)
    assert format_at(tmp_path / name) is format_at(f"{web.url}/{name}") is format


@pytest.mark.parametrize("format", [ZARR3, ZARR2], ids=lambda format: format.name)
def test_a_store_in_a_zip_file(in_every_format, tmp_path, format):
    assert format_at(shutil.make_archive(tmp_path / "a", "zip", in_every_format / NAMES[format])) is format


def test_hdf5_is_found_after_a_user_block_and_refused_where_zarr_is_wanted(tmp_path):
    path = hdf5_file(tmp_path / "a", lambda file: None, userblock_size=1024)
    assert format_at(path) is HDF5
    with pytest.raises(InvalidStoreError, match="convert it or index it"):
        format_at(path, wants_zarr=True)


def test_a_url_with_the_name_of_a_file_is_not_tried_as_a_store(tmp_path, web):
    hdf5_file(tmp_path / "a.nwb", lambda file: None)
    format_at(f"{web.url}/a.nwb")
    assert {request.path for request in web.requests} == {"/a.nwb"}


@pytest.mark.parametrize("content", [b"", b"some text"])
def test_a_missing_file_differs_from_one_of_no_format(tmp_path, content):
    with pytest.raises(NotFoundError, match=r"a\.nwb"):
        format_at(tmp_path / "a.nwb")
    (tmp_path / "a.nwb").write_bytes(content)
    with pytest.raises(InvalidStoreError, match=r"a\.nwb"):
        format_at(tmp_path / "a.nwb")
