from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from pynwb.epoch import TimeIntervals

from hdmf_zarr import NWBZarrIO, ZarrIO, convert, verify
from hdmf_zarr.errors import UnsupportedDataError
from tests.edit.editing import Doubled, edit, plain_zarr
from tests.support.arrays import write_arrays
from tests.support.files import blank_nwbfile, load, nwbfile_with, save, series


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


def test_the_guessed_type_of_an_empty_column_rounds_nothing(tmp_path):
    table = TimeIntervals(name="trials", description="empty at first")
    table.add_column("count", "large", data=np.zeros(0))
    store = save(blank_nwbfile(trials=table), tmp_path / "later.zarr")
    edit(store, lambda nwb: nwb.add_trial(1.0, 2.0, count=2**60 + 1))
    trials = edit(store, lambda nwb: nwb.add_trial(7200.0001, 7200.0002, count=1)).trials
    assert (trials.start_time[:].tolist(), trials["count"][:].tolist()) == ([1.0, 7200.0001], [2**60 + 1, 1])


def test_assigning_and_appending_data_whose_threads_read_the_same_store(example_store):
    before = load(example_store).acquisition["lfp"].data[:]
    with ThreadPoolExecutor(1) as pool, NWBZarrIO(example_store, "r+") as io:
        data = io.read().acquisition["lfp"].data
        data[:] = Doubled(data, pool)
        data.append(Doubled(data, pool))
    np.testing.assert_array_equal(load(example_store).acquisition["lfp"].data[:], np.r_[2 * before, 4 * before])


def test_a_value_that_would_be_altered_is_refused(tmp_path):
    write_arrays(tmp_path / "store", data=np.zeros((2, 2), "u1"))
    with ZarrIO(tmp_path / "store", "r+") as io:
        array = io.read_builder()["data"].data
        for value in 256, -1, 0.5, "a":
            with pytest.raises(UnsupportedDataError, match="/data"):
                array[0, 0] = value
        assert not array[...].any()


def test_values_are_broadcast_but_must_fit_the_shape(tmp_path):
    with ZarrIO(write_arrays(tmp_path / "store", data=np.zeros((2, 3), "i4")), "r+") as io:
        array = io._file["data"]
        array[:] = [1, 2, 3]
        array.append([[4], [5]], axis=-1)
        with pytest.raises(UnsupportedDataError, match=r"cannot assign shape \(2,\) to shape \(4,\)"):
            array[0] = [1, 2]
        with pytest.raises(UnsupportedDataError, match=r"cannot append shape \(1, 2\)"):
            array.append([[1, 2]])
    assert plain_zarr(tmp_path / "store", "data").tolist() == [[1, 2, 3, 4], [1, 2, 3, 5]]


@pytest.fixture
def ragged(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        rows = file.create_dataset("rows", (3,), h5py.vlen_dtype("i4"))
        pairs = file.create_dataset("pairs", (3,), [("id", "i4"), ("row", rows.dtype)])
        for number in range(3):
            rows[number], pairs[number] = [1, 2], (number, np.array([1, 2], "i4"))
        file.create_dataset("empty", (0,), rows.dtype)
    convert(tmp_path / "a.h5", tmp_path / "a.zarr")
    return tmp_path / "a.zarr"


def rows_in(store, name="rows"):
    assert verify(store) == []
    with ZarrIO(store, "r") as io:
        values = io._file[name][:]
    return [row.tolist() for row in (values["row"] if values.dtype.names else values)]


@pytest.mark.parametrize(
    ("key", "value", "rows"),
    [
        (1, [9], [[1, 2], [9], [1, 2]]),
        (1, [], [[1, 2], [], [1, 2]]),
        (-1, np.array([7, 8, 9]), [[1, 2], [1, 2], [7, 8, 9]]),
        (slice(2), np.array([7, 8]), [[7, 8], [7, 8], [1, 2]]),
        (slice(2), np.array([[7], [8]]), [[7], [8], [1, 2]]),
        ([0, 2], [[], [8, 9]], [[], [1, 2], [8, 9]]),
    ],
)
def test_ragged_rows_are_assigned(ragged, key, value, rows):
    with ZarrIO(ragged, "r+") as io:
        io._file["rows"][key] = value
    assert rows_in(ragged) == rows


@pytest.mark.parametrize("value", [9, "x", [1.5], [2**40], [[1], 2], [[[1], [2]]]])
def test_what_is_no_ragged_row_is_refused(ragged, value):
    with ZarrIO(ragged, "r+") as io:
        with pytest.raises(UnsupportedDataError, match="/rows"):
            io._file["rows"][1] = value
        with pytest.raises(UnsupportedDataError, match="/rows"):
            io._file["rows"].append([value])
    assert rows_in(ragged) == [[1, 2]] * 3


def test_ragged_rows_of_one_length_leave_an_empty_array_ragged(ragged):
    with ZarrIO(ragged, "r+") as io:
        io._file["empty"].append([[1, 2], [3, 4]])
        io._file["empty"].append([[5]])
    assert rows_in(ragged, "empty") == [[1, 2], [3, 4], [5]]


def test_ragged_rows_are_never_shared_with_the_caller(ragged):
    with ZarrIO(ragged, "r+") as io:
        rows, pairs, given = io._file["rows"], io._file["pairs"], np.array([5, 5], "i4")
        for row in rows[0], rows[:1][0], rows[[1, 0]][1], next(iter(rows)), pairs[0]["row"], pairs[:]["row"][0]:
            row[:] = -1
        rows[2], pairs[2] = given, (2, given)
        given[:] = -1
    assert rows_in(ragged) == rows_in(ragged, "pairs") == [[1, 2], [1, 2], [5, 5]]
