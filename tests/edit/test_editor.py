"""Changes in modes ``r+`` and ``a`` are there on reopening, for us and for plain zarr."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

from hdmf_zarr import NWBZarrIO, ZarrDataIO, verify
from hdmf_zarr.errors import DestinationError, StoreChangedError, UnsupportedDataError
from hdmf_zarr.places.folder import Folder
from tests.edit.editing import Doubled, edit, plain_zarr
from tests.support.files import blank_nwbfile, load, nwbfile_with, save, series, snapshot


@pytest.mark.parametrize("mode", ["r+", "a"])
def test_a_new_container(example_store, mode):
    nwbfile = edit(
        example_store,
        lambda nwb: nwb.add_acquisition(series(timestamps=nwb.acquisition["speed"], data=np.ones(200))),
        mode,
    )
    assert nwbfile.acquisition["series"].timestamps[1] == 0.02
    assert plain_zarr(example_store, "acquisition/series/data").sum() == 200


def test_a_trial_with_references(example_store):
    nwbfile = edit(
        example_store, lambda nwb: nwb.add_trial(1.0, 2.0, stimulus="ü" * 2000, timeseries=[nwb.acquisition["speed"]])
    )
    assert nwbfile.trials.stimulus[4] == "ü" * 2000
    assert [tuple(row) for row in nwbfile.trials["timeseries"][4]] == [(50, 50, nwbfile.acquisition["speed"])]
    assert plain_zarr(example_store, "intervals/trials/id").tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("writes", [True, False])
def test_a_row_that_refers_to_a_new_container(example_store, writes):
    name = "a very long name " * 14
    with NWBZarrIO(example_store, "r+") as io:
        nwbfile = io.read()
        nwbfile.add_acquisition(series(name))
        nwbfile.add_trial(0.0, 2.0, stimulus="new", timeseries=[nwbfile.acquisition[name]])
        shank = nwbfile.create_electrode_group("second", "another shank", "V1", nwbfile.devices["probe"])
        nwbfile.add_electrode(group=shank, location="V1")
        if writes:
            io.write(nwbfile)
    nwbfile = load(example_store)
    assert nwbfile.trials["timeseries"][4][0].timeseries is nwbfile.acquisition[name]
    assert [group.name for group in nwbfile.electrodes.group[15:]] == ["shank", "second"]


def test_a_row_that_refers_to_nothing_in_the_file_is_refused(example_store):
    before = snapshot(example_store)
    with (
        pytest.raises(UnsupportedDataError, match="'stray', which is not in the file"),
        NWBZarrIO(example_store, "r+") as io,
    ):
        nwbfile = io.read()
        nwbfile.add_trial(0.0, 2.0, stimulus="new", timeseries=[series("stray")])
        io.write(nwbfile)
    assert snapshot(example_store) == before


@pytest.mark.parametrize("counts", [(250, 5, 1, 10), (65_530, 5, 1, 10), (3, 70_000)])
def test_a_ragged_index_widens(tmp_path, counts):
    spikes = [np.arange(count) + unit / 10 for unit, count in enumerate(counts)]
    nwbfile = blank_nwbfile()
    nwbfile.add_unit(spike_times=spikes[0])
    store = save(nwbfile, tmp_path / "units.zarr")
    for times in spikes[1:]:
        nwbfile = edit(store, lambda nwb, times=times: nwb.add_unit(spike_times=times))
    assert [row.tolist() for row in nwbfile.units["spike_times"][:]] == [times.tolist() for times in spikes]
    assert plain_zarr(store, "units/spike_times_index").tolist() == np.cumsum(counts).tolist()


def test_a_new_column(example_store):
    nwbfile = edit(
        example_store, lambda nwb: nwb.add_trial_column("hits", "ragged", data=[[1], [], [2, 3], []], index=True)
    )
    assert [list(row) for row in nwbfile.trials["hits"][:]] == [[1], [], [2, 3], []]
    assert nwbfile.trials.colnames[-1] == "hits"


def test_assignment_is_saved_by_closing(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        io.read().acquisition["lfp"].data[2499:2502, 3] = [1, 2, 3]
    assert plain_zarr(example_store, "acquisition/lfp/data")[2499:2502, 3].tolist() == [1, 2, 3]


def test_new_storage_settings_for_stored_data(example_store):
    before = load(example_store).acquisition["speed"].data[:]

    def change(nwb):
        nwb.acquisition["speed"].data[0] = before[0] = -1
        nwb.acquisition["speed"].set_data_io("data", ZarrDataIO, data_io_kwargs={"chunks": (7,)})

    data = edit(example_store, change).acquisition["speed"].data
    assert (data.chunks, data[:].tolist()) == ((7,), before.tolist())


def test_writing_again_in_mode_w_adds_what_is_new(tmp_path):
    nwbfile = nwbfile_with(series())
    nwbfile.add_trial(0.0, 1.0, tags=["a"], timeseries=[nwbfile.acquisition["series"]])
    with NWBZarrIO(tmp_path / "twice.zarr", "w") as io:
        io.write(nwbfile)
        nwbfile.add_trial(1.0, 2.0, tags=["b", "c"], timeseries=[nwbfile.acquisition["series"]])
        io.write(nwbfile)
    trials = load(tmp_path / "twice.zarr").trials
    assert [list(row) for row in trials["tags"][:]] == [["a"], ["b", "c"]]
    assert trials["timeseries"][1][0].idx_start == 1


def test_an_exception_drops_what_is_unsaved(example_store):
    with pytest.raises(KeyError), NWBZarrIO(example_store, "r+") as io:
        io.read().acquisition["speed"].data[0] = -1
        raise KeyError
    assert load(example_store).acquisition["speed"].data[0] == 0.2


def test_store_writes_do_not_grow_with_appended_rows(example_file, tmp_path, monkeypatch):
    written = []
    write = Folder.write
    monkeypatch.setattr(Folder, "write", lambda self, key, parts: written.append(key) or write(self, key, parts))

    def count(rows):
        nwbfile = nwbfile_with(series())
        nwbfile.add_trial(0.0, 1.0, timeseries=[nwbfile.acquisition["series"]])
        store = save(nwbfile, tmp_path / f"{rows}.zarr")
        written.clear()
        with NWBZarrIO(store, "r+") as io:
            nwbfile = io.read()
            for _ in range(rows):
                nwbfile.add_trial(0.0, 1.0, timeseries=[nwbfile.acquisition["series"]])
            io.write(nwbfile)
        assert len(load(store).trials) == rows + 1
        return len(written)

    assert 0 < count(1000) <= count(10) + 2


def test_a_reader_gets_no_fill_values_for_rows_that_were_cut_off(example_store):
    old = load(example_store).acquisition["lfp"].data
    edit(example_store, lambda nwb: nwb.acquisition["lfp"].data.resize((3, 16)))
    with pytest.raises(StoreChangedError):
        old[:10]


def test_data_stays_usable_after_it_was_given_a_new_layout(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        nwbfile = io.read()
        speed, trials = nwbfile.acquisition["speed"], nwbfile.trials
        before = speed.data[:]
        speed.set_data_io("data", ZarrDataIO, data_io_kwargs={"chunks": (7,)})
        trials["start_time"].set_data_io(ZarrDataIO, {"chunks": (3,)})
        io.write(nwbfile)
        np.testing.assert_array_equal(speed.data[:], before)
        nwbfile.add_trial(1.5, 2.0, stimulus="new", timeseries=[speed])
        io.write(nwbfile)
    assert verify(example_store) == []
    nwbfile = load(example_store)
    assert (nwbfile.acquisition["speed"].data.chunks, nwbfile.trials["start_time"][4]) == ((7,), 1.5)


@pytest.mark.parametrize("pointer", ["reference", "link"])
def test_no_object_takes_the_place_of_a_target_that_has_moved(tmp_path, pointer):
    nwbfile = nwbfile_with(old := series(timestamps=[0.0, 1.0, 2.0]))
    if pointer == "link":
        nwbfile.add_stimulus(series(timestamps=old))
    else:
        nwbfile.add_epoch(0.0, 1.0, [], [old])
    before = snapshot(store := save(nwbfile, tmp_path / "store"))

    def exchange(nwbfile):
        moved = nwbfile.acquisition.pop("series")
        moved.reset_parent()
        nwbfile.add_analysis(moved)
        nwbfile.add_acquisition(series(data=[7.0], timestamps=[9.0]))

    if pointer == "link":  # the borrower follows its lender
        assert edit(store, exchange).stimulus["series"].timestamps[:].tolist() == [0, 1, 2]
        return
    with pytest.raises(DestinationError, match="another object at /acquisition/series"):
        edit(store, exchange)
    assert snapshot(store) == before


@pytest.mark.parametrize("is_assigned", [False, True])
def test_data_that_is_computed_from_the_array_that_it_replaces_is_never_stale(tmp_path, is_assigned):
    def replace(nwbfile):
        old = nwbfile.acquisition.pop("series")
        if is_assigned:
            old.data[0] = 7
        nwbfile.add_acquisition(series(data=ZarrDataIO(Doubled(old.data, pool))))

    store = save(nwbfile_with(series()), tmp_path / "store")
    refusal = pytest.raises(ValueError, match="never saved") if is_assigned else nullcontext()
    with ThreadPoolExecutor(1) as pool, refusal:
        edit(store, replace)
    assert load(store).acquisition["series"].data[:].tolist() == ([1, 2, 3] if is_assigned else [2, 4, 6])


@pytest.mark.parametrize("is_saved", [False, True])
def test_an_array_with_zarrs_own_keys_makes_way_for_one_of_fewer_axes(tmp_path, is_saved):
    with NWBZarrIO(path := save(blank_nwbfile(), tmp_path / "a.zarr"), "r+") as io:
        group = io._file["analysis"]
        group.create_array("x", data=np.ones((4, 4)), chunks=(2, 2))
        if is_saved:
            io.flush()
        del group["x"]
        group.create_array("x", data=np.arange(1, 3), chunks=(2,))
    assert sorted(snapshot(path / "analysis" / "x")) == ["c/0", "zarr.json"]
