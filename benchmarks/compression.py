"""Size and speed of each compression: python -m benchmarks.compression [--signals FOLDER] [--megabytes N] [--json FILE]

Sizes are of the recordings in FOLDER (``*.npy``, time first; by default ``../shared/data/signals``), beside shuffled
gzip and the best layout that a search of its own finds. Rates are in raw bytes, on each recording repeated to N MB and
gzipped in HDF5. A conversion's is over CPU time, so it is for one core. A read's is over the time that passes, and
then over CPU time.
"""

import argparse
import itertools
import json
import math
import shutil
import tempfile
import time
import warnings
import zlib
from importlib.util import find_spec
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import zarr

from benchmarks.timing import ROOT
from hdmf_zarr import ZarrIO, convert

MIB = 1 << 20
SIGNALS = ROOT.parent / "shared" / "data" / "signals"
MIN_SHARE, MIN_CONVERSION_RATE, MIN_READ_RATIO = 0.98, 60, 2
SETTINGS = ("small", "smallest") if find_spec("pcodec") else ("small",)


def pieces(values, chunks):
    """Padded with zeros, as a store pads them."""
    for corner in itertools.product(*(range(0, n, step) for n, step in zip(values.shape, chunks, strict=True))):
        part = values[tuple(slice(start, start + step) for start, step in zip(corner, chunks, strict=True))]
        yield np.pad(part, [(0, step - n) for step, n in zip(chunks, part.shape, strict=True)])


def chunk_shapes(values):
    """Of 1 MiB, with the other axes whole or cut into 2, 3, 4, 6, 8 or 12. Time fills the rest, or is cut evenly."""
    shapes = []
    for parts in 1, 2, 3, 4, 6, 8, 12:
        others = tuple(-(-length // parts) for length in values.shape[1:])
        steps = min(len(values), max(1, MIB // values.itemsize // math.prod(others)))
        if steps * math.prod(others) * values.itemsize >= min(values.nbytes, MIB // 2):
            shapes += [(steps, *others), (-(-len(values) // -(-len(values) // steps)), *others)]
    return list(dict.fromkeys(shapes))


def best_by_hand(values, level):
    """Every combination on the whole recording, with numcodecs alone. Gives the least size for each setting."""
    methods = ("zstd", level), ("lz4", level), ("zlib", min(level, 5))
    codecs = [numcodecs.Blosc(name, clevel, shuffle) for name, clevel in methods for shuffle in range(3)]
    if "smallest" in SETTINGS and values.itemsize > 1:
        codecs.append(numcodecs.PCodec())
    found = []
    for chunks, order in itertools.product(chunk_shapes(values), itertools.permutations(range(values.ndim))):
        flat = [np.ascontiguousarray(piece.transpose(order)) for piece in pieces(values, chunks)]
        found += [(sum(len(codec.encode(piece)) for piece in flat), chunks, order, codec) for codec in codecs]
    core = [item for item in found if item[-1].codec_id == "blosc"]
    return {name: min(among, key=lambda item: item[0]) for name, among in (("small", core), ("smallest", found))}


def row_chunks(values):
    return min(len(values), max(1, MIB // values[0].nbytes)), *values.shape[1:]


def gzip_size(values):
    shuffle, rows = numcodecs.Shuffle(values.itemsize), row_chunks(values)[0]
    return sum(len(zlib.compress(shuffle.encode(values[at : at + rows]), 4)) for at in range(0, len(values), rows))


def seconds(work):
    """On the clock and of CPU time, each the least of three runs."""
    times = []
    for _ in range(3):
        start = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return np.min(times, axis=0)


def converted(source, store, compression, values):
    shutil.rmtree(store, ignore_errors=True)
    convert(source, store, compression=compression, any_hdf5=True)
    if values is not None and zarr.open_array(store / "data", mode="r")[...].tobytes() != values.tobytes():
        raise SystemExit(f"{compression} has altered values")
    return sum(path.stat().st_size for path in (store / "data").glob("c*"))


def sizes(folder, values, level):
    with h5py.File(source := folder / "plain.h5", "w") as file:
        file["data"] = values
    hand, results = best_by_hand(values, level), {}
    rivals = {"keep": (gzip_size(values), "shuffled gzip 4"), **{name: hand[name] for name in SETTINGS}}
    for name, (size, *layout) in rivals.items():
        ours = converted(source, folder / "store", name, values)
        results[name] = {"ratio": values.nbytes / ours, "rival_ratio": values.nbytes / size, "rival": repr(layout)}
    return results


def lengthened(values, megabytes):
    """Each repeat has its channels or columns moved on, and is raised by one, so that no codec finds it again."""
    count = max(1, round(megabytes * 1e6 / values.nbytes))
    return np.concatenate([np.roll(values, 37 * n, -1) + values.dtype.type(n % 100) for n in range(count)])


def rates(folder, values):
    source, store, results = folder / "gzip.h5", folder / "store", {}
    with h5py.File(source, "w") as file:
        file.create_dataset("data", data=values, chunks=row_chunks(values), compression=4, shuffle=True)

    def read_hdf5():
        with h5py.File(source) as file:
            return file["data"][...]

    def read_store():
        with ZarrIO(store, "r") as io:
            return io._file["data"][...]

    megabytes = values.nbytes / 1e6
    for name in SETTINGS:
        _, writing = seconds(lambda name=name: converted(source, store, name, None))
        if not np.array_equal(read_store(), values, equal_nan=True):
            raise SystemExit(f"{name} has altered values")
        reading, peer = ((megabytes / seconds(work)).tolist() for work in (read_store, read_hdf5))
        results[name] = {"convert": megabytes / writing, "read": reading, "h5py": peer}
    return results


def report(name, found):
    def verdict(is_met):
        return "met" if is_met else "MISSED"

    print(name)
    for setting, size in found["sizes"].items():
        share = size["ratio"] / size["rival_ratio"]
        print(f"  {setting:<9} ratio {size['ratio']:.3f}, {share:.3f} of {size['rival_ratio']:.3f}: ", end="")
        print(f"{verdict(share >= MIN_SHARE)}  {size['rival']}")
    for setting, rate in found["rates"].items():
        goal = f": {verdict(rate['convert'] >= MIN_CONVERSION_RATE)}" if setting == "small" else ""
        ratio, for_one_core = np.divide(rate["read"], rate["h5py"])
        print(f"  {setting:<9} converts at {rate['convert']:.0f} MB/s{goal}; ", end="")
        print(f"reads at {rate['read'][0]:.0f} MB/s, {ratio:.1f} times h5py's: ", end="")
        print(f"{verdict(ratio >= MIN_READ_RATIO)} ({for_one_core:.1f} times for one core)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--signals", type=Path, default=SIGNALS, metavar="FOLDER", help="where the recordings are")
    parser.add_argument("--megabytes", type=float, default=200, metavar="N", help="the size at which rates are taken")
    parser.add_argument("--level", type=int, default=5, help="Blosc's level in the layouts made by hand")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Numcodecs codecs")
    if not (paths := sorted(options.signals.glob("*.npy"))):
        print(f"skipped: there are no recordings in {options.signals}")
    results = {}
    for path in paths:
        values = np.ascontiguousarray(np.load(path))
        with tempfile.TemporaryDirectory() as name:
            found = {"sizes": sizes(Path(name), values, options.level)}
            results[path.stem] = found | {"rates": rates(Path(name), lengthened(values, options.megabytes))}
        report(path.stem, results[path.stem])
    if options.json:
        options.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
