"""
Convert and verify a recording
==============================

Turn an NWB file in HDF5 into a Zarr store, and make sure that every value arrived before you delete the original.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, convert, verify
from hdmf_zarr.example import write_example

scratch = tempfile.TemporaryDirectory()
source, store = Path(scratch.name, "session.nwb"), Path(scratch.name, "session.nwb.zarr")
write_example(source)

# %%
# Convert
# -------
# ``hdmf-zarr convert session.nwb session.nwb.zarr`` does the same. Chunks that are compressed already are copied as
# they are.

(outcome,) = convert(source, store).outcomes
print(outcome.status, outcome.nbytes, "bytes")

# %%
# Verify
# ------
# This compares every attribute, link, reference and value. An empty list means that nothing is wrong.

print(verify(store, against=source))

# %%
# The store reads as any NWB file does, and only the chunks under a slice are fetched.

with NWBZarrIO(store, "r") as io:
    lfp = io.read().acquisition["lfp"]
    second = lfp.data[:2500, ::4]

plt.figure(figsize=(7, 3), layout="constrained")
plt.plot(np.arange(2500) / lfp.rate, second + 900 * np.arange(4), linewidth=0.5)
plt.yticks(900 * np.arange(4), [f"channel {4 * row}" for row in range(4)])
plt.xlabel("seconds")

# %%
# Edit on the way
# ---------------
# To change something, read the file and export it. ``verify`` then lists exactly what differs.

edited = Path(scratch.name, "edited.nwb.zarr")
with NWBHDF5IO(source, "r") as reader, NWBZarrIO(edited, "w") as writer:
    nwbfile = reader.read()
    nwbfile.lab = "Example Lab"
    writer.export(reader, nwbfile)

print(*verify(edited, against=source))

# %%
# Damage is found
# ---------------
# A chunk that goes missing is an error. It does not read as zeros.

(store / "acquisition/lfp/data/c.3.0").unlink()
print([fault.path for fault in verify(store)])

scratch.cleanup()
