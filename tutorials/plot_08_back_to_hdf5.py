"""
Go back to HDF5
===============

Turn a store into an ordinary NWB file, for a tool that reads only HDF5. Then export an edited copy through pynwb.
"""

import tempfile
from pathlib import Path

import h5py
import matplotlib.pyplot as plt
import numpy as np
from hdmf.backends.hdf5 import H5DataIO
from pynwb import NWBHDF5IO, TimeSeries

from hdmf_zarr import NWBZarrIO, convert, verify
from hdmf_zarr.example import write_example

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)
original, store = folder / "original.nwb", folder / "session.nwb.zarr"
write_example(original)
convert(original, store)

# %%
# Convert the store
# -----------------
# A destination that ends in ``.nwb`` is written as HDF5. In a shell, this is
# ``hdmf-zarr convert session.nwb.zarr back.nwb``.

back = folder / "back.nwb"
convert(store, back)
print("differences from the store:", verify(store, against=back))
print(f"{back.stat().st_size / original.stat().st_size:.2f} times the original's size")

# %%
# The recording has its chunks and its compression. Its chunks were not even opened, on the way there or back.

with h5py.File(original) as before, h5py.File(back) as after:
    old, new = before["acquisition/lfp/data"], after["acquisition/lfp/data"]
    print("chunks:", new.chunks, "compression:", new.compression, new.compression_opts)
    print("the same bytes:", old.id.read_direct_chunk((0, 0)) == new.id.read_direct_chunk((0, 0)))

# %%
# Export with an edit
# -------------------
# pynwb's own export takes a store as its source. What you add is stored as ``H5DataIO`` says, and the rest is streamed
# as above. The store does not change.

edited = folder / "edited.nwb"
with NWBZarrIO(store, "r") as source, NWBHDF5IO(edited, "w") as io:
    nwbfile = source.read()
    lfp = nwbfile.acquisition["lfp"]
    smooth = np.convolve(lfp.data[:, 0], np.full(25, 1 / 25), "same").astype("float32")
    nwbfile.add_analysis(
        TimeSeries(
            name="smooth", data=H5DataIO(smooth, compression="gzip"), unit="V", conversion=lfp.conversion, rate=lfp.rate
        )
    )
    io.export(src_io=source, nwbfile=nwbfile, write_args={"link_data": False})

# %%
# Carry on in HDF5
# ----------------
# Tables can take more rows, as in any file that pynwb writes.

with NWBHDF5IO(edited, "a") as io:
    nwbfile = io.read()
    nwbfile.add_electrode(group=nwbfile.electrode_groups["shank"], location="CA3")
    io.write(nwbfile)

with NWBHDF5IO(edited, "r") as io:
    nwbfile = io.read()
    print(len(nwbfile.electrodes), "electrodes; the last is in", nwbfile.electrodes["location"][-1])
    lfp, smooth = nwbfile.acquisition["lfp"], nwbfile.analysis["smooth"]
    seconds = np.arange(1250) / lfp.rate
    figure, axes = plt.subplots(layout="constrained")
    axes.plot(seconds, lfp.data[:1250, 0], linewidth=0.5, label="from the store")
    axes.plot(seconds, smooth.data[:1250], label="added in the export")
    axes.set(xlabel="time (s)", ylabel="voltage (µV)", title="The first channel, read from HDF5")
    axes.legend()
    plt.show()

scratch.cleanup()
