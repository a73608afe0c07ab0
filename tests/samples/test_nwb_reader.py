import gc
import os
import pickle
import shutil

import h5py
import numpy as np
import pytest
from hdmf.backends.hdf5 import H5DataIO
from numpy.testing import assert_allclose, assert_array_equal
from pynwb import TimeSeries

import hdmf_zarr
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrWarning, StoreChangedError
from hdmf_zarr.samples import NWBWindowReader, pad_collate
from tests.samples.recordings import ORIGIN, SERIES, assert_like_pynwb, new_file, save, truth_of, windows, write_stores


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    return write_stores(tmp_path_factory.mktemp("recordings").resolve())


@pytest.fixture(scope="module")
def truth(stores):
    return truth_of(stores)


@pytest.mark.parametrize("apply_conversion", [False, True])
def test_windows_of_fixed_length(stores, truth, apply_conversion):
    reader = windows(stores, SERIES, duration=0.5, dtype=None, apply_conversion=apply_conversion)
    samples = list(reader)
    assert [metadata["start_time"] - ORIGIN for _, metadata in samples] == [
        0.25 + number / 2 for count in (11, 15) for number in range(count)
    ]
    for sample in samples:
        assert_like_pynwb(sample, truth, counts={"raw": 500, "speed": 14}, in_units=apply_conversion)
    assert list(samples[0][0]) == reader.fields
    assert reader[-1][1] == {
        "source_file": str(stores[1]),
        "source_filename": "1.zarr",
        "start_time": ORIGIN + 7.25,
        "stop_time": ORIGIN + 7.75,
        "index": 25,
    }


@pytest.mark.parametrize("name", ["0.index", "0.lindi.json"])
def test_windows_through_a_chunk_index(stores, truth, tmp_path, name):
    hdmf_zarr.index_hdf5(stores[0].with_suffix(".nwb"), tmp_path / name)
    reader = windows(tmp_path / name, SERIES, duration=0.5, dtype=None, apply_conversion=True)
    assert len(reader) == 11
    for sample in pickle.loads(pickle.dumps(reader)):
        assert_like_pynwb(sample, truth, counts={"raw": 500, "speed": 14}, in_units=True)
    trials = windows([tmp_path / name, stores[1]], SERIES, trials="trials", columns=["image"], dtype=None)
    assert [metadata["image"] for _, metadata in trials] == [f"image {row}" for row in (*range(4), *range(6))]
    for sample in trials:
        assert_like_pynwb(sample, truth)


@pytest.mark.parametrize("is_remote", [False, True])
def test_windows_straight_from_hdf5(stores, truth, web, is_remote):
    web.root = stores[0].parent
    reader = windows(f"{web.url if is_remote else web.root}/0.nwb", SERIES, duration=0.5, dtype=None)
    assert len(reader) == 11
    for sample in pickle.loads(pickle.dumps(reader)):
        assert_like_pynwb(sample, truth, counts={"raw": 500, "speed": 14})


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="open files are counted in /proc")
def test_indexes_that_are_not_open_hold_no_files(stores, tmp_path):
    def open_files():
        """Not the sockets of earlier tests, which close when they will."""
        targets = (os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd"))
        return sum(target.endswith((".index", ".nwb")) for target in targets)

    hdmf_zarr.index_hdf5(stores[0].with_suffix(".nwb"), tmp_path / "0.index")
    gc.collect()
    gc.disable()
    try:
        before = open_files()
        reader = windows([tmp_path / "0.index"] * 10, "raw", duration=6, max_open_stores=1)
        assert open_files() == before
        assert len(list(reader)) == 10
        assert open_files() <= before + 4
    finally:
        gc.enable()


def test_batches_pickling_and_few_open_stores(stores, truth):
    reader = windows(stores, SERIES, trials="trials", dtype=None, max_open_stores=1)
    reader[0]
    with pickle.loads(pickle.dumps(reader)) as copy:
        batch = copy.__getitems__([9, 0, 5, 1])
    for sample in batch:
        assert_like_pynwb(sample, truth)
    times = pad_collate(batch)[0]["raw/times"]
    assert (~np.isnan(times)).sum(axis=1).tolist() == [800, 300, 400, 400]


def test_a_window_reads_only_its_own_chunks(tmp_path, keys_read):
    nwb, rows = new_file(), np.arange(50_000.0)
    data, stamps = (H5DataIO(rows, chunks=(5000,)) for _ in range(2))
    nwb.add_acquisition(TimeSeries(name="x", data=data, unit="V", timestamps=stamps))
    reader = windows(save(nwb, tmp_path / "a.nwb"), ["x"], duration=100)
    keys_read.clear()
    assert reader[222][0]["x"].tolist() == rows[22_200:22_300].tolist()
    chunks = [key.partition("/x/")[2] for key in keys_read if "/c." in key]
    assert sorted(chunks) == ["data/c.4", "timestamps/c.4"]


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_in_a_data_loader(torch, stores, truth):
    reader = NWBWindowReader(stores[0], ["raw", "speed"], duration=1.0, apply_conversion=True)
    reader[0]
    batch, metadata = next(iter(torch.utils.data.DataLoader(reader, batch_size=5, num_workers=1)))
    assert (batch["raw"].dtype, batch["raw/times"].dtype) == (torch.float32, torch.float64)
    assert (batch["speed"].shape, metadata["start_time"].dtype) == ((5, 29), torch.float64)
    assert_allclose(batch["raw"].reshape(-1, 3), truth["0", "raw"][2][110:5110], rtol=1e-6)


@pytest.mark.parametrize(
    ("series", "arguments", "error", "message"),
    [
        ("lfp", {"duration": 1}, KeyError, r"0.zarr has no TimeSeries 'lfp'.*/acquisition/raw.*behavior/speed"),
        ("/intervals/trials", {"duration": 1}, KeyError, "has no TimeSeries"),
        ("raw", {"trials": "epochs"}, KeyError, r"has no table 'epochs'.*trials"),
        ("raw", {"trials": "trials", "align_to": "go"}, KeyError, r"has no column 'go'.*cue"),
        ("raw", {"trials": "trials", "align_to": "image"}, ValueError, "does not hold times"),
        ("raw", {"trials": "trials", "columns": ["tags"]}, ValueError, "ragged"),
        ("raw", {"trials": "trials", "window": (1, 0)}, ValueError, "a later stop"),
        ("raw", {"trials": "trials", "duration": 1}, ValueError, "either"),
        ("raw", {"duration": 1, "columns": ["cue"]}, ValueError, "either"),
        ("raw", {}, ValueError, "either"),
        ("raw", {"duration": 0}, ValueError, "duration must be a positive"),
        ("raw", {"duration": 60}, ValueError, r"no window fits.*0.zarr"),
        ("raw", {"duration": 1, "apply_conversion": True, "dtype": "i2"}, ValueError, "floating-point"),
        ("speed", {"duration": 0.01}, ValueError, "shorter than a row"),
        ([], {"duration": 1}, ValueError, "at least one series"),
        ({"cue": "raw"}, {"trials": "trials", "columns": ["cue"]}, ValueError, "a name of its own"),
    ],
)
def test_bad_requests(stores, series, arguments, error, message):
    with pytest.raises(error, match=message):
        windows(stores[0], series, **arguments)


def test_stores_that_are_absent_or_too_short(stores, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        windows([stores[0], tmp_path / "absent"], "raw", duration=1)
    with pytest.raises(ValueError, match="sources is empty"):
        windows(tmp_path.glob("*.zarr"), "raw", duration=1)
    with pytest.warns(HdmfZarrWarning, match=r"give no window, the first being .*0.zarr"):
        reader = windows(stores, "raw", duration=7)
    assert [metadata["source_filename"] for _, metadata in reader] == ["1.zarr"]


def test_a_series_linked_from_another_store(stores, truth, tmp_path):
    with hdmf_zarr.NWBZarrIO(stores[0], "r") as source:
        nwb = new_file()
        nwb.add_acquisition(source.read().acquisition["force"])
        with hdmf_zarr.NWBZarrIO(tmp_path / "b.zarr", "w", manager=source.manager) as io:
            io.write(nwb)
    assert not (tmp_path / "b.zarr/acquisition/force").exists()
    times, data, _ = truth["0", "force"]
    fields = windows(tmp_path / "b.zarr", "force", duration=1, dtype=None)[0][0]
    assert_array_equal(fields["force"], data[times < times[0] + 1], strict=True)


def test_a_store_that_is_damaged_or_replaced(stores, tmp_path):
    copy = shutil.copytree(stores[0], tmp_path / "copy.zarr")
    reader = windows(copy, "raw", duration=1)
    for chunk in (copy / "acquisition/raw/data").glob("c*"):
        chunk.unlink()
    with pytest.raises(DamagedChunkError, match=r"copy\.zarr"):
        reader[0]
    reader.close()
    shutil.rmtree(copy)
    shutil.copytree(stores[1], copy)
    with pytest.raises(StoreChangedError, match=r"copy\.zarr"):
        reader[0]


@pytest.mark.parametrize(
    ("path", "attribute"),
    [
        ("licks/timestamps", None),
        ("raw/starting_time", None),
        ("raw/starting_time", "rate"),
        ("raw/channel_conversion", None),
        ("raw/data", "offset"),
    ],
)
def test_times_or_units_that_are_corrected_in_place(stores, tmp_path, path, attribute):
    copy, name = shutil.copy(stores[0].with_suffix(".nwb"), tmp_path), path.split("/")[0]
    reader = windows(copy, name, duration=1, apply_conversion=True)
    gc.collect()
    with h5py.File(copy, "r+") as file:
        array = file["acquisition"][path]
        if attribute:
            array.attrs[attribute] += 2
        else:
            array[()] += 2
    with pytest.raises(StoreChangedError, match=rf"{name} in .*0\.nwb was changed"):
        reader[2]


def test_an_integer_type_never_wraps(stores):
    assert_array_equal(*(windows(stores[0], "raw", duration=1, dtype=dtype)[0][0]["raw"] for dtype in ("i4", None)))
    with pytest.raises(ValueError, match=r"uint16 cannot hold the value -\d+ of /acquisition/raw"):
        windows(stores[0], "raw", duration=1, dtype="u2")[0]
