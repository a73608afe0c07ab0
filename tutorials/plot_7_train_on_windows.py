"""
Train on windows of many recordings
===================================

Cut windows around trials from several NWB stores, and fit a decoder to them. Then read random windows from a folder
that holds one Zarr group per sample. Everything here uses NumPy; leave out ``output="numpy"`` to get torch tensors.
"""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import zarr
from pynwb import NWBFile, TimeSeries

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.samples import NWBWindowReader, ZarrReader, pad_collate

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)
rng = np.random.default_rng(0)

# %%
# Make three sessions
# -------------------
# Each has a voltage at 500 Hz, stored as integers, and a wheel whose speed is logged at uneven times. After each
# trial's cue, the voltage swings up or down with the animal's choice, and the wheel turns.


def bump(seconds, peak):
    return np.exp(-(((seconds - peak) / 0.1) ** 2))


for session in range(3):
    nwb = NWBFile("a choice task", f"session {session}", datetime(2024, 5, 1 + session, tzinfo=UTC))
    nwb.add_trial_column("cue_time", "when the cue came")
    nwb.add_trial_column("choice", "-1 for left, 1 for right")
    times, wheel_times = np.arange(0, 82, 1 / 500), np.sort(rng.uniform(0, 82, 4000))
    counts, speed = rng.normal(0, 200, len(times)), rng.normal(0, 0.1, len(wheel_times))
    for start in np.arange(1.0, 81.0, 2.0):
        cue, choice = start + rng.uniform(0.2, 0.6), int(rng.choice([-1, 1]))
        nwb.add_trial(start, start + 1.5, cue_time=cue, choice=choice)
        counts += 100 * choice * bump(times - cue, 0.25)
        speed += choice * bump(wheel_times - cue, 0.5)
    nwb.add_acquisition(TimeSeries(name="voltage", data=counts.astype("int16"), unit="V", conversion=1e-6, rate=500.0))
    nwb.add_acquisition(TimeSeries(name="wheel", data=speed, unit="m/s", timestamps=wheel_times))
    with NWBZarrIO(folder / f"session_{session}.nwb.zarr", "w") as io:
        io.write(nwb)

# %%
# Cut a window around each cue
# ----------------------------
# Both series cover the same second, each at its own times. ``apply_conversion`` turns the integers into volts.

sessions = sorted(folder.glob("*.nwb.zarr"))
reader = NWBWindowReader(
    sessions,
    ["voltage", "wheel"],
    trials="trials",
    align_to="cue_time",
    window=(-0.2, 0.8),
    columns=["choice", "cue_time"],
    apply_conversion=True,
    output="numpy",
)
fields, metadata = reader[0]
print(len(reader), "windows; the first is trial", metadata["trial"], "of", metadata["source_filename"])
print({name: values.shape for name, values in fields.items()})

# %%
# Fit a decoder
# -------------
# The wheel has another number of rows in each window, so ``pad_collate`` stacks the batch. With torch, it is the
# ``collate_fn`` of a ``DataLoader``. Train on two sessions, and test on the third.

weights = np.zeros(500)
for _ in range(5):
    for indices in rng.permutation(80).reshape(-1, 16):
        batch, _ = pad_collate(reader.__getitems__(indices))
        millivolts, choices = batch["voltage"] * 1e3, batch["choice"]
        weights += (choices / (1 + np.exp(choices * (millivolts @ weights)))) @ millivolts / len(indices)

test, _ = pad_collate(reader.__getitems__(range(80, 120)))
print(f"{np.mean(np.sign(test['voltage'] @ weights) == test['choice']):.0%} of the third session's choices are right")

figure, (upper, lower) = plt.subplots(2, sharex=True, layout="constrained")
for choice, label in (-1, "left"), (1, "right"):
    chosen = test["choice"] == choice
    cues = test["cue_time"][chosen, None]
    upper.plot((test["voltage/times"][chosen] - cues).mean(0), test["voltage"][chosen].mean(0) * 1e6, label=label)
    lower.plot((test["wheel/times"][chosen] - cues).ravel(), test["wheel"][chosen].ravel(), ".", markersize=3)
upper.set(ylabel="mean voltage (µV)", title="The third session, aligned to the cue")
lower.set(ylabel="wheel speed (m/s)", xlabel="time from the cue (s)")
upper.legend()
plt.show()

# %%
# One group per sample
# --------------------
# Simulations are often kept as one Zarr group each. ``coordinated_subsampling`` reads the same random rows from several
# arrays, and only the chunks under them. With a seed, each epoch has its own windows, whatever the number of workers.
# ``TensorStoreZarrReader`` takes the same arguments and gives the same samples.

for run in range(4):
    group = zarr.open_group(folder / "runs" / f"run_{run}.zarr", mode="w", attributes={"speed": 30.0 + run})
    group.create_array("coords", data=rng.random((20_000, 3)), chunks=(5000, 3))
    group.create_array("point_id", data=np.arange(20_000), chunks=(5000,))

subsampling = {"n_points": 100, "target_keys": ["coords", "point_id"]}
with ZarrReader(folder / "runs", coordinated_subsampling=subsampling, seed=0, dtype=None, output="numpy") as runs:
    for epoch in 0, 1, 0:
        runs.set_epoch(epoch)
        print(f"epoch {epoch} starts at the points", [int(fields["point_id"][0]) for fields, _ in runs])

reader.close()
scratch.cleanup()
