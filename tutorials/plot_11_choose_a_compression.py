"""
Choose a compression
====================

A conversion is the one chance to shrink a recording. ``small`` and ``smallest`` try a few layouts on each array and
keep the best. Neither changes a bit. ``smallest`` needs the extra ``pcodec``.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

from hdmf_zarr import NWBZarrIO, ZarrDataIO, convert, verify
from hdmf_zarr.example import example_nwbfile, write_example

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)
write_example(source := folder / "session.nwb", seconds=60)

# %%
# Try each on one file
# --------------------
# The file's field potentials are gzipped. ``keep`` copies those chunks as they are, which is by far the quickest.

ratios = {}
for compression in "keep", "small", "smallest":
    store = folder / f"{compression}.nwb.zarr"
    convert(source, store, compression=compression)
    assert verify(store, against=source) == []
    with NWBZarrIO(store, "r") as io:
        lfp = io.read().acquisition["lfp"].data
        stored = sum(path.stat().st_size for path in (store / "acquisition/lfp/data").glob("c.*"))
        ratios[compression] = lfp.nbytes / stored
        print(f"{compression}: chunks of {lfp.chunks}, {len(lfp.filters)} filters, {stored:,} bytes")

figure, axes = plt.subplots(figsize=(5, 1.8), layout="constrained")
axes.bar_label(axes.barh(list(ratios), list(ratios.values())), fmt="%.2f", padding=2)
axes.set(xlabel="raw bytes over stored bytes", xmargin=0.15)
axes.invert_yaxis()

# %%
# Both have put time last within each chunk, so that a codec sees one channel's samples in a row. Any Zarr reader
# reads ``small``. ``smallest`` is for archives that are read from Python.
#
# When writing
# ------------
# ``write`` and ``export`` take the same word for the whole file, and ``ZarrDataIO`` takes it for one array.

nwbfile = example_nwbfile(seconds=60)
nwbfile.acquisition["speed"].set_data_io("timestamps", ZarrDataIO, {"compression": "smallest"})
with NWBZarrIO(folder / "written.nwb.zarr", "w") as io:
    io.write(nwbfile, compression="small")

with NWBZarrIO(folder / "written.nwb.zarr", "r") as io:
    print(io.read().acquisition["lfp"].data[:2, :4])

scratch.cleanup()
