"""Processes that each fill a part of one reserved array: python -m benchmarks.regions [--megabytes N]

Each opens the store with r+, assigns its rows in blocks, and closes it. The time runs from when all have imported the
package until the last has committed. Each is held to one core, as a cluster's job is, since one would use them all.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time

import numpy as np
from hdmf.build import DatasetBuilder, GroupBuilder

from hdmf_zarr import ZarrDataIO, ZarrIO, verify

CHANNELS, BLOCK_ROWS = 384, 30_000
BLOCK = np.random.default_rng(0).normal(0, 20, (BLOCK_ROWS, CHANNELS)).astype("i2")


def fill(store, blocks, cores, barrier):
    os.sched_setaffinity(0, cores)
    barrier.wait()
    with ZarrIO(store, "r+") as io:
        data = io._file["data"]
        for number in blocks:
            data[number * BLOCK_ROWS : (number + 1) * BLOCK_ROWS] = BLOCK + np.int16(number)


def seconds_to_fill(blocks, cores_of_each):
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        store, barrier = f"{folder}/store.zarr", context.Barrier(len(cores_of_each) + 1)
        with ZarrIO(store, "w") as io:
            reserved = ZarrDataIO(shape=(blocks * BLOCK_ROWS, CHANNELS), dtype="i2")
            io.write_builder(GroupBuilder("root", datasets=[DatasetBuilder("data", reserved)]))
        parts = zip(np.array_split(range(blocks), len(cores_of_each)), cores_of_each, strict=True)
        jobs = [context.Process(target=fill, args=(store, part.tolist(), cores, barrier)) for part, cores in parts]
        for job in jobs:
            job.start()
        barrier.wait()
        start = time.perf_counter()
        for job in jobs:
            job.join()
        seconds = time.perf_counter() - start
        with ZarrIO(store, "r") as io:
            for number in range(blocks):
                found = io._file["data"][number * BLOCK_ROWS : (number + 1) * BLOCK_ROWS]
                assert np.array_equal(found, BLOCK + np.int16(number)), f"block {number} is wrong"
        assert verify(store) == []
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    blocks = -(-options.megabytes * 10**6 // BLOCK.nbytes)
    first, second = sorted(os.sched_getaffinity(0))[:2]
    ways = {
        "one process on one core": [{first}],
        "two processes on a core each": [{first}, {second}],
        "one process on two cores": [{first, second}],
    }
    runs = [{name: seconds_to_fill(blocks, cores) for name, cores in ways.items()} for _ in range(options.repeats)]
    seconds = {name: statistics.median(run[name] for run in runs) for name in ways}
    for name, taken in seconds.items():
        ratio = seconds["one process on one core"] / taken
        print(f"{name:30} {taken:6.2f} s {blocks * BLOCK.nbytes / taken / 1e6:6.0f} MB/s {ratio:5.2f} times")


if __name__ == "__main__":
    main()
