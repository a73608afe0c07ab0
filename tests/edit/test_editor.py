"""Changes in modes ``r+`` and ``a`` are there on reopening, for us and for plain zarr."""

import operator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
import zarr
from hdmf.backends.hdf5 import H5DataIO
from hdmf.common import AlignedDynamicTable, DynamicTable, ElementIdentifiers, VectorData
from pynwb.epoch import TimeIntervals
from pynwb.file import Subject

from hdmf_zarr import NWBZarrIO, ZarrDataIO, verify
from hdmf_zarr.errors import DestinationError, HdmfZarrWarning, StoreChangedError, UnsupportedDataError
from hdmf_zarr.places.folder import Folder
from tests.support.files import blank_nwbfile, load, nwbfile_with, save, series, snapshot


def edit(store, change, mode="r+"):
    with NWBZarrIO(store, mode) as io:
        nwbfile = io.read()
        change(nwbfile)
        io.write(nwbfile)
    assert verify(store) == []
    return load(store)


def plain_zarr(store, path):
    """What zarr-python reads with and without the consolidated metadata, which must agree."""
    first, second = (zarr.open_group(store, mode="r", use_consolidated=flag)[path][...] for flag in (True, False))
    np.testing.assert_array_equal(first, second)
    return first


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


def test_an_empty_table_is_filled_later(tmp_path):
    nwbfile = nwbfile_with(series())
    table = TimeIntervals(name="later", description="empty at first")
    table.add_column("label", "text", data=np.array([], "U1"))
    nwbfile.add_time_intervals(table)
    store = save(nwbfile, tmp_path / "later.zarr")

    def fill(nwb):
        nwb.intervals["later"].add_interval(
            0.5, 1.5, label="one", tags=["x", "y"], timeseries=[nwb.acquisition["series"]]
        )

    table = edit(store, fill).intervals["later"]
    assert (table.start_time[:].tolist(), table.label[:].tolist(), list(table["tags"][0])) == (
        [0.5],
        ["one"],
        ["x", "y"],
    )
    assert table["timeseries"][0][0].timeseries.name == "series"


def test_a_new_column(example_store):
    nwbfile = edit(
        example_store, lambda nwb: nwb.add_trial_column("hits", "ragged", data=[[1], [], [2, 3], []], index=True)
    )
    assert [list(row) for row in nwbfile.trials["hits"][:]] == [[1], [], [2, 3], []]
    assert nwbfile.trials.colnames[-1] == "hits"


def test_fields_change_without_being_marked_as_modified(example_store):
    def change(nwb):
        nwb.acquisition["speed"].fields["description"] = "changed"
        nwb.acquisition["speed"].fields["conversion"] = 0.5
        nwb.acquisition["lfp"].fields["rate"] = 10.0
        nwb.subject.fields["age"] = "P100D"
        nwb.fields["session_description"] = "also changed"

    nwbfile = edit(example_store, change)
    speed = nwbfile.acquisition["speed"]
    assert (speed.description, speed.conversion, nwbfile.acquisition["lfp"].rate) == ("changed", 0.5, 10.0)
    assert (nwbfile.subject.age, nwbfile.session_description) == ("P100D", "also changed")
    assert len(speed.data) == 200


def test_a_field_that_had_no_value(tmp_path):
    store = save(blank_nwbfile(), tmp_path / "blank.zarr")

    def change(nwb):
        nwb.subject, nwb.lab = Subject(subject_id="one"), "a lab"

    nwbfile = edit(store, change)
    assert (nwbfile.subject.subject_id, nwbfile.lab) == ("one", "a lab")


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


def test_a_container_takes_the_place_of_another(example_store):
    def change(nwb):
        nwb.acquisition.pop("speed")
        nwb.add_acquisition(series("speed"))

    speed = edit(example_store, change).acquisition["speed"]
    assert (speed.data[:].tolist(), speed.timestamps) == ([1, 2, 3], None)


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


def test_another_file_is_not_mixed_in(example_store):
    before = snapshot(example_store)
    with pytest.raises(DestinationError, match="already has other content"), NWBZarrIO(example_store, "a") as io:
        io.write(blank_nwbfile())
    assert snapshot(example_store) == before


def test_half_a_row_is_never_saved(example_store):
    before = snapshot(example_store)
    with pytest.raises(UnsupportedDataError, match="4 ids"), NWBZarrIO(example_store, "r+") as io:
        io.read().trials.start_time.append(9.0)
    assert snapshot(example_store) == before


def test_an_exception_drops_what_is_unsaved(example_store):
    with pytest.raises(KeyError), NWBZarrIO(example_store, "r+") as io:
        io.read().acquisition["speed"].data[0] = -1
        raise KeyError
    assert load(example_store).acquisition["speed"].data[0] == 0.2


@pytest.mark.parametrize("wrapper", [ZarrDataIO, H5DataIO])
def test_a_reserved_array_is_filled_later(tmp_path, wrapper):
    reserved = wrapper(shape=(6, 2), dtype=np.dtype("i2"), chunks=(2, 2), fillvalue=-1)
    with NWBZarrIO(tmp_path / "reserved.zarr", "w") as io:
        io.write(nwbfile_with(series(data=reserved)))
        reserved.dataset[:2] = 5
    nwbfile = edit(tmp_path / "reserved.zarr", lambda nwb: nwb.acquisition["series"].data.__setitem__(5, 7))
    assert nwbfile.acquisition["series"].data[:, 0].tolist() == [5, 5, -1, -1, -1, 7]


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


def test_a_text_column_changes_between_two_writes(tmp_path):
    nwbfile = blank_nwbfile()
    nwbfile.add_trial_column("label", "text")
    nwbfile.add_trial(0.0, 1.0, label="a")
    with NWBZarrIO(tmp_path / "twice.zarr", "w") as io:
        io.write(nwbfile)
        nwbfile.add_trial(1.0, 2.0, label="b")
        io.write(nwbfile)
        nwbfile.trials["label"].data[0] = "c"
        io.write(nwbfile)
    assert load(tmp_path / "twice.zarr").trials["label"][:].tolist() == ["c", "b"]


def test_the_guessed_type_of_an_empty_column_rounds_nothing(tmp_path):
    table = TimeIntervals(name="trials", description="empty at first")
    table.add_column("count", "large", data=np.zeros(0))
    store = save(blank_nwbfile(trials=table), tmp_path / "later.zarr")
    edit(store, lambda nwb: nwb.add_trial(1.0, 2.0, count=2**60 + 1))
    trials = edit(store, lambda nwb: nwb.add_trial(7200.0001, 7200.0002, count=1)).trials
    assert (trials.start_time[:].tolist(), trials["count"][:].tolist()) == ([1.0, 7200.0001], [2**60 + 1, 1])


def test_half_a_row_of_an_aligned_table_is_never_saved(tmp_path):
    parts = [
        DynamicTable(name=name, description=name, columns=[VectorData(name="x", description="numbers", data=[1])])
        for name in "ab"
    ]
    table = AlignedDynamicTable(name="aligned", description="two parts", category_tables=parts)
    store = save(nwbfile_with(table), tmp_path / "aligned.zarr")
    with pytest.raises(UnsupportedDataError, match="'a/id' has 2 rows"), NWBZarrIO(store, "r+") as io:
        io.read().acquisition["aligned"].category_tables["a"].add_row(x=2)
    assert len(load(store).acquisition["aligned"]) == 1


def test_values_past_the_end_of_an_index_are_never_saved(example_store):
    with (
        pytest.raises(UnsupportedDataError, match="81 values, but its index ends at 80"),
        NWBZarrIO(example_store, "r+") as io,
    ):
        io.read().units.spike_times.extend([9.0])


def test_a_refused_write_can_be_mended(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        nwbfile = io.read()
        nwbfile.add_acquisition(series())
        nwbfile.add_acquisition(series("zarr.json"))
        with pytest.raises(UnsupportedDataError):
            io.write(nwbfile)
        nwbfile.acquisition.pop("zarr.json")
        io.write(nwbfile)
    assert set(load(example_store).acquisition) == {"lfp", "speed", "series"}


def test_removing_a_dataset_warns_that_it_takes_an_export(example_store):
    with pytest.warns(HdmfZarrWarning, match="'age' of 'subject' stays"):
        edit(example_store, lambda nwb: nwb.subject.fields.pop("age"))


def test_a_reader_gets_no_fill_values_for_rows_that_were_cut_off(example_store):
    old = load(example_store).acquisition["lfp"].data
    edit(example_store, lambda nwb: nwb.acquisition["lfp"].data.resize((3, 16)))
    with pytest.raises(StoreChangedError):
        old[:10]


@pytest.mark.parametrize("wrap", [ZarrDataIO, H5DataIO, lambda rows: ZarrDataIO(np.array(rows))])
def test_rows_added_to_wrapped_data_between_two_writes(tmp_path, wrap):
    ids, column = ElementIdentifiers("id", wrap([0])), VectorData("x", "a column", wrap([1.0]))
    table, trace = DynamicTable(name="table", description="a table", id=ids, columns=[column]), series(data=wrap([1.0]))
    nwbfile = nwbfile_with(table, trace)
    with NWBZarrIO(tmp_path / "store", "w") as io:
        io.write(nwbfile)
        table.add_row(x=2.0)
        trace.data.append(3.0)
        io.write(nwbfile)
    found = load(tmp_path / "store").acquisition
    assert (found["table"]["x"][:].tolist(), found["series"].data[:].tolist()) == ([1, 2], [1, 3])


def test_an_assignment_into_a_nested_list_between_two_writes(tmp_path):
    nwbfile = nwbfile_with(series(data=(rows := [[1, 2], [3, 4]])))
    with NWBZarrIO(tmp_path / "store", "w") as io:
        io.write(nwbfile)
        rows[1][0] = 7
        io.write(nwbfile)
    assert load(tmp_path / "store").acquisition["series"].data[:].tolist() == [[1, 2], [7, 4]]


class Doubled:
    """Computed on another thread, as a Dask array is."""

    def __init__(self, array, pool, read=operator.getitem):
        self.array, self.shape, self.dtype, self.chunks = array, array.shape, array.dtype, array.chunks
        self.pool, self.read = pool, read

    def __len__(self):
        return len(self.array)

    def __iter__(self):
        return iter(self.array)

    def __getitem__(self, key):
        return 2 * self.pool.submit(self.read, self.array, key).result(timeout=10)

    def __array__(self, dtype=None, copy=None):
        return self[...]


@pytest.mark.parametrize("name", ["speed", "lfp"], ids=["small", "large enough to be sampled"])
@pytest.mark.parametrize("read", [operator.getitem, lambda array, key: array.oindex[key]])
def test_data_whose_threads_read_the_same_store(example_store, read, name):
    def add(nwbfile):
        nwbfile.add_acquisition(series(data=ZarrDataIO(Doubled(nwbfile.acquisition[name].data, pool, read))))

    with ThreadPoolExecutor(1) as pool:
        found = edit(example_store, add).acquisition
    np.testing.assert_array_equal(found["series"].data[:], 2 * found[name].data[:])


def test_assigning_and_appending_such_data(example_store):
    before = load(example_store).acquisition["lfp"].data[:]
    with ThreadPoolExecutor(1) as pool, NWBZarrIO(example_store, "r+") as io:
        data = io.read().acquisition["lfp"].data
        data[:] = Doubled(data, pool)
        data.append(Doubled(data, pool))
    np.testing.assert_array_equal(load(example_store).acquisition["lfp"].data[:], np.r_[2 * before, 4 * before])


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
