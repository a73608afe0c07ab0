"""Writers whose values land in one object."""

import subprocess
import sys

import pytest

from hdmf_zarr import ZarrIO, verify
from hdmf_zarr.places.opening import open_place
from tests.edit.side_by_side import saved, write_store

pytestmark = pytest.mark.usefixtures("ios_as_processes")


def test_text_is_merged_too(store):
    with ZarrIO(store, "r+") as first, ZarrIO(store, "r+") as second:
        first._file["text"][0], second._file["text"][2] = "first", "second"
    assert saved(store, "text") == ["first", "b", "second"]


def test_regions_in_a_bucket(bucket, tmp_path):
    url = bucket.put("store.zarr", write_store(tmp_path / "store", "one shard"))
    ios = [ZarrIO(url, "r+", storage_options=bucket.direct_options) for _ in range(2)]
    for who, io in enumerate(ios):
        io._file["x"][:, who] = who + 1
    for io in ios:
        io.close()
    with ZarrIO(url, "r", storage_options=bucket.direct_options) as io:
        assert io._file["x"][:].tolist() == [[1, 2, 0, 0]] * 10
    assert verify(open_place(url, bucket.direct_options)) == []


FILL = """
import sys
from hdmf_zarr import ZarrIO

with ZarrIO(sys.argv[1], "r+") as io:
    print(flush=True)
    input()
    for row in range(10):
        io._file["x"][row, int(sys.argv[2])] = 10 * row + int(sys.argv[2])
        io.write_builder(io.read_builder())
"""


def test_real_processes_that_commit_again_and_again_to_one_shard(tmp_path):
    path = write_store(tmp_path / "store", "one shard", is_reserved=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    jobs = [subprocess.Popen([sys.executable, "-W", "error", "-c", FILL, path, column], **pipes) for column in "012"]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:
        job.stdin.write(b"\n")
        job.stdin.flush()
    assert [job.communicate(timeout=120) and job.returncode for job in jobs] == [0, 0, 0]
    assert saved(path) == [[10 * row, 10 * row + 1, 10 * row + 2, 0] for row in range(10)]
