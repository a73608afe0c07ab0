"""Samples a second from a folder of Zarr groups: python -m benchmarks.samples [--scale S] [--json FILE]

Each reader takes the same random window of rows from three arrays of a sample, and a fourth array whole.
The baseline lists the group and opens its arrays with TensorStore for every sample, in one shared context.
The floor keeps them open, and only reads.
The readers take turns in short rounds, so that a busy machine slows them alike. They give NumPy arrays, but with
--physicsnemo that package's reader is timed too, and beside it ours with tensors.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorstore
import zarr

from hdmf_zarr.runtime.threads import usable_cores
from hdmf_zarr.samples import TensorStoreZarrReader, ZarrReader

TARGETS = ["coords", "fields", "areas"]
#: By the size of the window, how many times the baseline's rate single reads are to reach.
GOALS = {1_000: 3.0, 50_000: 1.7}
ROUNDS, SAMPLES_PER_ROUND, BATCH_SIZE = 15, 32, 16
MANY_GROUPS = 10_000


def open_array(node, context):
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(node)}}
    return tensorstore.open(spec, read=True, context=context)


class Peer:
    def __init__(self, folder, n_points):
        self.groups, self.n_points = sorted(folder.glob("*.zarr")), n_points

    def __len__(self):
        return len(self.groups)

    def rows(self, arrays):
        start = random.randint(0, arrays[TARGETS[0]].shape[0] - self.n_points)
        return {name: slice(start, start + self.n_points) if name in TARGETS else ... for name in arrays}


class ReopeningBaseline(Peer):
    def __init__(self, folder, n_points):
        super().__init__(folder, n_points)
        self.context = tensorstore.Context(
            {
                "cache_pool": {"total_bytes_limit": 10_000_000},
                "data_copy_concurrency": {"limit": 72},
                "file_io_concurrency": {"limit": 72},
            }
        )

    def __getitem__(self, index):
        def document(node):
            return json.loads((node / "zarr.json").read_bytes())

        group = self.groups[index]
        nodes = [node for node in group.iterdir() if node.is_dir() and document(node)["node_type"] == "array"]
        opening = {node.name: open_array(node, self.context) for node in nodes}
        arrays = {name: future.result() for name, future in opening.items()}
        reading = {name: arrays[name][rows].read() for name, rows in self.rows(arrays).items()}
        fields = {name: np.asarray(value, "f4") for name, value in document(group)["attributes"].items()}
        return fields | {name: np.asarray(future.result(), "f4") for name, future in reading.items()}, {}


class OpenHandles(Peer):
    """The least that TensorStore can do: read from handles that are open, and notice no change."""

    def __init__(self, folder, n_points):
        super().__init__(folder, n_points)
        context = tensorstore.Context({"data_copy_concurrency": {"limit": usable_cores()}})
        self.arrays = [
            {name: open_array(group / name, context).result() for name in (*TARGETS, "params")} for group in self.groups
        ]
        self.attributes = [dict(zarr.open_group(group, mode="r").attrs) for group in self.groups]

    def __getitem__(self, index):
        arrays = self.arrays[index]
        reading = {name: arrays[name][rows].read() for name, rows in self.rows(arrays).items()}
        return self.attributes[index] | {name: future.result() for name, future in reading.items()}, {}


class PlainZarr(Peer):
    def __getitem__(self, index):
        group = zarr.open_group(self.groups[index], mode="r")
        arrays = dict(group.arrays())
        fields = {name: np.asarray(value, "f4") for name, value in group.attrs.items()}
        return fields | {name: np.asarray(arrays[name][rows], "f4") for name, rows in self.rows(arrays).items()}, {}


def check(folder, index, fields, n_points):
    """Stop unless the fields are one window of what zarr-python reads."""
    fields = {name: np.asarray(values) for name, values in fields.items()}
    group = zarr.open_group(sorted(folder.glob("*.zarr"))[index], mode="r")
    stored = {name: array[...] for name, array in group.arrays()}
    start = np.flatnonzero((stored["fields"] == fields["fields"][0]).all(axis=1))[0]
    for name, values in stored.items():
        expected = values[start : start + n_points] if name in TARGETS else values
        np.testing.assert_array_equal(fields[name], expected, strict=True)
    np.testing.assert_equal(fields["speed"], group.attrs["speed"])


def singly(reader):
    return lambda indices: (reader[index] for index in indices)


def in_batches(reader):
    def read(indices):
        for first in range(0, len(indices), BATCH_SIZE):
            yield from reader.__getitems__(indices[first : first + BATCH_SIZE])

    return read


def rates(folder, n_points, with_physicsnemo):
    """The median over the rounds of each reader's samples a second."""
    window = {"coordinated_subsampling": {"n_points": n_points, "target_keys": TARGETS}}
    arguments = window | {"output": "numpy"}
    baseline = ReopeningBaseline(folder, n_points)
    readers = {"baseline": singly(baseline), "zarr-python": singly(PlainZarr(folder, n_points))}
    readers["floor: open handles"] = singly(OpenHandles(folder, n_points))
    for reader_class in TensorStoreZarrReader, ZarrReader:
        name = reader_class.__name__
        readers[name] = singly(reader_class(folder, **arguments))
        readers[f"{name}, batches of {BATCH_SIZE}"] = in_batches(reader_class(folder, **arguments))
        readers[f"{name}, no open handles"] = singly(reader_class(folder, max_open_samples=0, **arguments))
    if with_physicsnemo:
        from physicsnemo.datapipes.readers import tensorstore_zarr

        readers["PhysicsNeMo"] = singly(tensorstore_zarr.TensorStoreZarrReader(folder, **window))
        readers["TensorStoreZarrReader, tensors"] = singly(TensorStoreZarrReader(folder, **window))
    found = {name: [] for name in readers}
    for _ in range(ROUNDS):
        for name, read in readers.items():
            indices = random.choices(range(len(baseline)), k=SAMPLES_PER_ROUND)
            began = time.perf_counter()
            for sample in read(indices):
                last = sample
            found[name].append(len(indices) / (time.perf_counter() - began))
            if name != "PhysicsNeMo":
                check(folder, indices[-1], last[0], n_points)
    return {name: statistics.median(values) for name, values in found.items()}


def resident_megabytes():
    statm = Path("/proc/self/statm")
    return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6 if statm.exists() else None


def many_groups(folder, count):
    """What construction takes, and the memory in use after a tenth of the samples and after all."""
    first = zarr.open_group(folder / "template", mode="w", attributes={"speed": 30.0})
    values = np.arange(3000, dtype="f4").reshape(1000, 3)
    for name in "coords", "fields":
        first.create_array(name, data=values, chunk_key_encoding={"name": "default", "separator": "."})
    for number in range(count):
        shutil.copytree(folder / "template", folder / f"{number:05}.zarr", copy_function=os.link)
    began = time.perf_counter()
    reader = TensorStoreZarrReader(folder, output="numpy")
    result = {"groups": len(reader), "construction_seconds": time.perf_counter() - began}
    for fields, metadata in reader:
        np.testing.assert_array_equal(fields["coords"], values)
        if metadata["index"] == count // 10:
            result["megabytes_after_a_tenth"] = resident_megabytes()
    return result | {"megabytes_after_all": resident_megabytes()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of groups")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--physicsnemo", action="store_true", help="also time PhysicsNeMo, which must be installed")
    options = parser.parse_args()
    random.seed(0)
    results = {"scale": options.scale, "windows": {}}
    with tempfile.TemporaryDirectory() as scratch:
        results["many_groups"] = many_groups(Path(scratch, "many"), max(10, int(MANY_GROUPS * options.scale)))
        folder = Path(scratch, "samples")
        from benchmarks import workloads  # only now, so that pynwb is not counted in the memory above

        workloads.samples(folder, options.scale, np.random.default_rng(0))
        for n_points, goal in GOALS.items():
            found = rates(folder, n_points, options.physicsnemo)
            ratios = {name: rate / found["baseline"] for name, rate in found.items()}
            results["windows"][n_points] = {"goal": goal, "samples_per_second": found, "times_baseline": ratios}
            print(f"\n{f'{n_points:,} points (goal: {goal} x baseline)':<42}samples/s  x baseline  x zarr-python")
            for name, rate in found.items():
                print(f"{name:<42}{rate:9.0f}{ratios[name]:12.2f}{rate / found['zarr-python']:15.2f}")
    print()
    for name, value in results["many_groups"].items():
        print(f"{name.replace('_', ' '):<42}{'unknown' if value is None else round(value, 2):>9}")
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
