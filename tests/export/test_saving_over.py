"""Writing what one IO has read with another, under the same name."""

import gc
import shutil

import numpy as np
import pytest
from hdmf.build import BuildManager
from numpy.testing import assert_array_equal
from pynwb import get_type_map

from hdmf_zarr import NWBZarrIO, ZarrDataIO
from hdmf_zarr.errors import StoreChangedError
from tests.export.exporting import differing
from tests.support.files import load, nwbfile_with, open_nwb, rich_nwbfile, save, series, snapshot


@pytest.mark.parametrize("reader", ["open", "closed", "closed r+", "shares its manager"])
def test_all_is_kept(example_store, example_file, reader):
    options = {"manager": BuildManager(get_type_map())} if reader == "shares its manager" else {}
    with NWBZarrIO(example_store, "r+" if "r+" in reader else "r", **options) as io:
        nwb = io.read()
        nwb.add_acquisition(series("added", np.arange(200.0), timestamps=nwb.acquisition["speed"]))
        if "closed" in reader:
            io.close()
        with NWBZarrIO(f"{example_store}/", "w", **options) as writer:
            writer.write(nwb)
    assert differing(example_store, example_file) == {"/acquisition/added"}
    got = load(example_store)
    assert got.acquisition["added"].timestamps is got.acquisition["speed"].timestamps


def test_edits_that_are_not_marked_and_removals_are_saved(example_store, example_file):
    nwb = load(example_store)
    nwb.acquisition["speed"].fields["comments"] = "new"
    nwb.acquisition["lfp"].set_data_io("data", ZarrDataIO, data_io_kwargs={"chunks": (100, 4)})
    nwb.fields.pop("subject").reset_parent()
    got = load(save(nwb, example_store))
    assert (got.acquisition["speed"].comments, got.acquisition["lfp"].data.chunks) == ("new", (100, 4))
    assert differing(example_store, example_file) == {"/acquisition/speed", "/general/subject"}


@pytest.mark.parametrize("is_one_io", [True, False])
def test_it_is_saved_again_and_again(example_store, example_file, is_one_io):
    nwb = load(example_store)
    for names in ["abc"] if is_one_io else "abc":
        with NWBZarrIO(example_store, "w") as io:
            for name in names:
                nwb.add_acquisition(series(name))
                io.write(nwb)
    assert differing(example_store, example_file) == {f"/acquisition/{name}" for name in "abc"}
    assert_array_equal(nwb.acquisition["lfp"].data[:], load(example_store).acquisition["lfp"].data[:])


def test_what_was_read_earlier_is_added_to_in_mode_a(example_store, example_file):
    nwb = load(example_store)
    nwb.add_acquisition(series("added", np.arange(200.0), timestamps=nwb.acquisition["speed"]))
    nwb.trials.add_column("score", "a new column", data=[1, 2, 3, 4])
    with NWBZarrIO(example_store, "a") as io:
        io.write(nwb)
    got = load(example_store)
    assert got.acquisition["added"].timestamps is got.acquisition["speed"].timestamps
    assert list(got.trials["score"][:]) == [1, 2, 3, 4]
    assert differing(example_store, example_file) == {
        "/acquisition/added",
        "/intervals/trials",
        "/intervals/trials/score",
    }


def test_containers_that_were_made_of_builders_by_hand(example_store):
    with NWBZarrIO(example_store, "r") as io:
        nwb = io.manager.construct(io.read_builder())
        nwb.add_acquisition(series("added"))
        expected = nwb.acquisition["lfp"].data[:]
        got = load(save(nwb, example_store))
    assert sorted(got.acquisition) == ["added", "lfp", "speed"]
    assert_array_equal(got.acquisition["lfp"].data[:], expected)
    assert got.trials["timeseries"][0][0].timeseries is got.acquisition["lfp"]


def test_what_was_written_is_written_again(tmp_path):
    save(nwb := rich_nwbfile(), first := tmp_path / "a")
    shutil.copytree(first, tmp_path / "before")
    gc.collect()
    nwb.add_acquisition(series("second"))
    assert differing(save(nwb, first), tmp_path / "before") == {"/acquisition/second"}


def test_a_store_that_has_other_values_by_now_is_left_as_it_is(tmp_path):
    stale = load(path := save(nwbfile_with(series("a", np.arange(1e5))), tmp_path / "a"))
    before = snapshot(save(nwbfile_with(series("a", -np.arange(1e5))), path))
    with pytest.raises(StoreChangedError, match="open it again"):
        save(stale, path)
    assert snapshot(path) == before


def test_an_hdf5_file_is_replaced_by_a_store_of_it(tmp_path):
    with open_nwb(path := save(nwbfile_with(series("first")), tmp_path / "a.nwb")) as reader:
        reader.read().add_acquisition(series("added"))
        with NWBZarrIO(path, "w", force_overwrite=True) as io:
            io.write(reader.read())
    got = load(path).acquisition
    assert list(got["first"].data) == list(got["added"].data) == [1, 2, 3]
