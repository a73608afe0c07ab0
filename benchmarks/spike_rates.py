"""Counts of spikes in shuffled windows, by one reader: python -m benchmarks.spike_rates READER FOLDER

FOLDER is what benchmarks.training prepares. Every reader gets the same windows, and the first of them are checked.
"""

import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from benchmarks.timing import run_as_script

DURATION, BIN_SIZE, BINS = 1.0, 0.02, 50
#: A spike this near an edge counts as on it.
SLACK = 1e-9
CHECKED = 10


def trains_in(path):
    with h5py.File(path) as file:
        return np.split(file["units/spike_times"][:], file["units/spike_times_index"][:-1])


def in_time_order(path):
    trains = trains_in(path)
    times, units = np.concatenate(trains), np.repeat(np.arange(len(trains)), list(map(len, trains)))
    order = np.argsort(times, kind="stable")
    return times[order], units[order], len(trains)


def histograms(trains, start):
    edges = start + np.arange(BINS + 1) * BIN_SIZE - SLACK
    return np.stack([np.diff(np.searchsorted(train, edges)) for train in trains], axis=1)


def sorted_arrays(folder, files, stack):
    sessions = list(map(in_time_order, files))

    def read(index, session, start):
        times, units, count = sessions[session]
        low, high = np.searchsorted(times, (start - SLACK, start + DURATION - SLACK))
        bins = ((times[low:high] - (start - SLACK)) / BIN_SIZE).astype(np.intp)
        return np.bincount(bins * count + units[low:high], minlength=BINS * count).reshape(BINS, count)

    return read


def pynwb(folder, files, stack):
    from pynwb import NWBHDF5IO

    tables = [stack.enter_context(NWBHDF5IO(path, "r")).read().units for path in files]

    def read(index, session, start):
        units, interval = tables[session], (start - SLACK, start + DURATION)
        return histograms([units.get_unit_spike_times(unit, in_interval=interval) for unit in range(len(units))], start)

    return read


def torch_brain(folder, files, stack, *, lazy):
    """It reads files of its own, so the sessions are written out for it first."""
    from torch_brain.data import Data, Interval, IrregularTimeSeries
    from torch_brain.utils import bin_spikes

    sessions = []
    for path in files:
        times, units, count = in_time_order(path)
        domain = Interval(0.0, times[-1] + DURATION)
        data = Data(spikes=IrregularTimeSeries(times, unit_index=units, domain=domain), domain=domain)
        if lazy:
            with h5py.File(own := folder / f"{path.stem}.torch_brain.h5", "w") as file:
                data.to_hdf5(file)
            data = Data.from_hdf5(stack.enter_context(h5py.File(own)), lazy=True)
        sessions.append((data, count))

    def read(index, session, start):
        data, count = sessions[session]
        return bin_spikes(data.slice(start - SLACK, start + DURATION - SLACK).spikes, count, BIN_SIZE)

    return read


def ours(folder, files, stack, *, output="numpy", memory=None):
    import hdmf_zarr
    from hdmf_zarr.samples import NWBWindowReader

    if memory is not None:
        hdmf_zarr.set_cache_size(memory)
    stores = sorted((folder / "stores").iterdir())
    reader = NWBWindowReader(stores, spikes="units", bin_size=BIN_SIZE, duration=DURATION, output=output)
    return lambda index, session, start: reader[index][0]["units/counts"]


def measure(prepare, count, result, folder):
    folder = Path(folder)
    files = sorted((folder / "cohort").iterdir())
    windows = [(int(index), int(session), start) for index, session, start in np.load(folder / "windows.npy").tolist()]
    with ExitStack() as stack:
        began = time.perf_counter()
        read = prepare(folder, files, stack)
        read(*windows[-1])  # which may import torch
        result["seconds_to_prepare"] = round(time.perf_counter() - began, 2)
        began, processor = time.perf_counter(), time.process_time()
        for window in (timed := windows[:count]):
            read(*window)
        result["per_second"] = round(len(timed) / (time.perf_counter() - began), 1)
        result["per_processor_second"] = round(len(timed) / (time.process_time() - processor), 1)
        for index, session, start in windows[:CHECKED]:
            np.testing.assert_array_equal(read(index, session, start), histograms(trains_in(files[session]), start))


READERS = {
    "sorted arrays": partial(measure, sorted_arrays, None),
    "ours": partial(measure, ours, None),
    "ours, as tensors": partial(measure, partial(ours, output="torch"), None),
    "ours, no memory cache": partial(measure, partial(ours, memory=0), None),
    "pynwb": partial(measure, pynwb, CHECKED),
    "torch_brain, from its files": partial(measure, partial(torch_brain, lazy=True), 1000),
    "torch_brain, in memory": partial(measure, partial(torch_brain, lazy=False), 1000),
}

if __name__ == "__main__":
    run_as_script(READERS, __doc__)
