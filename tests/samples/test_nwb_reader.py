import gc
import os
import pickle
import shutil
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pytest
from hdmf.backends.hdf5 import H5DataIO
from numpy.testing import assert_allclose, assert_array_equal
from pynwb import NWBHDF5IO, NWBFile, TimeSeries
from pynwb.ecephys import ElectricalSeries

import hdmf_zarr
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrWarning, StoreChangedError
from hdmf_zarr.samples import NWBWindowReader, pad_collate

SERIES = {"raw": "raw", "speed": "processing/behavior/speed", "licks": "licks", "force": "/acquisition/force"}
# So late that float32 would no longer tell one row's time from the next.
ORIGIN = 100_000.0

windows = partial(NWBWindowReader, output="numpy")


def new_file():
    return NWBFile("windows", "windows", datetime(2024, 1, 1, tzinfo=UTC))


def save(nwb, path):
    with NWBHDF5IO(path, "w") as io:
        io.write(nwb)
    hdmf_zarr.convert(path, path.with_suffix(".zarr"), overwrite=True)
    return path.with_suffix(".zarr")


def session(seed, seconds):
    nwb, rng = new_file(), np.random.default_rng(seed)
    group = nwb.create_electrode_group("shank", "a shank", "VISp", nwb.create_device("probe"))
    for _ in range(3):
        nwb.add_electrode(group=group, location="VISp")
    raw = H5DataIO(rng.integers(-999, 999, (1000 * seconds, 3), "i2"), chunks=(300, 2), compression="gzip")
    calibration = {"conversion": 2.5e-6, "offset": -1e-3, "channel_conversion": [1.0, 2.0, 0.5]}
    electrodes = nwb.create_electrode_table_region([0, 1, 2], "all")
    nwb.add_acquisition(
        ElectricalSeries(name="raw", data=raw, electrodes=electrodes, rate=1000.0, starting_time=ORIGIN, **calibration)
    )
    stamps = ORIGIN + np.sort(np.r_[0.25, rng.uniform(0.25, seconds + 1, 2500)])
    licks = TimeSeries(name="licks", data=rng.random(len(stamps)), unit="1", timestamps=stamps, conversion=3.0)
    nwb.add_acquisition(licks)
    nwb.add_acquisition(TimeSeries(name="force", data=rng.random((len(stamps), 2, 2)), unit="N", timestamps=licks))
    speed = TimeSeries(name="speed", data=rng.random(40 * seconds), unit="m/s", rate=29.97, starting_time=ORIGIN + 0.11)
    nwb.create_processing_module("behavior", "behaviour").add(speed)
    for name in "cue", "choice", "image":
        nwb.add_trial_column(name, name)
    for row, start in enumerate(ORIGIN + np.arange(1, seconds - 1) + 0.0004):
        cue = np.nan if row == 1 else start + 0.2
        nwb.add_trial(start, start + 0.3 + row / 10, tags=["a"], cue=cue, choice=row % 2, image=f"image {row}")
    return nwb


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sessions").resolve()
    return [save(session(seed, seconds), folder / f"{seed}.nwb") for seed, seconds in enumerate([6, 8])]


@pytest.fixture(scope="module")
def truth(stores):
    """By the file's stem and the key: times, data and data in units, all as pynwb gives them from HDF5."""
    found = {}
    for store in stores:
        with NWBHDF5IO(store.with_suffix(".nwb"), "r") as io:
            nwb = io.read()
            for key, series in {**nwb.acquisition, "speed": nwb.processing["behavior"]["speed"]}.items():
                found[store.stem, key] = series.get_timestamps()[:], series.data[:], series.get_data_in_units()
    return found


def assert_like_pynwb(sample, truth, *, counts=None, in_units=False):
    fields, metadata = sample
    for key in SERIES:
        times, data, converted = truth[metadata["source_filename"][0], key]
        rows = np.flatnonzero((times >= metadata["start_time"] - 1e-9) & (times < metadata["stop_time"] - 1e-9))
        if key in (counts or {}):
            assert len(rows) - counts[key] in (0, 1)
            rows = rows[: counts[key]]
        assert_array_equal(fields[f"{key}/times"], times[rows], strict=True)
        if in_units:
            assert_allclose(fields[key], converted[rows], rtol=1e-12, atol=1e-18, strict=True)
        else:
            assert_array_equal(fields[key], data[rows], strict=True)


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


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="open files are counted in /proc")
def test_indexes_that_are_not_open_hold_no_files(stores, tmp_path):
    def open_files():
        return len(os.listdir("/proc/self/fd"))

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


def test_overlapping_windows_reach_the_last_row(stores, truth):
    reader = windows(stores[0], "raw", duration=0.3, stride=0.1)
    assert repr(reader) == "NWBWindowReader(stores=1, len=58, fields=['raw', 'raw/times'], duration=0.3, stride=0.1)"
    for number, (fields, _) in enumerate(reader):
        assert_array_equal(fields["raw"], truth["0", "raw"][1][100 * number :][:300].astype("f4"), strict=True)
        assert fields["raw/times"].dtype == np.float64


def test_whole_trials_with_their_columns(stores, truth):
    reader = windows(iter(stores), SERIES, trials="trials", columns=["choice", "image", "start_time"], dtype=None)
    assert [metadata["trial"] for _, metadata in reader] == [*range(4), *range(6)]
    for fields, metadata in reader:
        row = metadata["trial"]
        assert metadata["stop_time"] - metadata["start_time"] == pytest.approx(0.3 + row / 10)
        assert (fields["choice"], metadata["image"]) == (row % 2, f"image {row}")
        assert fields["start_time"] == metadata["start_time"] == ORIGIN + (row + 1) + 0.0004
        assert_like_pynwb((fields, metadata), truth)
    assert reader.fields[-2:] == ["choice", "start_time"] and reader.skipped_trials == {}


def test_windows_around_an_event_skip_trials_that_lack_it_or_the_data(stores, truth):
    with pytest.warns(HdmfZarrWarning, match="4 trials have no window"):
        reader = windows(stores, SERIES, trials="/intervals/trials", align_to="cue", window=(-1, 0.5), dtype=None)
    assert reader.skipped_trials == {str(store): [0, 1] for store in stores}
    assert len(reader) == 6
    for sample in reader:
        assert sample[1]["start_time"] == pytest.approx(ORIGIN + sample[1]["trial"] + 0.2004, abs=1e-9)
        assert_like_pynwb(sample, truth, counts={"raw": 1500, "speed": 44})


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


def test_series_that_cannot_be_cut(tmp_path):
    nwb = new_file()
    nwb.add_acquisition(TimeSeries(name="unsorted", data=[1, 2, 3], unit="V", timestamps=[0.0, 2.0, 1.0]))
    nwb.add_acquisition(TimeSeries(name="words", data=["a", "b"], unit="n/a", rate=1.0))
    for add in nwb.add_acquisition, nwb.add_stimulus:
        add(TimeSeries(name="twice", data=[1, 2], unit="V", rate=1.0))
    store = save(nwb, tmp_path / "a.nwb")
    for name, message in {
        "unsorted": r"/acquisition/unsorted in .*a.zarr: its timestamps go backwards at row 2",
        "words": "not an array of numbers",
        "twice": r"several series.*/acquisition/twice.*/stimulus/presentation/twice",
    }.items():
        with pytest.raises(ValueError, match=message):
            windows(store, name, duration=1)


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
