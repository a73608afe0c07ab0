import gc
import os
import pickle
import shutil

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hdmf_zarr
from hdmf_zarr.chunks.cache import CACHE
from hdmf_zarr.errors import HdmfZarrWarning, InvalidStoreError, StoreChangedError
from hdmf_zarr.query import spikes
from hdmf_zarr.samples import NWBWindowReader, SessionBatchSampler, list_contents, pad_collate
from tests.samples.recordings import new_file, save, windows
from tests.samples.spiking import OBSERVED, is_within, spiking_session, ticks_of

ORIGINS = [0.0, 100_000.1, -3.3]
BINNED = {"spikes": "units", "bin_size": 0.02, "duration": 1.0}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spiking").resolve()
    return [
        spiking_session(folder / f"{seed}.nwb", seed, origin=origin, observed=seed == 1, units=5 - seed // 2)
        for seed, origin in enumerate(ORIGINS)
    ]


@pytest.fixture(params=["whole", "in pieces"])
def pieces(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(spikes, "_BLOCK_SPIKES", 64)
        monkeypatch.setattr(spikes, "_GROUP_BYTES", 12_000)
        monkeypatch.setattr(spikes, "_LAYOUT", "small")


@pytest.fixture
def no_memory():
    before = hdmf_zarr.set_cache_size(0)
    yield
    hdmf_zarr.set_cache_size(before)


@pytest.fixture
def sorts(monkeypatch):
    calls, sort = [], spikes.Spikes._sort
    monkeypatch.setattr(spikes.Spikes, "_sort", lambda *arguments: calls.append(1) or sort(*arguments))
    return calls


def expected(metadata):
    """The window's start and stop, and each unit's spikes, in milliseconds."""
    seed = int(metadata["source_filename"][0])
    trains = ticks_of(seed)[: 5 - seed // 2]
    if seed == 1:
        kept = (
            [tick for tick in ticks if any(a <= tick < b for a, b in OBSERVED[unit])]
            for unit, ticks in enumerate(trains)
        )
        trains = [np.array(ticks, int) for ticks in kept]
    return *(round((metadata[end] - ORIGINS[seed]) * 1000) for end in ("start_time", "stop_time")), trains, seed


def assert_counts(sample, units=None):
    fields, (start, stop, trains, seed) = sample[0], expected(sample[1])
    lows, units = np.arange(start, stop - 19, 20), units or range(len(trains))
    counts = [((trains[unit] >= lows[:, None]) & (trains[unit] < lows[:, None] + 20)).sum(1) for unit in units]
    assert_array_equal(fields["units/counts"], np.transpose(counts))
    observed = [[seed != 1 or is_within(unit, low, low + 20) for unit in units] for low in lows]
    assert_array_equal(fields["units/observed"], observed)
    assert_allclose(fields["units/counts/times"], ORIGINS[seed] + lows / 1000, rtol=0, atol=1e-9)
    assert fields["units/id"].tolist() == [10 + unit for unit in units]


@pytest.mark.parametrize("cutting", [{"duration": 1.0, "stride": 0.7}, {"duration": 0.95}, {"trials": "trials"}])
def test_counts(stores, pieces, cutting):
    reader = windows(stores, [], spikes="units", bin_size=0.02, **cutting)
    assert len(reader) == 3 * {1.0: 28, 0.95: 21, None: 10}[cutting.get("duration")]
    for sample in reader:
        assert_counts(sample)
    assert list(sample[0]) == reader.fields and sample[0]["units/counts"].dtype == np.float32


def test_lists_of_spikes(stores, pieces):
    for fields, metadata in windows([path.with_suffix(".nwb") for path in stores], spikes="units", duration=0.3):
        start, stop, trains, seed = expected(metadata)
        due = sorted((tick, unit) for unit, ticks in enumerate(trains) for tick in ticks if start <= tick < stop)
        ticks, units = np.array(due, np.int64).reshape(-1, 2).T
        assert_array_equal(fields["units/times"], ORIGINS[seed] + ticks / 1000, strict=True)
        assert_array_equal(fields["units/unit"], units, strict=True)
        assert fields["units/observed"].shape == (len(trains),)


@pytest.mark.parametrize(
    ("choice", "units"),
    [
        ({"area": "B"}, [1, 3]),
        ({"area": ["A", "C"], "snr": lambda snr: snr > 0.7}, [2, 4]),
        ({"id": {14, 10}}, [0, 4]),
        (lambda table: (table["snr"] < 0.1) | (table["area"] == "B"), [0, 1, 3]),
        (lambda table: [len(times) > 0 for times in table["spike_times"]], [0, 1, 3, 4]),
        ([4, 1, 2], [4, 1, 2]),
    ],
)
def test_chosen_units_keep_their_ids(stores, choice, units):
    reader = pickle.loads(pickle.dumps(windows(stores[1], "lfp", units=choice, **BINNED)))
    for index in 2, 5:
        assert_counts(reader[index], units)
    whole = windows([path.with_suffix(".nwb") for path in stores], **BINNED)
    assert_array_equal(reader[0][0]["units/uid"], whole[20][0]["units/uid"][units])
    assert len(whole.unit_uids) == 14


def test_no_units_and_no_spikes(stores, tmp_path):
    with pytest.warns(HdmfZarrWarning, match="1 of 1 stores give no units"):
        assert windows(stores[1], "lfp", units={"area": "C"}, **BINNED)[0][0]["units/counts"].shape == (50, 0)
    with pytest.warns(HdmfZarrWarning, match="1 of 1 stores give no channels of 'lfp'"):
        windows(stores[1], "lfp", channels={"lfp": {"location": "ca1"}}, **BINNED)
    assert not windows(stores[0], "lfp", units=[2], **BINNED)[0][0]["units/counts"].any()
    with pytest.raises(ValueError, match=r"no window fits.*spikes of 1 units"):
        windows(stores[0], units=[2], **BINNED)
    nwb = new_file()
    nwb.add_unit(spike_times=[np.nan, 1.0, *[0.0] * 200, np.inf])
    with pytest.warns(HdmfZarrWarning, match="2 spike times"):
        reader = windows(save(nwb, tmp_path / "a.nwb"), dtype="i1", **BINNED)
    with pytest.raises(ValueError, match="int8 cannot hold a count of 200"):
        reader[0]


def test_spikes_are_sorted_once_without_memory(stores, no_memory, sorts):
    reader = windows(stores, **BINNED)
    for index in np.random.default_rng(0).permutation(len(reader))[:20]:
        assert_counts(reader[index])
    assert (len(sorts), CACHE.size) == (3, 0)
    assert len(pickle.dumps(reader)) < 8000
    folder = reader._spikes.disk.folder
    assert os.listdir(folder)
    del reader
    gc.collect()
    assert not os.path.exists(folder)


def test_a_disk_cache_keeps_the_order_and_is_never_stale(stores, tmp_path, no_memory, sorts):
    path, cache = shutil.copy(stores[0].with_suffix(".nwb"), tmp_path), hdmf_zarr.DiskCache(tmp_path / "cache")
    windows(path, cache=cache, **BINNED)
    assert_counts((reader := windows(path, cache=cache, **BINNED))[3])
    assert len(sorts) == 1
    cache.clear()
    assert_counts(reader[3])
    gc.collect()
    with h5py.File(path, "r+") as file:
        file["units/spike_times"][1] = 0.0
    assert windows(path, cache=cache, **BINNED)[0][0]["units/counts"][0, 0] == reader[0][0]["units/counts"][0, 0] + 1
    cache.clear()
    with pytest.raises(StoreChangedError, match="have changed since"):
        reader[3]


@pytest.mark.filterwarnings("ignore:.*(multi-threaded|This DataLoader will create)")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_persistent_workers_give_each_epoch_its_windows(torch, stores, method):
    reader = NWBWindowReader(stores, "wheel", resample="mean", jitter=0.5, **BINNED)
    sampler = SessionBatchSampler(reader, 8)
    loader = torch.utils.data.DataLoader(
        reader, batch_sampler=sampler, num_workers=1, multiprocessing_context=method, persistent_workers=True
    )
    for epoch in range(2):
        sampler.set_epoch(epoch)
        found = {
            i: row
            for batch, notes in loader
            for i, row in zip(notes["index"].tolist(), batch["units/counts"], strict=True)
        }
        assert sorted(found) == list(range(60))
        assert all(torch.equal(row, reader[index][0]["units/counts"]) for index, row in found.items())


def test_sessions_with_other_units_are_masked(stores):
    reader = windows(stores, dtype=None, **BINNED)
    batch, _ = pad_collate([reader[0], reader[-1]])
    assert batch["units/counts"].dtype == np.int32
    assert batch["units/counts/mask"].all(axis=1).tolist() == [[True] * 5, [True] * 4 + [False]]


def test_listing_what_sessions_offer(stores):
    rows = {row["path"]: row for row in list_contents(stores[:2]) if row["source_file"] == str(stores[1])}
    assert {path: (row["kind"], row["shape"], row["rate"]) for path, row in rows.items()} == {
        "/acquisition/lfp": ("series", (5000, 3), 250.0),
        "/acquisition/wheel": ("series", (1850,), None),
        "/intervals/invalid_times": ("intervals", (2,), None),
        "/intervals/trials": ("intervals", (10,), None),
        "/units": ("spikes", (5,), None),
    }
    assert "location" in rows["/acquisition/lfp"]["columns"] and "snr" in rows["/units"]["columns"]
    assert rows["/acquisition/wheel"]["stop_time"] == ORIGINS[1] + 19.99


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"spikes": "cells"}, ValueError, "has no table 'cells'"),
        ({"spikes": "trials"}, KeyError, "no column 'spike_times'"),
        ({"bin_size": 0.1}, ValueError, "need spikes"),
        ({"spikes": "units", "bin_size": 2}, ValueError, "shorter than a bin"),
        ({"spikes": "units", "units": {"depth": 1}}, KeyError, "no column 'depth'.*snr"),
        ({"spikes": "units", "units": {"snr": "high"}}, TypeError, "cannot be compared"),
        ({"spikes": "units", "units": {"snr": lambda snr: snr}}, ValueError, "booleans"),
        ({"spikes": "units", "units": [5]}, IndexError, "there are 5 units"),
        ({"spikes": "units", "units": [4, -1]}, ValueError, "chosen twice"),
        ({"channels": [0]}, ValueError, "must be a mapping"),
        ({"channels": {"wheel": [0]}}, ValueError, "no channels"),
        ({"resample": "cubic", "rate": 10}, ValueError, "one of"),
        ({"resample": "mean"}, ValueError, "positive rate"),
        ({"rate": 10}, ValueError, "a method"),
        ({"exclude": "sleep"}, KeyError, "no table 'sleep'"),
        ({"jitter": -1}, ValueError, "jitter must be"),
    ],
)
def test_bad_requests(stores, arguments, error, message):
    with pytest.raises(error, match=message):
        windows(stores[0], ["lfp", "wheel"], duration=1, **arguments)


def test_an_observation_without_an_end_does_not_silence_its_unit(tmp_path):
    nwb = new_file()
    for stop in 3.0, np.nan:
        nwb.add_unit(spike_times=[0.5, 2.5], obs_intervals=[[0.0, stop]])
    with pytest.raises(InvalidStoreError, match=r"obs_intervals of /units .* NaN"):
        windows(store := save(nwb, tmp_path / "a.nwb"), **BINNED)
    assert windows(store, units=[0], **BINNED)[0][0]["units/counts"].sum() == 1
