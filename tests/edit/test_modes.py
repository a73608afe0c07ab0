"""Modes, and what a write may replace."""

import os

import numpy as np
import pytest
import zarr
from hdmf.backends.errors import UnsupportedOperation

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.errors import DestinationError, ReadOnlyError, StoreChangedError, StoreLockedError, UnsupportedDataError
from tests.support.files import blank_nwbfile, load, nwbfile_with, save, series, snapshot


@pytest.mark.parametrize("mode", ["r", "r-", "r+"])
def test_a_missing_store_is_not_created(tmp_path, mode):
    with pytest.raises(FileNotFoundError, match="absent"):
        NWBZarrIO(tmp_path / "absent", mode)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("mode", ["a", "w", "w-", "x"])
def test_creating(tmp_path, mode):
    with NWBZarrIO(tmp_path / "deep" / "new", mode) as io:
        io.write(blank_nwbfile("new"))
    assert load(tmp_path / "deep" / "new").identifier == "new"


@pytest.mark.parametrize("mode", ["w-", "x"])
def test_exclusive_modes_refuse_a_store(example_store, mode):
    with pytest.raises(FileExistsError, match=example_store.name):
        NWBZarrIO(example_store, mode)


@pytest.mark.parametrize("mode", ["r", "r-"])
def test_reading_modes_change_nothing(example_store, mode):
    before = snapshot(example_store)
    with NWBZarrIO(example_store, mode) as io:
        nwbfile = io.read()
        with pytest.raises(ReadOnlyError):
            nwbfile.acquisition["speed"].data[0] = 1
        with pytest.raises(UnsupportedOperation):
            io.write(nwbfile)
    assert snapshot(example_store) == before


def test_the_old_store_stays_until_the_new_one_is_whole(example_store):
    before = snapshot(example_store)
    NWBZarrIO(example_store, "w").close()
    with pytest.raises(UnsupportedDataError), NWBZarrIO(example_store, "w") as io:
        io.write(nwbfile_with(series("zarr.json")))
    assert snapshot(example_store) == before
    assert os.listdir(example_store.parent) == [example_store.name]
    assert load(save(blank_nwbfile("new"), example_store)).acquisition == {}


@pytest.mark.parametrize("force", [False, True])
def test_a_folder_that_is_no_store_is_never_replaced(tmp_path, force):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(DestinationError, match="never replaced"):
        NWBZarrIO(tmp_path, "w", force_overwrite=force)
    assert os.listdir(tmp_path) == ["thesis.txt"]


def test_a_file_is_replaced_only_by_force(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(DestinationError, match="force_overwrite"):
        NWBZarrIO(path, "w")
    with NWBZarrIO(path, "w", force_overwrite=True) as io:
        io.write(blank_nwbfile())
    assert load(path).identifier == "blank"


@pytest.mark.parametrize("second", ["r+", "a", "w"])
@pytest.mark.parametrize("first", ["r+", "w"])
def test_a_second_writer_is_refused(example_store, first, second):
    with NWBZarrIO(example_store, first):
        with pytest.raises(StoreLockedError):
            NWBZarrIO(example_store, second)
        assert len(load(example_store).trials) == 4
    NWBZarrIO(example_store, second).close()


def test_rewriting_a_store_from_its_own_lazy_data(example_store):
    data = load(example_store).acquisition["lfp"].data
    expected = data[:]
    save(nwbfile_with(series("copy", data)), example_store)
    np.testing.assert_array_equal(load(example_store).acquisition["copy"].data, expected)


def test_an_array_of_a_replaced_store_gives_no_new_values(tmp_path):
    store = save(nwbfile_with(series(data=np.zeros(5))), tmp_path / "store")
    old = load(store).acquisition["series"].data
    save(nwbfile_with(series(data=np.ones(5))), store)
    with pytest.raises(StoreChangedError):
        old[:]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_rows_are_saved_when_an_io_is_dropped_without_closing(example_store):
    NWBZarrIO(example_store, "r+").read().acquisition["speed"].data[0] = -1
    assert load(example_store).acquisition["speed"].data[0] == -1
    NWBZarrIO(example_store, "r+").close()


@pytest.mark.parametrize("mode", ["r", "r-", "r+"])
def test_another_writers_changes_are_noticed_under_stale_metadata(example_store, mode):
    group = zarr.open_group(example_store, mode="r+", use_consolidated=False)
    group["acquisition/speed/data"].append(np.array([9.0]))
    group["acquisition/speed/timestamps"].append(np.array([99.0]))
    group["acquisition/speed"].attrs["comments"] = "edited"
    group["analysis"].create_array("added", data=np.arange(3))
    with NWBZarrIO(example_store, mode) as io:
        speed = io.read().acquisition["speed"]
        assert (speed.data[-1], len(speed.data), speed.comments) == (9.0, 201, "edited")
        assert io.read_builder()["analysis/added"].data[:].tolist() == [0, 1, 2]
