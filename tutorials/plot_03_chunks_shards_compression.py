"""
Chunks, shards and compression
==============================

A chunk is the least that can be read. A shard is a file that holds many chunks. ``ZarrDataIO`` chooses both, and the
codecs, for one array.
"""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from hdmf.data_utils import DataChunkIterator
from pynwb import NWBFile, TimeSeries
from zarr.codecs import BloscCodec, GzipCodec

from hdmf_zarr import NWBZarrIO, ZarrDataIO

scratch = tempfile.TemporaryDirectory()
store = Path(scratch.name, "layouts.nwb.zarr")
voltage = np.random.default_rng(0).normal(0, 20, (60_000, 32)).astype("i2")

layouts = {
    "default": voltage,
    "uncompressed": ZarrDataIO(voltage, compressors=False),
    "gzip": ZarrDataIO(voltage, compressors=GzipCodec(level=4)),
    "bit shuffle": ZarrDataIO(voltage, compressors=BloscCodec(cname="zstd", shuffle="bitshuffle")),
    "small chunks": ZarrDataIO(voltage, chunks=(1000, 8)),
    "small chunks in shards": ZarrDataIO(voltage, chunks=(1000, 8), shards=(30_000, 32)),
}
nwbfile = NWBFile("six layouts", "layouts", datetime(2024, 1, 1, tzinfo=UTC))
for name, data in layouts.items():
    nwbfile.add_acquisition(TimeSeries(name=name, data=data, unit="uV", rate=30_000.0))

# %%
# Data that is not in memory
# --------------------------
# An iterator is written as it is produced. An array can also be reserved, and filled after the write.

rows = DataChunkIterator(iter(voltage), buffer_size=10_000)
reserved = ZarrDataIO(shape=(1000,), dtype="f4")
nwbfile.add_acquisition(TimeSeries(name="streamed", data=rows, unit="uV", rate=30_000.0))
nwbfile.add_acquisition(TimeSeries(name="later", data=reserved, unit="uV", rate=500.0))

with NWBZarrIO(store, "w") as io:
    io.write(nwbfile)
    reserved.dataset[:] = voltage[::60, 0]

with NWBZarrIO(store, "r") as io:
    series = io.read().acquisition
    print(series["streamed"].data.shape, series["later"].data[:3])

# %%
# What each layout costs
# ----------------------
# Shards keep the reads of small chunks without their many files, which matters most in object storage.

files = {name: list((store / "acquisition" / name / "data").glob("c.*")) for name in layouts}
figure, (sizes, counts) = plt.subplots(1, 2, figsize=(7, 2.6), sharey=True, layout="constrained")
megabytes = [sum(path.stat().st_size for path in found) / 1e6 for found in files.values()]
sizes.bar_label(sizes.barh(list(files), megabytes), fmt="%.1f", padding=2)
counts.bar_label(counts.barh(list(files), [len(found) for found in files.values()]), padding=2)
sizes.set(xlabel="MB on disk", xmargin=0.15)
counts.set(xlabel="files", xmargin=0.15)
sizes.invert_yaxis()

scratch.cleanup()
