"""Opening over HTTP with latency beside hdmf-zarr 0.14, and what a conversion on Dask costs per task, byte and file.

HDMF_ZARR_PEER_PYTHON names a Python that has hdmf-zarr 0.14, with fsspec and aiohttp.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
from distributed import Client, LocalCluster

from benchmarks import workloads
from benchmarks.timing import in_new_process, timed
from hdmf_zarr import convert, verify
from hdmf_zarr.plan import cluster
from tests.servers.web import WebServer

LATENCY_SECONDS = 0.05
OPEN_SCALE, OPEN_GOAL = 0.04, 4
REPEATS = 3
ARCHIVE_BYTES, ARCHIVE_THREADS = 100e12, 256


def opening(folder, peer):
    """Each side opens the store that it wrote itself. The floor is two bare requests and a local open."""
    source = folder / "session.nwb"
    workloads.WORKLOADS["session"](source, OPEN_SCALE, np.random.default_rng(0))
    expected = in_new_process(sys.executable, "measure", "open", source)["checksum"]
    found = {}
    with WebServer(folder, latency=LATENCY_SECONDS) as server:
        for name, python in ({"ours": sys.executable} | ({"peer": peer} if peer else {})).items():
            in_new_process(python, "measure", "export", source, folder / f"{name}.zarr")
            seconds = []
            for _ in range(REPEATS):
                server.reset()
                result = in_new_process(python, "measure", "open", f"{server.url}/{name}.zarr")
                assert result["checksum"] == expected, f"{name} read other objects than HDF5"
                seconds.append(result["seconds"])
            found[name] = {
                "seconds": statistics.median(seconds),
                "requests": len(server.requests),
                "round_trips": server.round_trips,
            }
        began = time.perf_counter()
        for _ in range(2):
            urllib.request.urlopen(f"{server.url}/ours.zarr/zarr.json").read()
        waited = time.perf_counter() - began
    local = in_new_process(sys.executable, "measure", "open", folder / "ours.zarr")["seconds"]
    return found | {"floor": {"seconds": waited + local, "requests": 2, "round_trips": 2}}


def conversion(source, out, **options):
    """The time of a conversion whose values have been checked."""
    with timed(result := {}):
        report = convert(source, out, **options)
    assert all(not outcome.error and not verify(outcome.destination, outcome.source) for outcome in report.outcomes)
    shutil.rmtree(out)
    return result


def per_task(folder, client, count):
    """The same small chunks, as one task each and as a few tasks in all."""
    with h5py.File(folder / "tiny.h5", "w") as file:
        file.create_dataset("data", data=np.arange(count * 64).reshape(count, 64), chunks=(1, 64), compression=1)
    few = conversion(folder / "tiny.h5", folder / "out", client=client, shard_bytes=0)
    with mock.patch.object(cluster, "MAX_TASK_BYTES", 1):
        many = conversion(folder / "tiny.h5", folder / "out", client=client, shard_bytes=0)
    # The scheduler runs in this process, so its processor time is counted with the client's.
    return {name: (many[name] - few[name]) / count for name in many}


def per_byte(folder, client, scale):
    source, threads = folder / "ephys.nwb", sum(client.nthreads().values())
    workloads.WORKLOADS["ephys"](source, scale, np.random.default_rng(0))
    size, found = source.stat().st_size, {}
    with timed(floor := {}):
        shutil.copyfile(source, folder / "copy")
    for name, compression in ("copied", "keep"), ("recoded", "zstd"):
        there = conversion(source, folder / "out", client=client, compression=compression)["seconds"]
        here = conversion(source, folder / "out", jobs=threads, compression=compression)["seconds"]
        found[name] = {
            "source_bytes_per_thread_second": size / there / threads,
            "times_local": there / here,
            "times_file_copy": there / floor["seconds"],
        }
    return found


def per_file(folder, client, count):
    (folder / "batch").mkdir()
    for number in range(count):
        os.link(folder / "session.nwb", folder / f"batch/{number}.nwb")
    return (
        conversion(folder / "batch", folder / "out", client=client)["seconds"] * sum(client.nthreads().values()) / count
    )


def show(results):
    print(
        f"{f'open session over HTTP, {LATENCY_SECONDS * 1000:.0f} ms away':<40} seconds  requests  round trips  x ours"
    )
    for name, row in results["open"].items():
        ratio = row["seconds"] / results["open"]["ours"]["seconds"]
        label = f"hdmf-zarr 0.14 (goal: {OPEN_GOAL} x)" if name == "peer" else name
        print(f"{label:<40}{row['seconds']:8.3f}{row['requests']:10}{row['round_trips']:13}{ratio:8.2f}")
    task = results["task"]
    print(f"\none Dask task: {task['seconds'] * 1000:.1f} ms")
    print(f"processor time of the client and the scheduler for it: {task['processor_seconds'] * 1000:.1f} ms")
    print(f"one small file of a batch: {results['file_thread_seconds']:.2f} s of one thread\n")
    print(f"{'chunks':<10}MB/s a thread  x local time  x file copy  hours for 100 TB on {ARCHIVE_THREADS} threads")
    for name, row in results["bytes"].items():
        rate = row["source_bytes_per_thread_second"]
        hours = ARCHIVE_BYTES / rate / ARCHIVE_THREADS / 3600
        print(f"{name:<10}{rate / 1e6:13.0f}{row['times_local']:14.2f}{row['times_file_copy']:13.2f}{hours:33.1f}")
    tasks = ARCHIVE_BYTES / cluster.MAX_TASK_BYTES
    print(f"scheduling its {tasks:,.0f} tasks: {tasks * task['processor_seconds'] / 3600:.1f} hours, at the same time")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the work that Dask is given")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        results = {"scale": options.scale, "open": opening(folder, os.environ.get("HDMF_ZARR_PEER_PYTHON"))}
        where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": folder / "dask"}
        with LocalCluster(n_workers=2, threads_per_worker=1, **where) as local, Client(local) as client:
            per_file(folder, client, 2)  # the workers import the package
            shutil.rmtree(folder / "batch")
            results["task"] = per_task(folder, client, max(50, int(1000 * options.scale)))
            results["bytes"] = per_byte(folder, client, options.scale)
            results["file_thread_seconds"] = per_file(folder, client, max(4, int(16 * options.scale)))
    show(results)
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
