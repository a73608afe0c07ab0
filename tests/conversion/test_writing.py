"""Writing a source as a store, a zipped store or an HDF5 file. Each appears whole or not at all."""

import os

import h5py
import numpy as np
import pytest
import zarr
from pynwb import validate
from zarr.storage import MemoryStore

from hdmf_zarr import convert, index_hdf5, verify
from hdmf_zarr.cli import main
from hdmf_zarr.errors import DestinationError, HdmfZarrError, HdmfZarrWarning, SourceError
from hdmf_zarr.formats.hdf5.writing.deflate import Deflate
from tests.conversion.resuming import OPTIONS, SHAPE, interrupt
from tests.formats.hdf5.writing.judge import assert_same_file, layout_of, raw_chunks, values_in
from tests.formats.zarr2 import stores as legacy
from tests.servers.files import holds_noise, interrupt_at, small_file, values_at
from tests.support.arrays import write_arrays
from tests.support.files import blank_nwbfile, open_nwb, rich_nwbfile, save, snapshot
from tests.support.hdf5 import hdf5_file
from tests.support.oracle import assert_same_contents
from tests.support.shared_data import data_files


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
        patch.setattr("hdmf_zarr.conversion.writing.zip_parts", half)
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


LFP = "acquisition/lfp/data"


@pytest.fixture
def store(tmp_path):
    return write_arrays(tmp_path / "store.zarr", data=np.arange(5))


def test_the_command_gives_the_original_back(tmp_path):
    original = save(rich_nwbfile(), tmp_path / "in.nwb")
    assert main(["convert", str(original), str(tmp_path / "store.zarr")]) == 0
    assert main(["convert", str(tmp_path / "store.zarr"), str(tmp_path / "new folder" / "bäck.nwb")]) == 0
    back = tmp_path / "new folder" / "bäck.nwb"
    assert_same_file(back, original)
    assert (raw_chunks(back, LFP), os.listdir(back.parent)) == (raw_chunks(original, LFP), [back.name])
    assert back.stat().st_size <= 1.1 * original.stat().st_size


def test_a_store_that_was_never_hdf5(tmp_path):
    convert(save(rich_nwbfile(), tmp_path / "store.zarr"), tmp_path / "back.nwb")
    with open_nwb(tmp_path / "back.nwb") as back, open_nwb(tmp_path / "store.zarr") as store:
        assert_same_contents(back, store)
    assert validate(path=tmp_path / "back.nwb") == []


def test_from_an_index(example_file, tmp_path):
    index_hdf5(example_file, tmp_path / "example.index")
    convert(tmp_path / "example.index", tmp_path / "back.nwb")
    assert_same_file(tmp_path / "back.nwb", example_file)
    assert raw_chunks(tmp_path / "back.nwb", LFP) == raw_chunks(example_file, LFP)


def test_from_zarr_v2_as_0_13_exports_it(tmp_path, monkeypatch):
    values, filters = np.arange(4000, dtype="i2"), [{"id": "shuffle", "elementsize": 2}, {"id": "zlib", "level": 6}]
    legacy.array(legacy.group(tmp_path / "old.zarr") / "data", values, chunks=(1500,), filters=filters)
    monkeypatch.delattr(Deflate, "compress")
    convert(tmp_path / "old.zarr", tmp_path / "out.h5")
    assert layout_of(tmp_path / "out.h5") == ((1500,), "gzip", 6, True)
    np.testing.assert_array_equal(values_in(tmp_path / "out.h5"), values)


def test_a_folder_of_stores(tmp_path):
    for name in "a.nwb.zarr", "deep/b.zarr":
        write_arrays(tmp_path / "stores" / name, data=[len(name)])
    report = convert(tmp_path / "stores", tmp_path / "files", to="hdf5")
    assert (len(report.outcomes), report.failures) == (2, [])
    assert [values_in(tmp_path / "files" / name).tolist() for name in ("a.nwb", "deep/b.nwb")] == [[10], [11]]


def test_references_into_another_store_bring_their_targets(tmp_path):
    with open_nwb(save(rich_nwbfile(), tmp_path / "raw.zarr")) as io:
        speed = io.read().acquisition["speed"]
        nwbfile = blank_nwbfile("linking")
        nwbfile.add_epoch(0.0, 1.0, timeseries=[speed])
        with open_nwb(tmp_path / "store.zarr", "w", manager=io.manager) as linking:
            linking.write(nwbfile)
        expected = speed.data[:]
    convert(tmp_path / "store.zarr", tmp_path / "back.nwb")
    with open_nwb(tmp_path / "back.nwb") as io:
        np.testing.assert_array_equal(io.read().epochs["timeseries"][0][0].timeseries.data, expected)


def test_a_file_is_replaced_only_on_request(store, tmp_path):
    old = hdf5_file(tmp_path / "out.h5", lambda file: file.update(data=[9]))
    for options in {}, {"resume": True}:
        with pytest.raises(DestinationError, match="--overwrite"):
            convert(store, old, **options)
    assert values_in(old).tolist() == [9]
    convert(store, old, overwrite=True)
    assert values_in(old).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("make", [lambda path: path.write_text("notes"), lambda path: write_arrays(path, data=[1])])
def test_what_is_not_hdf5_is_never_replaced(store, tmp_path, make):
    make(tmp_path / "out.nwb")
    before = snapshot(tmp_path)
    with pytest.raises(DestinationError, match="not an HDF5 file"):
        convert(store, tmp_path / "out.nwb", overwrite=True)
    assert snapshot(tmp_path) == before


def test_an_index_does_not_replace_its_own_file(tmp_path):
    original = hdf5_file(tmp_path / "in.h5", lambda file: file.update(data=np.arange(100_000)))
    index_hdf5(original, tmp_path / "in.index")
    with pytest.raises(DestinationError, match="being read"):
        convert(tmp_path / "in.index", original, overwrite=True)


@pytest.mark.parametrize("destination", ["memory://bucket/out.nwb", MemoryStore()], ids=["url", "store"])
def test_only_a_local_file_is_written(store, destination):
    with pytest.raises(DestinationError, match="local file"):
        convert(store, destination, to="hdf5")


def test_an_interruption_leaves_the_old_file_and_nothing_else(store, tmp_path):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    hdf5_file(tmp_path / "out.h5", lambda file: file.update(data=[9]))
    before = snapshot(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        convert(store, tmp_path / "out.h5", overwrite=True, progress=interrupt)
    assert snapshot(tmp_path) == before


def test_a_file_that_appears_meanwhile_is_left_alone(store, tmp_path):
    with pytest.raises(DestinationError, match="already exists"):
        convert(store, tmp_path / "out.h5", progress=lambda *_: h5py.File(tmp_path / "out.h5", "w").close())
    assert sorted(os.listdir(tmp_path)) == ["out.h5", "store.zarr"]


def test_a_source_that_changes_meanwhile_is_refused(store, tmp_path):
    with pytest.raises(SourceError, match="changed"):
        convert(store, tmp_path / "out.h5", progress=lambda *_: (store / "data" / "c.1").touch())
    assert os.listdir(tmp_path) == ["store.zarr"]


def test_a_disk_without_hard_links(store, tmp_path, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    convert(store, tmp_path / "out.h5")
    assert (sorted(os.listdir(tmp_path)), len(values_in(tmp_path / "out.h5"))) == (["out.h5", "store.zarr"], 5)


def test_progress_rises_to_the_total(example_store, tmp_path):
    told = []
    report = convert(example_store, tmp_path / "back.nwb", progress=lambda *figures: told.append(figures))
    total = report.outcomes[0].nbytes
    assert (told[0], told[-1], told) == ((0, total), (total, total), sorted(told))


def test_a_shard_size_is_said_to_have_no_effect(store, tmp_path):
    with pytest.warns(HdmfZarrWarning, match="no shards"):
        convert(store, tmp_path / "out.h5", shard_bytes=1000)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", data_files("real/*.nwb", third=0))
def test_a_real_file_comes_back(path, tmp_path):
    convert(path, tmp_path / "store.zarr")
    convert(tmp_path / "store.zarr", tmp_path / "back.nwb")
    assert_same_file(tmp_path / "back.nwb", path)
