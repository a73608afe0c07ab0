"""What only a disk has. ``test_place`` holds what a folder shares with other places."""

import os

import pytest

from hdmf_zarr.places.folder import Folder
from tests.support.files import snapshot


@pytest.fixture
def folder(tmp_path):
    folder = Folder(str(tmp_path.resolve() / "store"))
    folder.write("a/b/key", [b"old"])
    return folder


def test_a_failed_publication_leaves_the_old_value_and_no_draft(folder, tmp_path):
    def parts():
        yield b"new"
        raise OSError("full")

    with pytest.raises(OSError, match="full"):
        folder.publish("a/b/key", parts())
    assert snapshot(tmp_path) == {"store/a/b/key": b"old"}


def test_a_version_changes_with_a_value_of_the_same_size(folder):
    before = folder.version("a/b/key")
    folder.publish("a/b/key", [b"new"])
    assert folder.version("a/b/key") not in (before, None)


def test_folders_go_with_their_last_key_but_the_root_stays(folder):
    folder.delete("a/b/key")
    assert os.listdir(folder.location) == []


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_only_a_regular_file_is_a_key(folder):
    os.mkfifo(f"{folder.location}/pipe")
    assert [folder.read(key) for key in ("pipe", "a", "a/b/key/below")] == [None] * 3
    assert list(folder.list("")) == [("a/b/key", 3)]


def test_links_are_followed_sideways_but_not_upwards_nor_to_delete(folder, tmp_path):
    Folder(str(tmp_path)).write("outside/key", [b"kept"])
    (tmp_path / "store/a/aside").symlink_to(tmp_path / "outside")
    (tmp_path / "store/a/up").symlink_to("..")
    assert sorted(folder.folders("a/")) == ["aside", "b"]
    folder.delete_all("a/")
    assert snapshot(tmp_path) == {"outside/key": b"kept"}


def test_a_key_is_made_durable_with_the_folders_above_it(folder, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    folder.make_durable(["a/b/key", "a/deleted"])
    assert sorted(synced) == sorted(os.stat(f"{folder.location}/{key}").st_ino for key in ("", "a", "a/b", "a/b/key"))
