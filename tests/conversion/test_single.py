"""Resuming."""

import os
import subprocess
import sys

import h5py
import pytest

from hdmf_zarr import convert
from hdmf_zarr.conversion import to_store as to_zip
from hdmf_zarr.errors import HdmfZarrError, IncompleteStoreError, SourceError
from tests.servers.files import Interrupted, holds_noise, interrupt_at, small_file, snapshot, values_at

OPTIONS = {"shard_bytes": 0, "jobs": 1}
SHAPE = {"rows": 8000, "columns": 500}


@pytest.fixture
def source(tmp_path):
    return small_file(tmp_path / "a.nwb", chunk_rows=1000, **SHAPE)


def interrupt(source, destination, **options):
    with pytest.raises(Interrupted):
        convert(source, destination, progress=interrupt_at(0.5), **OPTIONS, **options)


def test_resuming_keeps_what_is_whole_and_redoes_what_is_not(source, tmp_path):
    interrupt(source, tmp_path / "out")
    with pytest.raises(IncompleteStoreError, match="--resume"):
        values_at(tmp_path / "out")
    cut, *whole = sorted((tmp_path / "out/data").iterdir())
    assert 0 < len(whole) < 7
    os.truncate(cut, 1000)
    for path in whole:
        os.utime(path, (1, 1))
    convert(source, tmp_path / "out", resume=True, **OPTIONS)
    convert(source, tmp_path / "straight", **OPTIONS)
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "straight")
    assert {path.stat().st_mtime for path in whole} == {1}
    assert convert(source, tmp_path / "out", resume=True, **OPTIONS).outcomes[0].status == "skipped"


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_conversion_resumes(source, tmp_path):
    program = (
        "import os, sys, hdmf_zarr\n"
        "kill = lambda done, total: done > total / 2 and os.kill(os.getpid(), 9)\n"
        "hdmf_zarr.convert(*sys.argv[1:], shard_bytes=0, progress=kill)"
    )
    assert subprocess.run([sys.executable, "-c", program, source, tmp_path / "out"]).returncode == -9
    starts = []
    convert(source, tmp_path / "out", resume=True, progress=lambda done, total: starts.append(done), **OPTIONS)
    assert starts[0] > starts[-1] / 2
    assert holds_noise(tmp_path / "out", **SHAPE)


@pytest.mark.parametrize("change", ["values", "values under the old time", "options"])
def test_resuming_refuses_after_a_change(source, tmp_path, change):
    interrupt(source, tmp_path / "out")
    before, status = snapshot(tmp_path / "out"), source.stat()
    if change != "options":
        with open(source, "r+b") as file:
            file.write(b"\x89")
    if change == "values under the old time":
        os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    options = OPTIONS | ({"compression": "lz4"} if change == "options" else {})
    with pytest.raises(SourceError, match="changed"):
        convert(source, tmp_path / "out", resume=True, **options)
    assert snapshot(tmp_path / "out") == before
    convert(source, tmp_path / "out", overwrite=True, **options)
    assert holds_noise(tmp_path / "out", **SHAPE)


def test_resuming_refuses_after_a_linked_file_has_changed(source, tmp_path):
    with h5py.File(tmp_path / "holder.nwb", "w") as file:
        file["data"] = h5py.ExternalLink("a.nwb", "/data")
    interrupt(tmp_path / "holder.nwb", tmp_path / "out")
    small_file(source, seed=1, chunk_rows=1000, **SHAPE)
    with pytest.raises(SourceError, match="changed"):
        convert(tmp_path / "holder.nwb", tmp_path / "out", resume=True, **OPTIONS)


def test_a_source_that_changes_midway_is_not_committed(source, tmp_path):
    with pytest.raises(SourceError, match="changed while"):
        convert(source, tmp_path / "out", progress=lambda done, total: os.utime(source, (done, done)))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["out", "out.zip"])
def test_an_interrupted_overwrite_leaves_the_old_store_and_resumes(source, tmp_path, name):
    convert(small_file(tmp_path / "old.nwb", seed=1), tmp_path / name)
    interrupt(source, tmp_path / name, overwrite=True)
    assert holds_noise(tmp_path / name, seed=1)
    starts = []
    convert(source, tmp_path / name, overwrite=True, resume=True, progress=lambda *c: starts.append(c[0]), **OPTIONS)
    assert starts[0] > 0
    assert holds_noise(tmp_path / name, **SHAPE)
    assert {path.name for path in tmp_path.iterdir()} == {"a.nwb", "old.nwb", name}


def test_a_zip_file_appears_only_when_whole(source, tmp_path, monkeypatch):
    def half(storage):
        yield b"PK\x03\x04"
        raise OSError("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(to_zip, "zip_parts", half)
        convert(source, tmp_path / "out.zip")
    with pytest.raises(HdmfZarrError):
        values_at(tmp_path / "out.zip")
    convert(source, tmp_path / "out.zip", resume=True, progress=interrupt_at(0))
    assert holds_noise(tmp_path / "out.zip", **SHAPE)
    assert convert(source, tmp_path / "out.zip", resume=True).outcomes[0].status == "skipped"
