"""Recording with ``flush``, and following with ``refresh``."""

import collections
import signal
import subprocess
import sys

import numpy as np
import pytest
import zarr
from hdmf.backends.errors import UnsupportedOperation
from hdmf.data_utils import DataChunkIterator, GenericDataChunkIterator

from hdmf_zarr import NWBZarrIO, ZarrDataIO, verify
from hdmf_zarr.places.folder import Folder
from tests.edit.editing import edit
from tests.support.files import load, nwbfile_with, save, series


def block(number, rows, channels=8):
    return (np.arange(rows * channels).reshape(rows, channels) + number).astype("i2")


@pytest.fixture
def store(tmp_path):
    return save(nwbfile_with(series("raw", ZarrDataIO(shape=(0, 8), dtype="i2"))), tmp_path / "live.nwb.zarr")


@pytest.mark.parametrize("steps", [[300] * 12, [100] * 12, [70_001] * 5, [1, 100_000, 100_000, 100_000, 100_000]])
def test_a_reader_follows_and_no_object_is_written_often(store, steps, monkeypatch):
    writes, promote = collections.Counter(), Folder.promote
    monkeypatch.setattr(Folder, "promote", lambda *arguments: (writes.update(arguments[2:]), promote(*arguments)))
    expected = np.concatenate([block(*each) for each in enumerate(steps)])
    with NWBZarrIO(store, "r+") as writer, NWBZarrIO(store, "r") as reader:
        data, nwbfile = writer.read().acquisition["raw"].data, reader.read()
        for number, rows in enumerate(steps):
            data.append(block(number, rows))
            assert not reader.refresh()
            writer.flush()
            np.testing.assert_array_equal(nwbfile.acquisition["raw"].data, expected[: sum(steps[:number])])
            assert reader.refresh()
            np.testing.assert_array_equal(nwbfile.acquisition["raw"].data, expected[: sum(steps[: number + 1])])
        assert reader.read() is nwbfile
    objects = [count for key, count in writes.items() if "/c." in key]
    assert max(objects) <= 4 and len(objects) <= len(steps) + 1
    np.testing.assert_array_equal(zarr.open_array(store / "acquisition/raw/data")[:], expected)
    assert verify(store) == []


def test_chunks_that_were_asked_for_stay(tmp_path):
    reserved = ZarrDataIO(shape=(0, 8), dtype="i2", chunks=(5000, 4))
    with NWBZarrIO(tmp_path / "store", "w") as io:
        io.write(nwbfile_with(series("raw", reserved)))
        reserved.dataset.append(block(0, 300))
        io.flush()
        assert load(tmp_path / "store").acquisition["raw"].data.chunks == (5000, 4)


def test_a_refresh_brings_rows_to_old_containers_and_objects_to_new_ones(example_store):
    def add(nwbfile):
        nwbfile.add_acquisition(late := series("late"))
        nwbfile.add_trial(0.1, 0.2, stimulus="new", timeseries=[late])

    with NWBZarrIO(example_store, "r") as reader:
        trials = reader.read().trials
        trials.to_dataframe()
        edit(example_store, add)
        assert (len(trials), reader.refresh(), len(trials)) == (4, True, 5)
        assert (trials["stimulus"][4], trials["timeseries"][4][0].timeseries.name) == ("new", "late")
        assert reader.read().acquisition["late"].data[:].tolist() == [1, 2, 3]


def test_a_flush_writes_what_new_rows_need(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        nwbfile = io.read()
        nwbfile.add_acquisition(late := series("late"))
        nwbfile.add_trial(0.1, 0.2, stimulus="new", timeseries=[late])
        io.flush()
        assert load(example_store).trials["timeseries"][4][0].timeseries.name == "late"
        with pytest.raises(UnsupportedOperation, match="mode 'r'"):
            io.refresh()


def test_a_flush_before_the_first_write_keeps_the_old_store(example_store):
    with NWBZarrIO(example_store, "w") as io:
        io.flush()
    assert len(load(example_store).trials) == 4


def test_an_iterator_commits_as_it_goes_and_a_failure_keeps_that(tmp_path):
    path, seen = tmp_path / "store", []

    def rows():
        for number in range(6):
            if number > 2:
                seen.append(load(path).acquisition["raw"].data[:, 0].tolist())
            yield np.full(8, number + 1)
        raise ConnectionError

    nwbfile = nwbfile_with(series("raw", DataChunkIterator(rows())))
    with pytest.raises(ConnectionError), NWBZarrIO(path, "w") as io:
        io.write(nwbfile, flush_every=0)
    assert all(found == list(range(1, len(found) + 1)) for found in seen) and len(seen[-1]) >= 4
    assert (load(path).acquisition["raw"].data[:, 0].tolist(), verify(path)) == ([1, 2, 3, 4, 5, 6], [])


RECORD = """
import itertools, sys, numpy
from hdmf_zarr import NWBZarrIO

io = NWBZarrIO(sys.argv[1], "r+")
data = io.read().acquisition["raw"].data
for number in itertools.count(1):
    data.append(numpy.full((1000, 8), number, "i2"))
    io.flush()
    print(number, flush=True)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
@pytest.mark.filterwarnings("ignore:a write to")
def test_a_kill_loses_nothing_that_was_flushed(store):
    with subprocess.Popen([sys.executable, "-c", RECORD, store], stdout=subprocess.PIPE) as writer:
        with NWBZarrIO(store, "r") as reader:
            data = reader.read().acquisition["raw"].data
            while len(data) < 20_000 and writer.poll() is None:
                reader.refresh()
                assert data[::500, 0].tolist() == np.repeat(np.arange(1, len(data) // 1000 + 1), 2).tolist()
        writer.kill()
        flushed = int(writer.stdout.read().split()[-1])
    found = load(store).acquisition["raw"].data[::1000, 0].tolist()
    assert found in (list(range(1, flushed + 1)), list(range(1, flushed + 2)))


def test_rows_and_objects_that_were_added_in_memory_are_flushed(tmp_path):
    nwbfile = nwbfile_with(series("raw", reserved := ZarrDataIO(shape=(0, 8), dtype="i2")))
    with NWBZarrIO(store := tmp_path / "store", "w") as io:
        io.write(nwbfile)
        for number in range(3):
            reserved.dataset.append(block(number, 1000))
            nwbfile.add_trial(float(number), number + 0.5, tags=["go"] * (number + 1))
            io.flush()
            saved = load(store)
            assert (len(saved.trials), saved.acquisition["raw"].data.shape) == (number + 1, (1000 * number + 1000, 8))
        assert reserved.dataset.chunks == (1000, 8)
        nwbfile.add_trial(3.0, 3.5, tags=["last"])
    assert [len(tags) for tags in load(store).trials["tags"][:]] == [1, 2, 3, 1]


def test_an_iterator_commits_no_row_of_which_channels_are_still_to_come(tmp_path):
    values, seen = block(1, 30), []

    class Halves(GenericDataChunkIterator):
        def _get_data(self, selection):
            if selection[0].start == 20 and selection[1].start:
                raise OSError("the cable is out")
            seen.append(selection)
            return values[selection]

        def _get_maxshape(self):
            return values.shape

        def _get_dtype(self):
            return values.dtype

    with pytest.raises(OSError, match="cable"), NWBZarrIO(tmp_path / "store", "w") as io:
        io.write(nwbfile_with(series("raw", Halves(buffer_shape=(10, 4), chunk_shape=(10, 4)))), flush_every=0)
    assert len(seen) == 5
    np.testing.assert_array_equal(load(tmp_path / "store").acquisition["raw"].data, values[:20])


def test_an_iterator_may_give_one_channel_at_a_time(tmp_path):
    with NWBZarrIO(tmp_path / "store", "w") as io:
        io.write(nwbfile_with(series("raw", DataChunkIterator(block(1, 30), iter_axis=1))), flush_every=0)
    np.testing.assert_array_equal(load(tmp_path / "store").acquisition["raw"].data, block(1, 30))


def test_the_first_flush_puts_the_first_write_on_the_disk(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(Folder, "make_durable", lambda place, keys: synced.extend(keys))
    with NWBZarrIO(tmp_path / "store", "w") as io:
        io.write(nwbfile_with(series("raw", reserved := ZarrDataIO(shape=(0, 8), dtype="i2"))))
        for number in range(2):
            reserved.dataset.append(block(number, 10))
            io.flush()
    assert synced.count("identifier/zarr.json") == 1
