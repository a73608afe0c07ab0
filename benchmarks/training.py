"""Shuffled windows of `cohort`: spike counts a second, and the bytes that an epoch of its LFP fetches over HTTP.

HDMF_ZARR_TORCH_BRAIN_PYTHON names a Python that has torch_brain. Tensors and workers are measured if torch is there.
"""

import argparse
import json
import os
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import h5py
import numpy as np

from benchmarks import workloads
from benchmarks.spike_rates import DURATION, READERS
from benchmarks.timing import in_new_process
from hdmf_zarr import DiskCache, convert, set_cache_size
from hdmf_zarr.samples import ChunkBatchSampler, NWBWindowReader, ShardedBatchSampler
from tests.servers.web import WebServer

BATCH_SIZE, LFP_RATE, SMALL_MEMORY = 32, 250, 1 << 20


def rates(folder):
    reader = NWBWindowReader(sorted((folder / "stores").iterdir()), spikes="units", duration=DURATION, output="numpy")
    windows = [(at, n, reader[at][1]["start_time"]) for n, own in enumerate(reader.session_indices) for at in own]
    np.save(folder / "windows.npy", np.random.default_rng(0).permutation(windows))
    found = {}
    for name in READERS:
        python = os.environ.get("HDMF_ZARR_TORCH_BRAIN_PYTHON") if "torch_brain" in name else sys.executable
        if python and ("tensors" not in name or find_spec("torch")):
            found[name] = result = in_new_process(python, "spike_rates", name, folder)
            result["share_of_sorted_arrays"] = round(result["per_second"] / found["sorted arrays"]["per_second"], 4)
            print(f"{name:<30}{result}", flush=True)
    return found


def shares_fetched(folder, sampler_class, workers, share_of_disk, epochs):
    """Of the stored size of the arrays, with the opening counted in the first epoch."""
    stores, lfp = sorted((folder / "stores").iterdir()), []
    stored = sum(path.stat().st_size for store in stores for path in (store / "acquisition/lfp/data").rglob("c*"))
    for path in sorted((folder / "cohort").iterdir()):
        with h5py.File(path) as file:
            lfp.append(file["acquisition/lfp/data"][:, 0])
    with WebServer(folder / "stores") as web, tempfile.TemporaryDirectory() as scratch:
        urls, cache = [f"{web.url}/{store.name}" for store in stores], DiskCache(scratch, int(stored * share_of_disk))
        reader = NWBWindowReader(urls, "lfp", duration=4 * DURATION, cache=cache, dtype=None, output="numpy")
        sampler, shares = sampler_class(reader, BATCH_SIZE), []
        for epoch in range(epochs):
            sampler.set_epoch(epoch)
            batches = map(reader.__getitems__, sampler)
            if workers:
                from torch.utils.data import DataLoader

                batches = DataLoader(reader, batch_sampler=sampler, num_workers=workers, collate_fn=list)
            for batch in batches:
                for fields, metadata in batch:
                    rows = slice(*(round(metadata[end] * LFP_RATE) for end in ("start_time", "stop_time")))
                    np.testing.assert_array_equal(fields["lfp"][:, 0], lfp[urls.index(metadata["source_file"])][rows])
            shares.append(round(sum(request.sent_bytes for request in web.requests) / stored, 5))
            web.reset()
    return shares


def traffic(folder):
    set_cache_size(SMALL_MEMORY)
    cases = {
        "shuffled": (ShardedBatchSampler, 0, 2, 2),
        "shuffled, 4 workers": (ShardedBatchSampler, 4, 2, 2),
        "shuffled, disk of a quarter": (ShardedBatchSampler, 0, 0.25, 1),
        "moving set, disk of a quarter": (ChunkBatchSampler, 0, 0.25, 2),
        "moving set, disk of a quarter, 4 workers": (ChunkBatchSampler, 4, 0.25, 2),
    }
    found = {}
    for name, case in cases.items():
        if not case[1] or find_spec("torch"):
            found[name] = shares_fetched(folder, *case)
            print(f"{name:<42}times the arrays, by epoch: {found[name]}", flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of sessions")
    parser.add_argument("--only", choices=["rates", "traffic"])
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    results = {"scale": options.scale}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        workloads.WORKLOADS["cohort"](folder / "cohort", options.scale, np.random.default_rng(0))
        assert not convert(folder / "cohort", folder / "stores").failures
        results |= {part.__name__: part(folder) for part in (rates, traffic) if options.only in (None, part.__name__)}
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
