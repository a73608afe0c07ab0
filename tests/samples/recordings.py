"""NWB stores to cut windows from, and what pynwb reads from their HDF5 twins."""

from datetime import UTC, datetime
from functools import partial

import numpy as np
from hdmf.backends.hdf5 import H5DataIO
from numpy.testing import assert_allclose, assert_array_equal
from pynwb import NWBHDF5IO, NWBFile, TimeSeries
from pynwb.ecephys import ElectricalSeries

import hdmf_zarr
from hdmf_zarr.samples import NWBWindowReader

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


def write_stores(folder):
    return [save(session(seed, seconds), folder / f"{seed}.nwb") for seed, seconds in enumerate([6, 8])]


def truth_of(stores):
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
