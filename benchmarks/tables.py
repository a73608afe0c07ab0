"""Filtering the units of `cohort` and fetching their spike times, on disk and over HTTP, beside lazynwb.

HDMF_ZARR_LAZYNWB_PYTHON names a Python that has lazynwb.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks import workloads
from benchmarks.timing import in_new_process
from hdmf_zarr import convert
from tests.servers.certificates import self_signed
from tests.servers.web import WebServer

LATENCY_SECONDS = 0.05
GOALS = {"disk": {"stores": 4, "HDF5": 2}, "HTTP": {"stores": 4, "HDF5": 1.5}, "HTTPS": {"stores": 4, "HDF5": 1.5}}
#: lazynwb's functions that can read from each. It always reads the HDF5 files, and the quicker one counts.
PEER_READERS = {"disk": ["scan_nwb", "get_df"], "HTTP": ["get_df"], "HTTPS": ["scan_nwb", "get_df"]}


def cold(python, reader, places, certificate):
    """In a new process with an empty home, where lazynwb would find what it had cached."""
    with tempfile.TemporaryDirectory() as home:
        environment = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "TMPDIR"], home) | {"AWS_EC2_METADATA_DISABLED": "true"}
        environment |= dict.fromkeys(["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"], certificate)
        with mock.patch.dict(os.environ, environment):
            return in_new_process(python, "cohort_query", reader, *places)


def measure(folder, peer, repeats):
    """The run of median length for each reader and place. The readers take turns, so a slow spell hits them all."""
    certificate, context = self_signed(folder)
    judge = cold(sys.executable, "pynwb", sorted((folder / "cohort").iterdir()), certificate)
    results = {}
    for where in GOALS:
        readers = {"stores": (sys.executable, "ours", "stores"), "HDF5": (sys.executable, "ours", "cohort")}
        readers |= {name: (peer, name, "cohort") for name in PEER_READERS[where] if peer}
        runs = {name: [] for name in readers}
        with WebServer(folder, latency=LATENCY_SECONDS, tls=context if where == "HTTPS" else None) as server:
            root = folder if where == "disk" else server.url
            for name, (python, reader, part) in [*readers.items()] * repeats:
                server.reset()
                places = [f"{root}/{part}/{file}" for file in sorted(os.listdir(folder / part))]
                run = cold(python, reader, places, certificate)
                assert run["checksum"] == judge["checksum"], f"{name} on {where} gave other values than pynwb"
                sent = sum(request.sent_bytes for request in server.requests)
                runs[name].append(run | {"requests": len(server.requests), "megabytes": sent / 1e6})
        results[where] = {name: sorted(runs[name], key=lambda run: run["seconds"])[repeats // 2] for name in runs}
    results["disk"]["pynwb"] = judge | {"requests": 0, "megabytes": 0}
    return results


def show(results):
    print(f"{'':<16}seconds  processor  peak MB  requests  MB fetched  x lazynwb  goal")
    for where, rows in results.items():
        peer = min((rows[name]["seconds"] for name in PEER_READERS[where] if name in rows), default=math.nan)
        for name, row in rows.items():
            print(
                f"{where:<6}{name:<10}{row['seconds']:7.2f}{row['processor_seconds']:11.2f}{row['peak_mb']:9}"
                f"{row['requests']:10}{row['megabytes']:12.0f}{peer / row['seconds']:11.1f}"
                f"{GOALS[where].get(name, ''):>6}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of sessions")
    parser.add_argument("--repeats", type=int, default=3, metavar="N")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        workloads.WORKLOADS["cohort"](folder / "cohort", options.scale, np.random.default_rng(0))
        assert not convert(folder / "cohort", folder / "stores").failures
        results = measure(folder, os.environ.get("HDMF_ZARR_LAZYNWB_PYTHON"), options.repeats)
    show(results)
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
