"""
ZarrIO with a plain hdmf type
=============================

``ZarrIO`` stores any hdmf container, not only NWB files. Here it keeps a table of plant measurements.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import zarr
from hdmf.common import DynamicTable, get_manager

from hdmf_zarr import ZarrIO

scratch = tempfile.TemporaryDirectory()
store = Path(scratch.name, "plants.zarr")

# %%
# The manager tells the IO which types there are. ``get_manager`` has those of hdmf-common.

table = DynamicTable(name="root", description="seedlings, measured every day")
table.add_column("species", "its common name")
table.add_column("heights", "in cm, one a day", index=True)
table.add_row(species="bean", heights=[0.5, 2.0, 4.5, 8.0, 11.0])
table.add_row(species="cress", heights=[0.5, 1.5, 2.5])

with ZarrIO(store, "w", manager=get_manager()) as io:
    io.write(table)

with ZarrIO(store, "r+", manager=get_manager()) as io:
    table = io.read()
    table.add_row(species="pea", heights=[0.2, 1.0, 3.0, 5.5])
    io.write(table)

with ZarrIO(store, "r", manager=get_manager()) as io:
    frame = io.read().to_dataframe()

print(frame)

plt.figure(figsize=(5, 3), layout="constrained")
for plant in frame.itertuples():
    plt.plot(plant.heights, marker="o", label=plant.species)
plt.gca().set(xlabel="day", ylabel="height (cm)", xticks=range(5))
plt.legend()

# %%
# The store is plain Zarr, so it also opens without hdmf.

print(zarr.open_group(store, mode="r")["heights_index"][:])

scratch.cleanup()
