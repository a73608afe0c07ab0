"""Random reads of a few rows, beside HDF5: python -m benchmarks.rows [--scale S]

The store is converted from a gzipped HDF5 file, so both have the same chunks and the same compression. The figures are
microseconds of processor time for one read, with each library's default cache, over an array of 460 MB.
"""

import argparse
import tempfile
import time

import h5py
import numpy as np

from hdmf_zarr import ZarrIO, convert

CHANNELS = 384
LAYOUTS = {
    "gzip, chunks of 100 rows": {"chunks": (100, CHANNELS), "compression": "gzip", "shuffle": True},
    "gzip, chunks of 8192 by 64": {"chunks": (8192, 64), "compression": "gzip", "shuffle": True},
    "uncompressed, contiguous": {},
}


def cost(array, starts, count, expected):
    keys = [start if count == 1 else slice(start, start + count) for start in starts]
    begun = time.process_time()
    found = [array[key] for key in keys]
    taken = time.process_time() - begun
    assert all(np.array_equal(values, expected[key]) for key, values in zip(keys, found, strict=True))
    return 1e6 * taken / len(keys)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    rows, random = int(600_000 * parser.parse_args().scale), np.random.default_rng(0)
    values = np.tile(random.normal(0, 20, (10_007, CHANNELS)).astype("i2"), (rows // 10_007 + 1, 1))[:rows]
    print(f"{'HDF5':28}{'store':8}{'rows':>5}{'h5py':>9}{'here':>9}{'ratio':>7}")
    for name, layout in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            with h5py.File(f"{folder}/a.h5", "w") as file:
                file.create_dataset("data", data=values, **layout)
            for compression in ["keep"] if layout else ["keep", "none"]:
                convert(f"{folder}/a.h5", f"{folder}/a.zarr", compression=compression, overwrite=True)
                for count in 1, 100:
                    starts = random.integers(rows - count, size=100 if "8192" in name else 1000).tolist()
                    with h5py.File(f"{folder}/a.h5") as file, ZarrIO(f"{folder}/a.zarr", "r") as io:
                        theirs, ours = (cost(root["data"], starts, count, values) for root in (file, io._file))
                    print(f"{name:28}{compression:8}{count:5}{theirs:9.0f}{ours:9.0f}{ours / theirs:7.2f}")


if __name__ == "__main__":
    main()
