"""Random reads of a few rows, beside HDF5: python -m benchmarks.rows [--scale S]

Each store is converted from the HDF5 file. The figures are microseconds of processor time for one read, with each
library's default cache, over an array of 460 MB: in the first round of reads, which fills our cache, and in the last.
"""

import argparse
import tempfile
import time

import h5py
import numpy as np

from hdmf_zarr import ZarrIO, convert, set_cache_size

CHANNELS = 384
GZIP = {"compression": "gzip", "shuffle": True}
#: The options of the HDF5 dataset, and by name those of the conversions that it is held against.
LAYOUTS = {
    "gzip, chunks of 100 rows": ({"chunks": (100, CHANNELS), **GZIP}, {"the same": {}}),
    "gzip, chunks of 8192 by 64": ({"chunks": (8192, 64), **GZIP}, {"the same": {}}),
    "uncompressed, chunks of 100 rows": ({"chunks": (100, CHANNELS)}, {"the same": {"compression": "none"}}),
    "uncompressed, contiguous": ({}, {"default": {}, "none": {"compression": "none"}}),
}
ROUNDS = 6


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
    print(f"{'HDF5':34}{'store':10}{'rows':>5}{'h5py':>8}{'first':>8}{'ratio':>7}{'last':>8}{'ratio':>7}")
    for name, (layout, stores) in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            with h5py.File(f"{folder}/a.h5", "w") as file:
                file.create_dataset("data", data=values, **layout)
            for store, options in stores.items():
                convert(f"{folder}/a.h5", f"{folder}/a.zarr", overwrite=True, **options)
                for count in 1, 100:
                    rounds = random.integers(rows - count, size=(ROUNDS, 50 if "8192" in name else 1000)).tolist()
                    set_cache_size(set_cache_size(0))
                    with h5py.File(f"{folder}/a.h5") as file, ZarrIO(f"{folder}/a.zarr", "r") as io:
                        theirs, ours = (
                            [cost(array, starts, count, values) for starts in rounds]
                            for array in (file["data"], io._file["data"])
                        )
                    peer = np.median(theirs)
                    ends = "".join(f"{taken:8.0f}{taken / peer:7.2f}" for taken in (ours[0], ours[-1]))
                    print(f"{name:34}{store:10}{count:5}{peer:8.0f}{ends}", flush=True)


if __name__ == "__main__":
    main()
