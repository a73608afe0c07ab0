"""
Amend a file that you cannot write
==================================

Add your results to someone else's recording without copying it. The base could as well be a URL in an archive.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

from hdmf_zarr import convert, open_nwb
from hdmf_zarr.example import write_example

scratch = tempfile.TemporaryDirectory()
base, curated = Path(scratch.name, "session.nwb"), Path(scratch.name, "curated")
write_example(base)

# %%
# Add a column
# ------------
# With ``amend``, the IO writes as in mode ``r+``, but into a folder of its own.

with open_nwb(base, amend=curated) as io:
    nwbfile = io.read()
    lfp = nwbfile.acquisition["lfp"]
    rows = (nwbfile.trials.start_time[:] * lfp.rate).astype(int)
    nwbfile.trials.add_column(
        "spread", "of channel 0, in the first 20 ms", [lfp.data[r : r + 50, 0].std() for r in rows]
    )
    io.write(nwbfile)

stored = sum(path.stat().st_size for path in curated.rglob("*") if path.is_file())
print(f"the base has {base.stat().st_size} bytes, and the amendment {stored}")

# %%
# Read the two as one
# -------------------

with open_nwb(curated) as io:
    trials = io.read().trials
    plt.figure(figsize=(6, 2.5), layout="constrained")
    plt.bar(trials.start_time[:], trials.spread[:])
    plt.xlabel("start of the trial, from the base")
    plt.ylabel("spread, from the amendment")

# %%
# Make it stand alone
# -------------------
# Other software does not read an amendment. ``convert`` gives it a store or, as here, an HDF5 file.

convert(curated, Path(scratch.name, "curated.nwb"))
scratch.cleanup()
