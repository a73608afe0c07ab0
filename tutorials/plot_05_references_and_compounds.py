"""
Reference and compound columns
==============================

A reference column holds other objects of the file. A compound column holds several fields in each row. Trials use
both at once, to point at a stretch of a series.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.example import example_nwbfile

scratch = tempfile.TemporaryDirectory()
store = Path(scratch.name, "session.nwb.zarr")
with NWBZarrIO(store, "w") as io:
    io.write(example_nwbfile())

io = NWBZarrIO(store, "r")
nwbfile = io.read()

# %%
# References
# ----------
# A row gives the very object that is in the file. Each target is looked up once, however many rows name it.

print(nwbfile.electrodes["group"][3] is nwbfile.electrode_groups["shank"])

# %%
# Compounds
# ---------
# They index as NumPy's structured arrays do: by field, by row or by slice.

rows = nwbfile.trials.timeseries.data
print(rows["idx_start"][:6])
print(rows[5]["count"], rows[5]["timeseries"].name)
print(rows[4:8]["count"])

# %%
# Through the table, each row gives the data that it points at.

stretches = np.array([trial[0].data[:, 0] for trial in nwbfile.trials["timeseries"][:]])
milliseconds = 1000 * np.arange(stretches.shape[1]) / nwbfile.acquisition["lfp"].rate

plt.figure(figsize=(7, 3), layout="constrained")
plt.plot(milliseconds, stretches.T, color="lightgray", linewidth=0.3)
plt.plot(milliseconds, stretches.mean(axis=0), label=f"mean of {len(stretches)} trials")
plt.gca().set(xlabel="ms from the start of the trial", ylabel="channel 0 (µV)")
plt.legend(loc="upper right")

io.close()
scratch.cleanup()
