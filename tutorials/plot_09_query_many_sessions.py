"""
Ask one question of many sessions
=================================

Which brain area answers a flash, and does its answer slow with age? The units, the trials and the subjects of a folder
of sessions are three tables, and the answer is a join of them. No pynwb object is built to read them.
"""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from pynwb import NWBHDF5IO, NWBFile
from pynwb.file import Subject

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.tables import read_sessions, scan_table

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)
rng = np.random.default_rng(0)

# %%
# Make six sessions
# -----------------
# The data is made up: units in VISp fire after each flash, and later in older mice. Half of the files are HDF5 and half
# are Zarr, as in an archive that is being converted.

for number, days in enumerate([60, 120, 240, 360, 480, 600]):
    subject = Subject(subject_id=f"mouse{number}", age=f"P{days}D", species="Mus musculus")
    nwb = NWBFile("flashes", f"session {number}", datetime(2024, 5, 1 + number, tzinfo=UTC), subject=subject)
    flashes = np.arange(1.0, 61.0)
    for flash in flashes:
        nwb.add_trial(flash, flash + 0.25)
    nwb.add_unit_column("location", "the brain area")
    nwb.add_unit_column("snr", "how far its spikes stand out of the noise")
    for location in ["VISp", "CA1"] * 10:
        spikes = rng.uniform(0, 62, 300)
        if location == "VISp":
            spikes = np.r_[spikes, rng.normal(flashes + 0.06 + days / 12_000, 0.015)]
        nwb.add_unit(spike_times=np.sort(spikes), location=location, snr=rng.uniform(1, 8))
    io_class, suffix = (NWBHDF5IO, ".nwb") if number % 2 else (NWBZarrIO, ".nwb.zarr")
    with io_class(folder / f"session_{number}{suffix}", "w") as io:
        io.write(nwb)

# %%
# See what is there
# -----------------
# Every table has the column ``_file``, which joins it to the others.

sessions = pl.DataFrame(read_sessions(folder, ["subject_id", "age"]))
sessions = sessions.with_columns(days=pl.col("age").str.extract(r"P(\d+)D").cast(int))
print(sessions.drop("_file", "_row"))

# %%
# Fetch the spikes of the good units
# ----------------------------------
# ``snr`` is read for every unit, and the spike times only for those that pass.

units = scan_table(folder, "units").filter(pl.col("snr") > 3).select("_file", "location", "spike_times").collect()
trials = scan_table(folder, "trials").select("_file", "start_time").collect()
print(units.drop("_file"))

# %%
# Align each spike to the flash before it
# ---------------------------------------

spikes = (
    units.explode("spike_times")
    .sort("spike_times")
    .join_asof(trials, left_on="spike_times", right_on="start_time", by="_file", check_sortedness=False)
    .with_columns(delay=1000 * (pl.col("spike_times") - pl.col("start_time")))
    .filter(pl.col("delay") < 200)
)
latencies = spikes.filter(location="VISp").group_by("_file").agg(pl.col("delay").median()).join(sessions, on="_file")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
for location in "VISp", "CA1":
    counts, edges = np.histogram(spikes.filter(location=location)["delay"], bins=20, range=(0, 200))
    left.stairs(counts / (len(units.filter(location=location)) * len(flashes) * 0.01), edges, label=location)
left.set(xlabel="time from the flash (ms)", ylabel="firing rate (Hz)", title="VISp answers the flash")
left.legend()
right.plot(latencies["days"], latencies["delay"], "o")
right.set(xlabel="age (days)", ylabel="median spike time in VISp (ms)", title="Older mice answer later")
plt.show()

scratch.cleanup()
