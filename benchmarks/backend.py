"""Export, write and read beside hdmf-zarr 0.14, the HDF5 backend and the floor, with the values checked.

HDMF_ZARR_PEER_PYTHON names a Python that has hdmf-zarr 0.14. `tox -e bench` sets that up.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import ROOT, in_new_process
from hdmf_zarr import verify


@dataclass(frozen=True)
class Case:
    operation: str
    workload: str
    floor: str | None

    @property
    def name(self):
        return f"{self.operation} {self.workload}"


CASES = [
    Case("export", "session", "copy"),
    Case("export", "references", "h5py"),
    Case("export", "ephys", "copy"),
    Case("export", "objects", "h5py"),
    Case("export_edited", "session", "read_copy"),
    Case("write", "references", None),
    Case("write", "objects", None),
    Case("stream", "ephys", "encode"),
    Case("open", "objects", "construct"),
    Case("resolve", "session", "resolve"),
    Case("spikes", "session", "decode"),
    Case("iterate", "session", "iterate"),
    Case("table", "session", "table"),
    Case("readall", "ephys", "decode_all"),
]


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def size_of(store):
    return sum(path.stat().st_size for path in store.rglob("*") if path.is_file())


class Bench:
    def __init__(self, folder, scale, repeats, peer):
        self.folder, self.scale, self.repeats = folder, scale, repeats
        self.pythons = {"ours": sys.executable, "peer": peer}

    def source(self, workload, scale):
        path = self.folder / f"{workload}-{scale:g}.nwb"
        if not path.exists():
            draft = path.with_name("draft.nwb")
            subprocess.run(
                [sys.executable, "-m", "benchmarks.workloads", workload, draft, str(scale)], cwd=ROOT, check=True
            )
            draft.rename(path)
        return path

    def output(self, side, operation, workload):
        return self.folder / f"{side}-{operation}-{workload}-{self.scale:g}.zarr"

    def median(self, python, module, *arguments, out=None):
        """The middle run of several, or a single run of what is slow."""
        runs = []
        while len(runs) < self.repeats and not (runs and runs[0]["seconds"] > 10):
            if out:
                remove(out)
            os.sync()
            runs.append(in_new_process(python, module, *arguments, *([out] if out else [])))
        return sorted(runs, key=lambda run: run["seconds"])[len(runs) // 2]

    def writing(self, case):
        is_export = case.operation.startswith("export")
        subject = self.source(case.workload, self.scale) if is_export else f"{case.workload}:{self.scale}"
        outputs = {side: self.output(side, case.operation, case.workload) for side in self.pythons}
        found = {}
        for side, python in self.pythons.items():
            found[side] = self.median(python, "measure", case.operation, subject, out=outputs[side])
            found[side]["bytes"] = size_of(outputs[side])
        check_store(outputs["ours"], subject if is_export else outputs["peer"], case)
        if case.floor is None:
            found["floor"] = self.median(sys.executable, "floors", "build", subject)
        elif is_export:
            found["floor"] = self.median(sys.executable, "floors", case.floor, subject, out=self.folder / "floor")
        else:
            found["floor"] = self.median(sys.executable, "floors", case.floor, outputs["ours"])
        return found

    def reading(self, case):
        source, found = self.source(case.workload, self.scale), {}
        for side, python in self.pythons.items():
            if not (store := self.output(side, "export", case.workload)).exists():
                in_new_process(python, "measure", "export", source, store)
            found[side] = self.median(python, "measure", case.operation, store)
        found["hdf5"] = self.median(sys.executable, "measure", case.operation, source)
        if len({run["checksum"] for run in found.values()}) != 1:
            sys.exit(f"{case.name}: the values differ: {found}")
        return found | {
            "floor": self.median(sys.executable, "floors", case.floor, self.output("ours", "export", case.workload))
        }

    def growth(self, case):
        found, out = {}, self.folder / "growth.zarr"
        for side, scale in ("small", self.scale), ("large", 10 * self.scale):
            source = self.source(case.workload, scale) if case.operation == "export" else f"{case.workload}:{scale}"
            found[side] = self.median(sys.executable, "measure", case.operation, source, out=out)
        if faults := verify(out, source if case.operation == "export" else None):
            sys.exit(f"{case.name}: {faults[0]}")
        remove(out)
        return found


def check_store(store, reference, case):
    faults = verify(store, against=reference)
    if case.operation == "export_edited":
        faults = [fault for fault in faults if fault.path != "/acquisition/added"]
    elif case.operation != "export":
        # Two runs give objects other ids and dates, and the peer spells the schemas in its own way.
        faults = [
            fault
            for fault in faults
            if "object_id" not in fault.problem and not fault.path.startswith(("/file_create_date", "/specifications"))
        ]
    if faults:
        sys.exit(f"{case.name}: {faults[0]}")


def describe(name, found):
    if "large" in found:
        small, large = found["small"], found["large"]
        times = (
            f"{small['seconds']:.2f} s to {large['seconds']:.2f} s ({large['seconds'] / small['seconds']:.1f} times)"
        )
        return f"{name:<22}  {times}, {small['peak_mb']} MB to {large['peak_mb']} MB"
    ours, peer = found["ours"], found["peer"]
    parts = [
        f"{name:<22}",
        f"{ours['seconds']:7.3f} s",
        f"0.14 {peer['seconds']:7.3f} s",
        f"{peer['seconds'] / ours['seconds']:6.1f} times",
    ]
    parts += [f"floor {found['floor']['seconds']:6.3f} s", f"{ours['peak_mb']:4} MB"]
    if "hdf5" in found:
        parts.append(f"HDF5 {found['hdf5']['seconds']:.3f} s")
    else:
        parts += [
            f"size {ours['bytes'] / peer['bytes']:.2f} of 0.14's",
            f"{ours['processor_seconds'] / ours['seconds']:.1f} cores",
        ]
    return "  ".join(parts)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.backend", description=__doc__)
    parser.add_argument("only", nargs="*", help="run only the cases whose names hold one of these")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--growth", action="store_true", help="compare with ten times the size, and not with the peer")
    parser.add_argument("--folder", type=Path, help="keep the inputs here for the next run")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()
    peer = os.environ.get("HDMF_ZARR_PEER_PYTHON")
    if not peer and not options.growth:
        parser.error("HDMF_ZARR_PEER_PYTHON is not set")
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).absolute()
        folder.mkdir(exist_ok=True)
        bench = Bench(folder, options.scale, options.repeats, peer)
        for case in CASES:
            is_chosen = not options.only or any(word in case.name for word in options.only)
            if is_chosen and (not options.growth or case.operation in ("export", "stream")):
                writes = case.operation.startswith(("export", "write", "stream"))
                results[case.name] = (bench.growth if options.growth else bench.writing if writes else bench.reading)(
                    case
                )
                print(describe(case.name, results[case.name]), flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
