"""Samples a second from a folder of Zarr groups: python -m benchmarks.samples [--scale S] [--json FILE]

Each reader takes the same random window of rows from three arrays of a sample, and a fourth array whole.
The baseline lists the group and opens its arrays with TensorStore for every sample, in one shared context.
The floor keeps them open, and only reads.
The readers take turns epoch by epoch, so that a busy machine slows them alike. An epoch reads one window of each
sample, so a cache fills only slowly: the first epoch, the next ones, and those after the 60th are reported apart.

HDMF_ZARR_PHYSICSNEMO_PYTHON names a Python with PhysicsNeMo and this package's dependencies. Everything then runs
there, with the peer, PhysicsNeMo's own reader, and beside it ours with tensors. The others give NumPy arrays.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorstore
import zarr

import hdmf_zarr
from hdmf_zarr.runtime.threads import usable_cores
from hdmf_zarr.samples import TensorStoreZarrReader, ZarrReader

TARGETS = ["coords", "fields", "areas"]
#: By the groups and the size of the window, how many times the baseline's rate single reads are to reach.
GOALS = {("zstd", 1_000): 3.0, ("zstd", 50_000): 1.7, ("uncompressed", 1_000): 15.0}
#: The epochs that are timed. In those between them, only our readers read.
STAGES = {"epoch 1": range(1, 2), "epochs 2-5": range(2, 6), "epochs 61-64": range(61, 65)}
BATCH_SIZE = 16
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
        # PhysicsNeMo's windows go on from the last row to the first.
        expected = values.take(range(start, start + n_points), 0, mode="wrap") if name in TARGETS else values
        np.testing.assert_array_equal(fields[name], expected, strict=True)
    np.testing.assert_equal(fields["speed"], group.attrs["speed"])


def singly(reader):
    return lambda indices: (reader[index] for index in indices)


def in_batches(reader):
    def read(indices):
        for first in range(0, len(indices), BATCH_SIZE):
            yield from reader.__getitems__(indices[first : first + BATCH_SIZE])

    return read


def new_readers(folder, n_points, with_physicsnemo, scratch):
    """The others' readers, and ours."""
    window = {"coordinated_subsampling": {"n_points": n_points, "target_keys": TARGETS}}

    def ours(reader_class, **arguments):
        # Readers share the default cache, so each gets the groups under a path of its own.
        copy = shutil.copytree(folder, Path(tempfile.mkdtemp(dir=scratch), "groups"), copy_function=os.link)
        return reader_class(copy, **{"output": "numpy"} | window | arguments)

    others = {"baseline": ReopeningBaseline, "zarr-python": PlainZarr, "floor: open handles": OpenHandles}
    others, own = {name: singly(peer(folder, n_points)) for name, peer in others.items()}, {}
    for reader_class in TensorStoreZarrReader, ZarrReader:
        name = reader_class.__name__
        own[name] = singly(ours(reader_class))
        own[f"{name}, batches of {BATCH_SIZE}"] = in_batches(ours(reader_class))
        own[f"{name}, 10 MB of cache"] = singly(ours(reader_class, cache_bytes_limit=10_000_000))
        own[f"{name}, no open handles"] = singly(ours(reader_class, max_open_samples=0))
    if with_physicsnemo:
        from physicsnemo import datapipes

        others["PhysicsNeMo"] = singly(datapipes.TensorStoreZarrReader(folder, **window))
        own["TensorStoreZarrReader, tensors"] = singly(ours(TensorStoreZarrReader, output="torch"))
    return others, own


def rates(folder, n_points, options, clock):
    """By reader and stage, the median over the epochs of the samples a second."""
    found, order = {}, list(range(len(list(folder.glob("*.zarr")))))
    stage_of = {epoch: stage for stage, epochs in STAGES.items() for epoch in epochs}
    for _ in range(options.repeats):
        others, own = new_readers(folder, n_points, options.physicsnemo, folder.parent)
        for epoch in range(1, max(stage_of) + 1):
            for name, read in (others | own if epoch in stage_of else own).items():
                if epoch not in stage_of and "10 MB" in name:
                    continue  # it is full already
                random.shuffle(order)
                began = clock()
                for sample in read(order):
                    last = sample
                rate = len(order) / (clock() - began)
                if epoch in stage_of:
                    found.setdefault(name, {}).setdefault(stage_of[epoch], []).append(rate)
                if epoch in (1, max(stage_of)):
                    check(folder, order[-1], last[0], n_points)
        del others, own, read  # and with them the default cache
    return {name: {stage: statistics.median(found[name][stage]) for stage in STAGES} for name in found}


def uncompressed_copy(source, target):
    for path in source.glob("*.zarr"):
        group = zarr.open_group(path, mode="r")
        copy = zarr.open_group(target / path.name, mode="w", attributes=dict(group.attrs))
        for name, array in group.arrays():
            copy.create_array(name, data=array[...], chunks=array.chunks, compressors=None)


def report(title, found):
    peers = [name for name in ("baseline", "PhysicsNeMo") if name in found]
    print(f"\n{title}: samples/s (x {', x '.join(peers)})")
    print(" " * 42 + "".join(f"{stage:>24}" for stage in STAGES))
    for name, stages in found.items():
        ratios = {stage: ", ".join(f"{stages[stage] / found[peer][stage]:.2f}" for peer in peers) for stage in STAGES}
        print(f"{name:<42}" + "".join(f"{f'{stages[stage]:.0f} ({ratios[stage]})':>24}" for stage in STAGES))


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
    parser.add_argument("--repeats", type=int, default=3, help="how often to start again with new readers")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a machine that is busy")
    options = parser.parse_args()
    if (python := os.environ.get("HDMF_ZARR_PHYSICSNEMO_PYTHON")) and not options.physicsnemo:
        environment = os.environ | {"PYTHONPATH": str(Path(hdmf_zarr.__file__).parents[1])}
        sys.exit(subprocess.call([python, "-m", "benchmarks.samples", *sys.argv[1:], "--physicsnemo"], env=environment))
    clock = time.process_time if options.cpu else time.perf_counter
    random.seed(0)
    results = {"scale": options.scale, "cpu_time": options.cpu, "windows": []}
    with tempfile.TemporaryDirectory() as scratch:
        results["many_groups"] = many_groups(Path(scratch, "many"), max(10, int(MANY_GROUPS * options.scale)))
        from benchmarks import workloads  # only now, so that pynwb is not counted in the memory above

        workloads.samples(Path(scratch, "zstd"), options.scale, np.random.default_rng(0))
        uncompressed_copy(Path(scratch, "zstd"), Path(scratch, "uncompressed"))
        for (groups, n_points), goal in GOALS.items():
            found = rates(Path(scratch, groups), n_points, options, clock)
            results["windows"].append({"groups": groups, "points": n_points, "goal": goal, "samples_per_second": found})
            report(f"{groups}, {n_points:,} points (goal: {goal} x baseline)", found)
    print()
    for name, value in results["many_groups"].items():
        print(f"{name.replace('_', ' '):<42}{'unknown' if value is None else round(value, 2):>9}")
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
