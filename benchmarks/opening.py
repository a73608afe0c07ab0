"""Opening HDF5 over HTTP at 50 ms, and one small read: python -m benchmarks.opening [--scale S] [--json FILE]

Each run is a fresh process, with the imports that a script begins with left out of its time.
HDMF_ZARR_REMFILE_PYTHON names an interpreter with pynwb and remfile, the peer. Values are checked against h5py's.
"""

import argparse
import hashlib
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

from benchmarks.timing import in_new_process, run_as_script, timed

LATENCY_SECONDS = 0.05
#: The label, the workload, whether a cache has been filled, and the goal.
JOBS = [
    ("session, one unit's spikes", "session", False, "2 x, under 10 MB"),
    ("  again, from the cache", "session", True, "4 x, 2 requests"),
    ("chunks, one frame", "chunks", False, "30 requests, 10 MB"),
]


def small_read(nwbfile):
    """The middle unit's spike times, or the middle frame."""
    rows = nwbfile.units["spike_times"] if nwbfile.units else nwbfile.acquisition["movie"].data
    return rows[len(rows) // 2]


def expected_read(path):
    with h5py.File(path) as file:
        if "units" not in file:
            return (movie := file["acquisition/movie/data"])[len(movie) // 2]
        ends = np.r_[0, file["units/spike_times_index"][:]]
        middle = (len(ends) - 1) // 2
        return file["units/spike_times"][ends[middle] : ends[middle + 1]]


def digest(values):
    return f"{values.dtype} {values.shape} {hashlib.sha256(values.tobytes()).hexdigest()}"


def ours(result, url, cache=None):
    from hdmf_zarr import open_nwb

    with timed(result), open_nwb(url, cache=cache) as io:
        result["value"] = digest(small_read(io.read()))


def peer(result, url):
    import remfile
    from pynwb import NWBHDF5IO

    with timed(result), h5py.File(remfile.File(url), "r") as file, NWBHDF5IO(file=file, mode="r") as io:
        result["value"] = digest(small_read(io.read()))


STEPS = {step.__name__: step for step in (ours, peer)}


def measure(server, python, step, path, repeats, *arguments):
    """The median time, and the traffic of the last run."""
    seconds, expected = [], digest(expected_read(path))
    for _ in range(repeats):
        server.reset()
        result = in_new_process(python, "opening", step.__name__, f"{server.url}/{path.name}", *arguments)
        if result["value"] != expected:
            sys.exit(f"{step.__name__} read wrong values from {path.name}")
        seconds.append(result["seconds"])
    return {
        "seconds": statistics.median(seconds),
        "processor_seconds": result["processor_seconds"],
        "requests": len(server.requests),
        "round_trips": server.round_trips,
        # remfile asks for the whole file to learn its size, and hangs up.
        "bytes": sum(request.sent_bytes for request in server.requests if "range" in request.headers),
    }


def compare(folder, repeats):
    """``folder`` holds a file for each workload."""
    from tests.servers.web import WebServer

    results, theirs, python = {}, {}, os.environ.get("HDMF_ZARR_REMFILE_PYTHON")
    with WebServer(folder, latency=LATENCY_SECONDS) as server, tempfile.TemporaryDirectory() as cache:
        for label, workload, is_cached, goal in JOBS:
            path, arguments = folder / f"{workload}.nwb", [cache] * is_cached
            if is_cached:
                measure(server, sys.executable, ours, path, 1, cache)
            if python and workload not in theirs:
                theirs[workload] = measure(server, python, peer, path, repeats)
            found = measure(server, sys.executable, ours, path, repeats, *arguments)
            results[label] = {"ours": found, "peer": theirs.get(workload), "goal": goal}
    return results


def report(results):
    print(f"{'':<30}{'seconds':>8}{'processor':>11}{'requests':>10}{'round trips':>13}{'MB':>7}{'peer/ours':>11}  goal")
    for label, job in results.items():
        ratio = f"{job['peer']['seconds'] / job['ours']['seconds']:.1f}" if job["peer"] else "not run"
        for name, row, end in (
            (label, job["ours"], f"{ratio:>11}  {job['goal']}"),
            ("  pynwb on remfile", job["peer"], ""),
        ):
            if row:
                traffic = f"{row['requests']:>10}{row['round_trips']:>13}{row['bytes'] / 1e6:>7.1f}"
                print(f"{name:<30}{row['seconds']:>8.3f}{row['processor_seconds']:>11.3f}{traffic}{end}")


def main():
    from benchmarks import workloads

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sizes of the files")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--repeats", type=int, default=3, help="take the median of this many runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        for name in {job[1] for job in JOBS}:
            workloads.WORKLOADS[name](folder / f"{name}.nwb", options.scale, np.random.default_rng(0))
        results = compare(folder, options.repeats)
    report(results)
    if options.json:
        options.json.write_text(json.dumps({"scale": options.scale, **results}, indent=2) + "\n")


if __name__ == "__main__":
    run_as_script(STEPS, __doc__) if STEPS.keys() & sys.argv[1:2] else main()
