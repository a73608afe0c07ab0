"""
Decode behaviour from spikes
============================

Train a model to tell an animal's running speed from its spikes, over three sessions with different units, through a
torch ``DataLoader``. This needs the extra ``torch``.
"""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from pynwb import NWBFile, TimeSeries
from torch.utils.data import DataLoader

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.samples import NWBWindowReader, SessionBatchSampler, list_contents

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)
rng = np.random.default_rng(0)
torch.manual_seed(0)

# %%
# Make three sessions
# -------------------
# In each, some units fire more as the animal runs faster, and some less. The speed is logged at uneven times, and is
# nonsense for five seconds, which the file marks as invalid.

clock = np.arange(0, 200, 0.001)
for session in range(3):
    nwb = NWBFile("running on a wheel", f"session {session}", datetime(2024, 5, 1 + session, tzinfo=UTC))
    speed = 1 + sum(np.sin(2 * np.pi * rng.uniform(0.05, 0.5) * clock + rng.uniform(0, 7)) for _ in range(4)) / 4
    nwb.add_unit_column("quality", "how well it is isolated")
    for unit in range(40 + 10 * session):
        rate = rng.uniform(5, 20) * np.exp(rng.normal() * (speed - 1))
        nwb.add_unit(spike_times=clock[rng.random(len(clock)) < rate / 1000], quality="good" if unit % 5 else "noise")
    logged = np.cumsum(rng.integers(5, 15, 19_000))
    measured = np.where((clock > 50) & (clock < 55), 99, speed)[logged]
    nwb.add_acquisition(TimeSeries(name="speed", data=measured, unit="m/s", timestamps=clock[logged]))
    nwb.add_invalid_time_interval(50.0, 55.0)
    with NWBZarrIO(folder / f"session_{session}.nwb.zarr", "w") as io:
        io.write(nwb)

# %%
# See what they offer
# -------------------

sessions = sorted(folder.glob("*.nwb.zarr"))
for row in list_contents(sessions):
    print(Path(row["source_file"]).name, row["kind"], row["path"], row["shape"], row["columns"])

# %%
# Cut windows, and split them
# ---------------------------
# A window has two seconds of the good units' spikes in bins of 50 ms, and the mean speed in the same bins. The last
# fifth of each session is held out. Jitter gives each epoch other windows, but moves none across that cut, or into the
# invalid time.

reader = NWBWindowReader(
    sessions,
    ["speed"],
    spikes="units",
    units={"quality": "good"},
    bin_size=0.05,
    resample="mean",
    duration=2.0,
    exclude="invalid_times",
    jitter=1.0,
)
train, test = reader.split([0.8, 0.2], by="time")
test = test.without_jitter()
print(len(train), "windows to train on, and", len(test), "to test")
print({name: tuple(values.shape) for name, values in train[0][0].items()})

# %%
# Train
# -----
# Sessions have different units, so each unit learns a vector of its own, which its ``uid`` finds. The rest of the model
# is shared. Each batch comes from one session, so it needs no padding. For larger data, give the loader
# ``num_workers``, and the reader URLs and a ``cache``.


class Decoder(torch.nn.Module):
    def __init__(self, uids, width=8):
        super().__init__()
        self.register_buffer("uids", torch.from_numpy(uids))
        self.units = torch.nn.Parameter(0.01 * torch.randn(len(uids), width))
        self.over_time = torch.nn.Conv1d(width, 1, kernel_size=7, padding="same", padding_mode="replicate")

    def forward(self, fields):
        vectors = self.units[torch.searchsorted(self.uids, fields["units/uid"])]
        return self.over_time((fields["units/counts"] @ vectors).mT)[:, 0]


model = Decoder(reader.unit_uids)
optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
sampler = SessionBatchSampler(train, batch_size=16)
loader = DataLoader(train, batch_sampler=sampler)
losses = []
for epoch in range(12):
    sampler.set_epoch(epoch)
    for fields, _ in loader:
        loss = torch.nn.functional.mse_loss(model(fields), fields["speed"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

# %%
# Decode the time that was held out
# ---------------------------------

figure, (*panels, last) = plt.subplots(4, figsize=(7, 8), layout="constrained")
held_out = DataLoader(test, batch_sampler=SessionBatchSampler(test, batch_size=len(test), shuffle=False))
for panel, (fields, metadata) in zip(panels, held_out, strict=True):
    with torch.no_grad():
        times, measured, decoded = (
            values.ravel() for values in (fields["speed/times"], fields["speed"], model(fields))
        )
    explained = 1 - ((decoded - measured) ** 2).mean() / measured.var()
    panel.plot(times, measured, color="black", label="measured")
    panel.plot(times, decoded, linewidth=1, label="decoded")
    panel.set(title=f"{metadata['source_filename'][0]}: R² = {explained:.2f}", xlabel="time (s)", ylabel="speed (m/s)")
    print(panel.get_title())
panels[0].legend(loc="upper right", ncols=2)
last.semilogy(losses)
last.set(xlabel="step", ylabel="training loss")
plt.show()

scratch.cleanup()
