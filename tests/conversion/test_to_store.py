import os

import pytest
import zarr

from hdmf_zarr import convert, verify
from hdmf_zarr.conversion import to_store
from hdmf_zarr.errors import DestinationError, HdmfZarrError, SourceError
from tests.conversion.resuming import OPTIONS, SHAPE, interrupt
from tests.servers.files import holds_noise, interrupt_at, small_file, snapshot, values_at


@pytest.fixture
def source(tmp_path):
    return small_file(tmp_path / "a.nwb", chunk_rows=1000, **SHAPE)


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
        patch.setattr(to_store, "zip_parts", half)
        convert(source, tmp_path / "out.zip")
    with pytest.raises(HdmfZarrError):
        values_at(tmp_path / "out.zip")
    convert(source, tmp_path / "out.zip", resume=True, progress=interrupt_at(0))
    assert holds_noise(tmp_path / "out.zip", **SHAPE)
    assert convert(source, tmp_path / "out.zip", resume=True).outcomes[0].status == "skipped"


@pytest.mark.parametrize("name", ["out", "out.zip"])
def test_a_store_is_replaced_only_when_asked(source, tmp_path, name):
    convert(small_file(tmp_path / "b.nwb", seed=1), tmp_path / name)
    for options in {}, {"resume": True}:
        with pytest.raises(DestinationError, match="already exists"):
            convert(source, tmp_path / name, **options)
    assert holds_noise(tmp_path / name, seed=1)
    convert(source, tmp_path / name, overwrite=True)
    assert verify(tmp_path / name, source) == []
    assert {path.name for path in tmp_path.iterdir()} == {"a.nwb", "b.nwb", name}


@pytest.mark.parametrize("name", ["notes", "notes/todo.txt", "notes/photos.zip", "a.nwb", "alias", ".", "old.zarr"])
def test_what_is_not_a_store_is_never_replaced(source, tmp_path, name):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/todo.txt").write_text("keep")
    (tmp_path / "notes/photos.zip").write_text("keep")
    (tmp_path / "alias").symlink_to(source)
    zarr.create_group(tmp_path / "old.zarr", zarr_format=2)
    before = snapshot(tmp_path)
    with pytest.raises(DestinationError):
        convert(source, tmp_path / name, overwrite=True)
    assert snapshot(tmp_path) == before
