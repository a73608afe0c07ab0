"""
Write, read and append with pynwb
=================================

Write a session, then come back to add trials, a unit and a column.
"""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from pynwb import NWBFile, TimeSeries

from hdmf_zarr import NWBZarrIO

scratch = tempfile.TemporaryDirectory()
store = Path(scratch.name, "session.nwb.zarr")
random = np.random.default_rng(0)

# %%
# Write
# -----

nwbfile = NWBFile("a reaching task", "day-1", datetime(2024, 1, 1, tzinfo=UTC))
nwbfile.add_acquisition(TimeSeries(name="position", data=random.normal(size=1000).cumsum(), unit="mm", rate=100.0))
nwbfile.add_trial(1.0, 2.0)
nwbfile.add_unit(spike_times=np.sort(random.uniform(0, 10, 60)))

with NWBZarrIO(store, "w") as io:
    io.write(nwbfile)

# %%
# Append
# ------
# In mode ``r+``, change what you have read and write it. All of it is saved, or none. The second unit takes the spike
# index past 255, so its integer type is widened.

with NWBZarrIO(store, "r+") as io:
    nwbfile = io.read()
    nwbfile.add_trial(4.0, 5.5)
    nwbfile.add_trial(7.0, 8.0)
    nwbfile.add_trial_column("correct", "whether the target was hit", data=[True, False, True])
    nwbfile.add_unit(spike_times=np.sort(random.uniform(0, 10, 240)))
    nwbfile.acquisition["position"].data[:5] = 0
    io.write(nwbfile)

# %%
# Read
# ----

with NWBZarrIO(store, "r") as io:
    nwbfile = io.read()
    trials = nwbfile.trials.to_dataframe()
    spikes = nwbfile.units["spike_times"][:]

print(trials)

plt.figure(figsize=(7, 2.2), layout="constrained")
plt.eventplot(spikes, color="black", linewidths=0.5, linelengths=0.8)
for trial in trials.itertuples():
    plt.axvspan(trial.start_time, trial.stop_time, color="tab:blue" if trial.correct else "tab:orange", alpha=0.3)
plt.yticks([0, 1], ["unit 0", "unit 1"])
plt.xlabel("seconds (blue: correct trials)")

scratch.cleanup()
