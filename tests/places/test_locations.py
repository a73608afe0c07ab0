"""A store is the same store however its place is spelled."""

import os
from pathlib import Path, PurePosixPath

import pynwb
import pytest
import zarr
from zarr.storage import FsspecStore, LocalStore, MemoryStore, WrapperStore, ZipStore

from hdmf_zarr import NWBZarrIO, ZarrIO, convert, verify
from tests.support.arrays import write_arrays
from tests.support.files import load, nwbfile_with, series

NAMES = [
    "plain.nwb.zarr",
    "with spaces",
    "données 脳 🧠",
    "50% #1 ?a=b&c",
    "a:b",
    "a::b",
    "[x]*{y}",
    "-dash",
    ".hidden",
    "%41",
]


def through_symlink(path):
    link = path.parent.parent / "shortcut"
    if not link.is_symlink():
        link.symlink_to(path.parent)
    return link / path.name


def as_symlink(path):
    link = path.parent / "alias"
    if not link.is_symlink():
        link.symlink_to(path.name)
    return link


def fsspec_store(path):
    pytest.importorskip("fsspec")
    return FsspecStore.from_url(f"file://{path}", storage_options={"auto_mkdir": True})


SPELLINGS = {
    "str": str,
    "Path": Path,
    "PathLike": PurePosixPath,
    "home": lambda path: f"~/{path.name}",
    "home Path": lambda path: Path("~", path.name),
    "trailing slash": lambda path: f"{path}/",
    "relative": os.path.relpath,
    "dots": lambda path: f"./../{path.parent.name}/./{path.name}//",
    "through a symlink": through_symlink,
    "as a symlink": as_symlink,
    "URL": Path.as_uri,
    "URL with a host": lambda path: path.as_uri().replace("file://", "file://localhost") + "/",
    "LocalStore": LocalStore,
    "relative LocalStore": lambda path: LocalStore(os.path.relpath(path)),
    "FsspecStore": fsspec_store,
    "WrapperStore": lambda path: WrapperStore(LocalStore(path)),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Both the home and the working directory."""
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.chdir(folder)
    return folder


def append_and_read(place):
    with ZarrIO(place, "r+") as io:
        io._file["data"].append([3])
    with ZarrIO(place, "r") as io:
        return io, io.read_builder()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_creates_replaces_changes_and_reads(folder, spelling):
    path = folder / "é b.zarr"
    place = SPELLINGS[spelling](path)
    write_arrays(place, other=[0])
    write_arrays(place, data=[1, 2])
    io, root = append_and_read(place)
    assert io.source == io.abspath == root.source == str(path)
    assert io.path == (place if "URL" in spelling or "Store" in spelling else str(path))
    assert (ZarrIO.can_read(place), verify(place)) == (True, [])
    assert {name: array[:].tolist() for name, array in zarr.open_group(path, mode="r").arrays()} == {"data": [1, 2, 3]}
    assert {entry.name for entry in folder.iterdir() if not entry.is_symlink()} == {path.name}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("spelling", ["str", "relative", "URL"])
def test_odd_names(folder, name, spelling):
    place = SPELLINGS[spelling](folder / name)
    _, root = append_and_read(write_arrays(place, data=[1, 2]))
    assert root["data"].data[:].tolist() == [1, 2, 3]
    assert os.listdir(folder) == [name]


@pytest.mark.parametrize("name", NAMES)
def test_links_lead_to_odd_names(folder, name):
    raw = ZarrIO(write_arrays(folder / name, data=[1, 2]), "r")._file["data"]
    link = ZarrIO(write_arrays(folder / "derived", data=raw), "r").read_builder().links["data"]
    assert (link.builder.source, link.builder.data[:].tolist()) == (str(folder / name), [1, 2])


@pytest.mark.parametrize("spelling", ["home", "trailing slash", "as a symlink", "URL", "LocalStore"])
def test_converting(example_file, folder, spelling):
    convert(example_file.as_uri(), SPELLINGS[spelling](folder / "é b.zarr"))
    assert NWBZarrIO.read_nwb(SPELLINGS[spelling](folder / "é b.zarr")).container_source == str(folder / "é b.zarr")


@pytest.mark.parametrize("spelling", ["relative", "trailing slash", "as a symlink"])
def test_pynwb_finds_the_store(example_store, folder, spelling):
    assert pynwb.read_nwb(SPELLINGS[spelling](example_store)).identifier == "example-0"


def test_arrays_outlast_a_change_of_directory(folder, monkeypatch):
    write_arrays("store", data=[1, 2])
    with ZarrIO("store", "r+") as io:
        monkeypatch.chdir(folder.parent)
        io._file["data"].append([3])
    assert zarr.open_array(folder / "store/data")[:].tolist() == [1, 2, 3]


def test_missing_parent_folders_are_made(folder):
    assert ZarrIO.can_read(write_arrays("a/b/store", data=[1]))


def test_a_second_writer_is_known_under_any_spelling(folder):
    with ZarrIO(write_arrays(folder / "store", data=[1]), "r+"):
        for spell in SPELLINGS.values():
            with pytest.raises(OSError, match="already open for writing"):
                ZarrIO(spell(folder / "store"), "r+")


def test_an_empty_path_is_not_the_working_directory(folder):
    with pytest.raises(ValueError, match="empty"):
        ZarrIO("", "w")


def test_a_store_in_memory():
    store = MemoryStore()
    with NWBZarrIO(store, "w") as io:
        io.write(nwbfile_with(series()))
    with NWBZarrIO(store, "r+") as io:
        nwbfile = io.read()
        nwbfile.add_acquisition(series("again", nwbfile.acquisition["series"].data))
        io.write(nwbfile)
    assert (io.path, io.is_remote()) == (store, False)
    assert load(store).acquisition["again"].data[:].tolist() == [1, 2, 3]


def test_a_zip_store(tmp_path):
    with ZipStore(tmp_path / "a.zip", mode="w") as store:
        write_arrays(store, data=[1, 2])
    with ZipStore(tmp_path / "a.zip", mode="r") as store, ZarrIO(store, "r") as io:
        assert io.read_builder()["data"].data[:].tolist() == [1, 2]


def test_the_store_of_one_of_our_own_arrays(example_store):
    store = load(example_store).acquisition["lfp"].data.store
    assert load(store).container_source == str(example_store)
