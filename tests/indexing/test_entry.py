"""An index reads as its source does, in both formats."""

import ctypes
import shutil
from contextlib import ExitStack

import h5py
import numpy as np
import pytest
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, ZarrIO, convert, index_hdf5, verify
from hdmf_zarr.errors import DestinationError, HdmfZarrWarning, NotFoundError, ReadOnlyError, SourceError
from hdmf_zarr.formats.hdf5 import chunks
from hdmf_zarr.formats.hdf5.file import Hdf5File
from tests.indexing import layouts
from tests.indexing.layouts import VALUES, as_h5py_reads, as_index_reads, assert_same
from tests.support.files import rich_nwbfile, save, snapshot
from tests.support.hdf5 import hdf5_file
from tests.support.oracle import assert_same_contents
from tests.support.shared_data import data_files

pytestmark = pytest.mark.filterwarnings("ignore:.*fsspec does not")
both_formats = pytest.mark.parametrize("name", ["a.index", "a.lindi.json"])


@both_formats
@pytest.mark.parametrize(
    ("fill", "options"),
    [
        (layouts.numbers, {}),
        (layouts.numbers, {"libver": "latest"}),
        (layouts.numbers, {"userblock_size": 1024}),
        (layouts.only_hdf5_reads, {}),
        (layouts.plugins, {}),
        (layouts.other_types, {}),
    ],
)
def test_every_layout_reads_as_in_h5py(tmp_path, name, fill, options):
    source = hdf5_file(tmp_path / "a.h5", fill, **options)
    index_hdf5(source, tmp_path / name)
    assert_same(as_index_reads(tmp_path / name), as_h5py_reads(source))
    assert verify(tmp_path / name, against=source) == []


@both_formats
def test_values_in_other_files_are_found_from_any_folder_and_after_a_move(tmp_path, name, monkeypatch):
    (folder := tmp_path / "old").mkdir()
    index_hdf5(hdf5_file(folder / "a.h5", layouts.elsewhere), folder / name)
    folder = folder.rename(tmp_path / "new")
    found = as_index_reads(folder / name)
    monkeypatch.chdir(folder)
    assert_same(found, as_h5py_reads(folder / "a.h5"))


@both_formats
@pytest.mark.parametrize("other", ["part.h5", "values.raw"])
def test_a_missing_companion_is_an_error_and_not_fill_values(tmp_path, name, other):
    index_hdf5(hdf5_file(tmp_path / "a.h5", layouts.elsewhere), tmp_path / name)
    (tmp_path / other).unlink()
    with pytest.raises(NotFoundError, match=other):
        as_index_reads(tmp_path / name)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("compresses", [False, True])
def test_edge_chunks_that_hdf5_left_unfiltered(tmp_path, libver, compresses):
    def prepare(properties):
        properties.set_chunk((16, 50))
        properties.set_shuffle()
        if compresses:
            properties.set_deflate(1)
        # h5py does not wrap H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS.
        assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(properties.id), 2) == 0

    def fill(file):
        layouts.low_level(file, "x", VALUES, prepare)[...] = VALUES

    index_hdf5(source := hdf5_file(tmp_path / "a.h5", fill, libver=libver), tmp_path / "a.index")
    assert_same(as_index_reads(tmp_path / "a.index"), as_h5py_reads(source))


@pytest.mark.skipif(h5py.version.version_tuple < (3, 12), reason="this h5py cannot set a fill time")
def test_a_fill_value_that_is_never_written_reads_as_in_h5py(tmp_path):
    def fill(file):
        file.create_dataset("x", (400,), "i4", chunks=(100,), fillvalue=7, fill_time="never")[:100] = 1

    index_hdf5(source := hdf5_file(tmp_path / "a.h5", fill), tmp_path / "a.index")
    assert_same(as_index_reads(tmp_path / "a.index"), as_h5py_reads(source))


@both_formats
def test_an_nwb_file_opens_whole_and_converts_to_the_store_that_its_source_would(tmp_path, name):
    source = save(rich_nwbfile(), tmp_path / "a.nwb")
    index_hdf5(source, tmp_path / name)
    with NWBHDF5IO(source, "r") as original, NWBZarrIO(tmp_path / name, "r") as io:
        nwbfile = io.read()
        assert nwbfile.trials["timeseries"][1][0].timeseries is nwbfile.acquisition["lfp"]
        assert nwbfile.electrodes["group"][0] is nwbfile.electrode_groups["shank"]
        assert_same_contents(io, original)
        with pytest.raises(ReadOnlyError, match="only read"):
            nwbfile.acquisition["lfp"].data[0] = 1
    convert(tmp_path / name, tmp_path / "indirect.zarr")
    assert verify(tmp_path / "indirect.zarr", against=source) == []
    convert(source, tmp_path / "direct.zarr")
    direct, indirect = (snapshot(tmp_path / store) for store in ("direct.zarr", "indirect.zarr"))
    del direct["zarr.json"], indirect["zarr.json"]  # which tell what each was made from
    assert direct["acquisition/lfp/data/c.1.0"] == indirect["acquisition/lfp/data/c.1.0"]
    assert direct == indirect or name.endswith(".json")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", data_files("real/*.nwb", third=1))
def test_a_real_file_equals_its_index(path, tmp_path):
    index_hdf5(path, tmp_path / "a.index")
    assert verify(tmp_path / "a.index", against=path) == []
    with ExitStack() as cleanup:
        try:
            expected = (original := cleanup.enter_context(NWBHDF5IO(path, "r"))).read()
        except Exception:
            return  # pynwb cannot read it
        io = cleanup.enter_context(NWBZarrIO(tmp_path / "a.index", "r"))
        assert len(io.read().all_children()) == len(expected.all_children())
        assert_same_contents(io, original)


@both_formats
def test_only_a_dataset_over_the_threshold_is_left_to_hdf5(tmp_path, name, monkeypatch):
    def fill(file):
        file.create_dataset("at", data=VALUES[:40], chunks=(4, 121))
        file.create_dataset("over", data=VALUES[:44], chunks=(4, 121))

    source, listed, opened = hdf5_file(tmp_path / "a.h5", fill), [], []
    real_list, real_open = chunks.list_chunks, Hdf5File.of
    monkeypatch.setattr("hdmf_zarr.formats.hdf5.datasets.list_chunks", lambda *a: listed.append(a[1]) or real_list(*a))
    index_hdf5(source, tmp_path / name, num_dataset_chunks_threshold=10)
    monkeypatch.setattr(Hdf5File, "of", lambda file: opened.append(file) or real_open(file))
    with ZarrIO(tmp_path / name, "r") as io:
        np.testing.assert_array_equal(io._file["at"][:], VALUES[:40])
        assert not opened
        np.testing.assert_array_equal((over := io._file["over"])[:20], VALUES[:20])
    assert (listed, len(opened)) == (["/at"], 1)
    h5py.File(source, "r").close()
    np.testing.assert_array_equal(over[:], VALUES[:44])


def test_closing_lets_go_of_hdf5s_lock(tmp_path):
    index_hdf5(source := hdf5_file(tmp_path / "a.h5", layouts.only_hdf5_reads), tmp_path / "a.index")
    with ZarrIO(tmp_path / "a.index", "r") as io:
        assert io._file["lzf"][3, 4] == VALUES[3, 4]
    with h5py.File(source, "r+") as file:
        assert file.mode == "r+"


def test_links_are_kept_and_one_that_dangles_is_said(tmp_path):
    def fill(file):
        file["group/x"] = VALUES
        file["soft"], file["twin"] = h5py.SoftLink("/group/x"), file["group/x"]
        file["lost"] = h5py.ExternalLink("gone.h5", "/x")

    with pytest.warns(HdmfZarrWarning, match="/lost"):
        index_hdf5(source := hdf5_file(tmp_path / "a.h5", fill), tmp_path / "a.index")
    assert verify(tmp_path / "a.index", against=source) == []
    with ZarrIO(tmp_path / "a.index", "r") as io, pytest.warns(Warning, match="/lost"):
        root = io.read_builder()
    assert root.links["soft"].builder is root.links["twin"].builder is root["group"]["x"]


def test_progress_rises_to_the_size_of_the_file(tmp_path):
    source = hdf5_file(tmp_path / "a.h5", lambda file: file.create_dataset("x", data=VALUES, chunks=(1, 2)))
    seen = []
    index_hdf5(source, tmp_path / "a.index", progress=lambda *step: seen.append(step))
    size = source.stat().st_size
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == ((0, size), (size, size))
    assert len(set(seen)) > 4


@both_formats
def test_only_an_index_is_replaced_and_only_when_asked(example_file, tmp_path, name):
    source = shutil.copy(example_file, tmp_path / "a.nwb")
    index_hdf5(source, tmp_path / name)
    (tmp_path / "notes.txt").write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(DestinationError, match="already exists"):
        index_hdf5(source, tmp_path / name)
    for precious in source, tmp_path / "notes.txt", tmp_path:
        with pytest.raises(DestinationError, match="not a"):
            index_hdf5(source, precious, overwrite=True)
    with pytest.raises(SourceError, match="not an HDF5 file"):
        index_hdf5(tmp_path / "notes.txt", tmp_path / name, overwrite=True)
    assert snapshot(tmp_path) == before
    index_hdf5(source, tmp_path / name, overwrite=True, num_dataset_chunks_threshold=0)
    assert snapshot(tmp_path).keys() == before.keys()
    assert snapshot(tmp_path)[name] != before[name]


@pytest.mark.parametrize("mode", ["w", "a", "r+"])
def test_an_index_is_not_opened_for_writing(example_file, tmp_path, mode):
    index_hdf5(example_file, tmp_path / "a.index")
    before = snapshot(tmp_path)
    with pytest.raises(ValueError, match=r"a\.index"):
        NWBZarrIO(tmp_path / "a.index", mode)
    assert snapshot(tmp_path) == before


def test_bad_arguments_write_nothing(example_file, tmp_path):
    with pytest.raises(NotFoundError, match=r"none\.nwb"):
        index_hdf5(tmp_path / "none.nwb", tmp_path / "a.index")
    with pytest.raises(DestinationError, match=r"only \.lindi\.json"):
        index_hdf5(example_file, tmp_path / "a.lindi.tar")
    with pytest.raises(ValueError, match="negative"):
        index_hdf5(example_file, tmp_path / "a.index", num_dataset_chunks_threshold=-1)
    assert not snapshot(tmp_path)


def test_a_source_that_changes_while_it_is_indexed_gives_no_index(tmp_path):
    source = hdf5_file(tmp_path / "a.h5", layouts.numbers)

    def append(done, total):
        with source.open("ab") as file:
            file.write(b"x")

    with pytest.raises(SourceError, match="changed while"):
        index_hdf5(source, tmp_path / "a.index", progress=append)
    assert list(snapshot(tmp_path)) == ["a.h5"]
