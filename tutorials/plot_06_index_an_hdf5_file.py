"""
Index an HDF5 file
==================

A chunk index lets an HDF5 file be read as a Zarr store, without a copy of its data.
"""

# %%
# Make an index
# -------------
# Start from an NWB file in HDF5. On the command line, the same is ``hdmf-zarr index session.nwb session.nwb.index``.

import tempfile
from pathlib import Path

import h5py
import matplotlib.pyplot as plt
import numpy as np
import zarr

from hdmf_zarr import IndexStore, NWBZarrIO, convert, index_hdf5, verify
from hdmf_zarr.errors import SourceError
from hdmf_zarr.example import write_example

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)
source, index = folder / "session.nwb", folder / "session.nwb.index"
write_example(source, seconds=60)

index_hdf5(source, index)
for path in source, index:
    print(f"{path.name:<20}{path.stat().st_size:>12,} bytes")

# %%
# Read it as NWB
# --------------
# The index opens as a whole file, with its tables and references. This follows a trial's reference to the recording,
# and fetches only the chunk that holds those samples.

with NWBZarrIO(index, "r") as io:
    trial = io.read().trials["timeseries"][30][0]
    samples, times = trial.data[:, :4], trial.timestamps

figure, axes = plt.subplots(figsize=(7, 3), layout="constrained")
axes.plot(times, samples + 800 * np.arange(4), linewidth=0.7)
axes.set(title="Trial 30", xlabel="time (s)", ylabel="channel", yticks=800 * np.arange(4), yticklabels=range(4))
plt.show()

# %%
# Read it with zarr
# -----------------
# ``IndexStore`` is a zarr store, so xarray and dask take it too.

lfp = zarr.open_array(IndexStore(index), path="acquisition/lfp/data", mode="r")
print(lfp.shape, lfp.chunks, lfp[75_000, :4])

# %%
# Check it, or turn it into a store
# ---------------------------------
# ``verify`` lists the faults that it finds.

convert(index, folder / "session.nwb.zarr")
print(verify(index, against=source), verify(folder / "session.nwb.zarr", against=source))

# %%
# LINDI
# -----
# A name that ends in ``.lindi.json`` gives LINDI's format, which opens in the same way.

index_hdf5(source, folder / "session.nwb.lindi.json")
with NWBZarrIO(folder / "session.nwb.lindi.json", "r") as io:
    print(io.read().acquisition["lfp"].data[75_000, :4])

# %%
# When the source changes
# -----------------------
# An index is right for one version of its source, and refuses any other.

with h5py.File(source, "r+") as file:
    file["acquisition/lfp/data"][0, 0] += 1
try:
    NWBZarrIO(index, "r")
except SourceError as error:
    print(str(error).replace(f"{folder.resolve()}/", ""))

scratch.cleanup()
