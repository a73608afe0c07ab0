"""A lab's folder: raw data in one file, and others that link to it."""

import numpy as np
from pynwb import NWBHDF5IO, TimeSeries
from pynwb.ecephys import ElectricalSeries
from pynwb.image import ImageSeries

from tests.support.files import blank_nwbfile

RAW = np.random.default_rng(0).integers(-300, 300, (20_000, 8), dtype="i2")
VIDEO = bytes(range(256)) * 40


def write(nwbfile, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with NWBHDF5IO(path, "w", **options) as io:
        io.write(nwbfile)
    return path


def raw_file(path, videos=()):
    nwbfile = blank_nwbfile("raw")
    group = nwbfile.create_electrode_group("shank", "a shank", "CA1", nwbfile.create_device("probe"))
    for _ in range(8):
        nwbfile.add_electrode(group=group, location="CA1")
    region = nwbfile.create_electrode_table_region(list(range(8)), "all")
    nwbfile.add_acquisition(ElectricalSeries(name="raw", data=RAW, electrodes=region, timestamps=np.arange(2e4)))
    nwbfile.add_acquisition(speed := TimeSeries(name="speed", data=np.arange(50.0), unit="m/s", rate=1.0))
    nwbfile.add_epoch(0.0, 5.0, timeseries=[speed])
    nwbfile.add_unit(spike_times=[1.0, 2.0], obs_intervals=[[0.0, 3.0]])
    if videos:
        frames = list(range(len(videos)))
        nwbfile.add_acquisition(
            ImageSeries(
                name="camera",
                external_file=list(videos),
                starting_frame=frames,
                format="external",
                timestamps=np.arange(9.0),
            )
        )
    return write(nwbfile, path)


def linking_file(path, raw, name="raw"):
    with NWBHDF5IO(raw, "r") as io:
        nwbfile = blank_nwbfile(path.name)
        nwbfile.add_acquisition(io.read().acquisition[name])
        return write(nwbfile, path, manager=io.manager)


def size_of(path):
    return sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file())
