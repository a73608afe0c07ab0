import os
import shutil

import pytest

from hdmf_zarr import convert
from hdmf_zarr.errors import HdmfZarrWarning, NotFoundError, StorageError
from hdmf_zarr.tables import read_table
from tests.query.tables import write_table

ALL = ["a.nwb", "b.NWB", "mouse/c.zarr", "mouse/day[1]/d.nwb"]
PATTERNS = {
    "": ALL,
    "/": ALL,
    "/*": ALL,
    "/**": ALL,
    "/*.nwb": ALL[:1],
    "/[ab].???": ALL[:2],
    "/**/*.nwb": [ALL[0], ALL[3]],
    "/*/*.zarr": ALL[2:3],
    "/mouse": ALL[2:],
    "/mouse/c.zarr/": ALL[2:3],
    "/mouse/day[1]": ALL[3:],
    "/mouse/day[1]/*.nwb": ALL[3:],
    "/mouse/day[1]/d.nwb": ALL[3:],
}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "data").joinpath("mouse/day[1]").mkdir(parents=True)
    first = write_table(folder / "a.nwb", x=[1])
    for name in ALL[1], ALL[3]:
        shutil.copy(first, folder / name)
    convert(first, folder / ALL[2], any_hdf5=True)
    for name in "._a.nwb", "notes.txt", "dataset_description.json":
        (folder / name).write_text("{}")
    return folder


def names(locations, root):
    return [name.removeprefix(f"{root}/") for name in read_table(locations, "units")["_file"].to_pylist()]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_on_a_disk(folder, pattern):
    assert names(f"{folder}{pattern}", folder) == PATTERNS[pattern]


def test_in_a_bucket(folder, bucket):
    for path in filter(os.path.isfile, folder.rglob("*")):
        bucket.put(path.relative_to(folder.parent).as_posix(), path.read_bytes())
    root = f"{bucket.url}/data"
    assert {pattern: names(root + pattern, root) for pattern in PATTERNS} == PATTERNS


def test_a_list_keeps_its_order_and_counts_a_file_once(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert names(iter(["b.NWB", folder / "mouse", "*"]), folder) == [ALL[1], *ALL[2:], ALL[0]]


def test_a_link_keeps_its_own_name(folder, tmp_path):
    os.symlink(folder / "a.nwb", link := tmp_path / "sub-1.nwb")
    assert names(link, tmp_path) == ["sub-1.nwb"]


def test_a_file_beside_its_conversion_is_pointed_out(folder):
    convert(folder / "a.nwb", folder / "a.nwb.zarr", any_hdf5=True)
    with pytest.warns(HdmfZarrWarning, match=r"both .*a\.nwb and .*a\.nwb\.zarr are read"):
        assert len(names(folder, folder)) == 5


def test_nothing_to_read(folder, tmp_path):
    (tmp_path / "empty").mkdir()
    for locations in tmp_path / "empty", folder / "*.h5", tmp_path / "absent", tmp_path / "absent/*":
        with pytest.raises(NotFoundError, match=str(locations).replace("*", r"\*")):
            read_table(locations, "units")
    with pytest.raises(ValueError, match="empty"):
        read_table([], "units")


def test_a_web_server_takes_urls_but_no_pattern(folder, web):
    urls = [f"{web.url}/data/{name}" for name in ALL[::2]]
    assert names([f"{urls[0]}?token=secret", urls[1]], f"{web.url}/data") == ALL[::2]
    with pytest.raises(StorageError, match="give a list of URLs"):
        read_table(f"{web.url}/data/*.nwb", "units")
