import gc
import multiprocessing
import os
import tarfile

import numpy as np
import pytest

from hdmf_zarr.places.fsspec_files import FsspecFile, exclusive, filesystem_for
from hdmf_zarr.places.opening import open_file, open_place
from hdmf_zarr.places.urls import parse_url
from hdmf_zarr.runtime.threads import parallel_map

pytest.importorskip("fsspec")

DATA = np.random.default_rng(0).bytes(1 << 23)
STEP = 20_000


@pytest.fixture
def member(tmp_path):
    """A file in a tar file, whose file system has one position for all who read."""
    (tmp_path / "data").write_bytes(DATA)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "data", "data")
    return open_file(f"tar://data::{(tmp_path / 'a.tar').as_uri()}")


def check(file):
    starts = range(0, len(DATA) - STEP, STEP)
    assert all(parallel_map(lambda at: file.read(at, STEP) == DATA[at : at + STEP], starts, 8))


def test_threads_get_their_own_bytes(member):
    check(member)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_so_do_forked_processes(member):
    child = multiprocessing.get_context("fork").Process(target=check, args=(member,), daemon=True)
    child.start()
    while child.is_alive():
        check(member)
    assert child.exitcode == 0


@pytest.mark.parametrize("field", ["mtime", "modify", "LastModified", "modificationTime"])
def test_a_later_version_of_the_same_size_has_another_stamp(field):
    old, new = (FsspecFile(parse_url("memory://a"), None, {"size": 1, field: time}) for time in (1, 2))
    assert old.stamp != new.stamp


def test_threads_get_their_own_bytes_of_a_store(member, tmp_path):
    with tarfile.open(tmp_path / "store.tar", "w") as archive:
        archive.add(tmp_path / "data", "store/data")
    storage = open_place(f"tar://store::{(tmp_path / 'store.tar').as_uri()}")
    starts = range(0, len(DATA), STEP)
    assert b"".join(parallel_map(lambda at: storage.read("data", at, STEP), starts, 8)) == DATA


def test_nothing_is_collected_during_a_turn_and_memory_takes_none(member):
    """A thread that frees an h5py object needs h5py's lock, whose holder may be waiting for the turn."""
    with exclusive(filesystem_for(member.location, None)[0]):
        assert not gc.isenabled()
        with exclusive(filesystem_for(parse_url("memory://a"), None)[0]):
            pass
    assert gc.isenabled()
