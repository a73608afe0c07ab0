import os

import h5py
import pytest

from hdmf_zarr import convert
from hdmf_zarr.conversion.origin import fingerprint, remote_fingerprint
from hdmf_zarr.errors import SourceError
from tests.conversion.resuming import OPTIONS, SHAPE, interrupt
from tests.servers.files import holds_noise, small_file
from tests.support.files import snapshot


@pytest.fixture
def source(tmp_path):
    return small_file(tmp_path / "a.nwb", chunk_rows=1000, **SHAPE)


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


def test_a_folders_fingerprint_follows_its_files_and_not_its_name(tmp_path):
    (tmp_path / "a/deep").mkdir(parents=True)
    (tmp_path / "a/deep/file").write_text("one")
    before, moved = fingerprint([str(tmp_path / "a")]), (tmp_path / "a").rename(tmp_path / "b")
    assert fingerprint([str(moved)]) == before
    (moved / "deep/file").write_text("longer")
    assert fingerprint([str(moved)]) != before


def test_a_remote_file_that_cannot_be_seen_matches_nothing(web, tmp_path):
    (tmp_path / "file").write_text("one")
    assert remote_fingerprint(f"{web.url}/file", None) == remote_fingerprint(f"{web.url}/file", None)
    assert remote_fingerprint(f"{web.url}/absent", None) != remote_fingerprint(f"{web.url}/absent", None)
