"""A small, made-up recording, for trying things out."""

import os
from datetime import UTC, datetime

import numpy as np
from hdmf.backends.hdf5 import H5DataIO
from pynwb import NWBHDF5IO, NWBFile, TimeSeries
from pynwb.ecephys import ElectricalSeries
from pynwb.file import Subject

from hdmf_zarr.errors import DestinationError

_RATE = 2500.0
_CHANNELS = 16


def example_nwbfile(seconds: int = 20, seed: int = 0) -> NWBFile:
    """Field potentials and running speed, with a trial in each second and a few spiking units."""
    random = np.random.default_rng(seed)
    nwbfile = NWBFile(
        session_description="a made-up recording",
        identifier=f"example-{seed}",
        session_start_time=datetime(2024, 1, 1, tzinfo=UTC),
        subject=Subject(subject_id="example", species="Mus musculus", sex="U", age="P90D"),
    )
    shank = nwbfile.create_electrode_group("shank", "one shank", "CA1", nwbfile.create_device("probe"))
    for _ in range(_CHANNELS):
        nwbfile.add_electrode(group=shank, location="CA1")
    times = np.arange(int(seconds * _RATE)) / _RATE
    potentials = ElectricalSeries(
        name="lfp",
        data=H5DataIO(_field_potentials(times, random), chunks=(int(_RATE), _CHANNELS), compression="gzip"),
        electrodes=nwbfile.create_electrode_table_region(list(range(_CHANNELS)), "all channels"),
        rate=_RATE,
        conversion=1e-6,
    )
    frames = times[::50]
    speed = TimeSeries(name="speed", data=0.2 + 0.1 * np.sin(frames), timestamps=frames, unit="m/s")
    nwbfile.add_acquisition(potentials)
    nwbfile.add_acquisition(speed)
    nwbfile.add_trial_column("stimulus", "what was shown")
    for second in range(seconds):
        stimulus = ("grating", "blank")[second % 2]
        nwbfile.add_trial(float(second), second + 0.5, stimulus=stimulus, timeseries=[potentials, speed])
    for _ in range(5):
        nwbfile.add_unit(spike_times=np.sort(random.uniform(0, seconds, 4 * seconds)), electrode_group=shank)
    return nwbfile


def _field_potentials(times: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Microvolts: a theta rhythm, an offset for each electrode, and a background that neighbouring ones share.

    As in a recording, the background's power falls with frequency, down to the amplifier's own noise.
    """
    noise = random.normal(size=(len(times), _CHANNELS))
    depths = np.arange(_CHANNELS)
    spread = np.exp(-abs(depths[:, None] - depths) / 2)
    falling = 1 / (1 + 1j * np.fft.rfftfreq(len(times), 1 / _RATE) / 10)
    background = np.fft.irfft(np.fft.rfft(noise @ spread, axis=0) * falling[:, None], len(times), axis=0)
    theta = 300 * np.sin(2 * np.pi * 8 * times[:, None] + np.linspace(0, np.pi, _CHANNELS))
    return np.rint(theta + 400 * background + 4 * noise[::-1] + 150 * np.cos(depths**2)).astype("i2")


def write_example(path: str | os.PathLike[str], seconds: int = 20, seed: int = 0) -> None:
    """Write ``example_nwbfile`` to a new HDF5 file."""
    if os.path.lexists(path):
        raise DestinationError(f"{path} already exists")
    with NWBHDF5IO(path, "x") as io:
        io.write(example_nwbfile(seconds, seed))
