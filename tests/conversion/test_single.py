"""Resuming."""

import os
import subprocess
import sys

import pytest

from hdmf_zarr import convert
from hdmf_zarr.errors import IncompleteStoreError
from tests.conversion.resuming import OPTIONS, SHAPE, interrupt
from tests.servers.files import holds_noise, small_file, values_at
from tests.support.files import snapshot


@pytest.fixture
def source(tmp_path):
    return small_file(tmp_path / "a.nwb", chunk_rows=1000, **SHAPE)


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
