"""A live recording, flushed every second, with a reader that follows: python -m benchmarks.live [--seconds N]

384 channels of int16 at 30 kHz. The writer is held to one core, and the reader, which checks every new row, to
another. With HDMF_ZARR_ACQUIRE_PYTHON set to an interpreter that has acquire-zarr, that streams the same blocks.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime

import numpy as np

from benchmarks.timing import ROOT, in_new_process, peak_mb, run_as_script, timed

RATE, CHANNELS = 30_000, 384


def blocks(seconds):
    noise = np.random.default_rng(0).normal(0, 20, (RATE, CHANNELS)).astype("i2")
    return (noise + np.int16(second) for second in range(int(seconds)))


def keep_to_core(number):
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[number]})


def create(store):
    from pynwb import NWBFile, TimeSeries

    from hdmf_zarr import NWBZarrIO, ZarrDataIO

    raw = TimeSeries(name="raw", data=ZarrDataIO(shape=(0, CHANNELS), dtype="i2"), unit="V", rate=float(RATE))
    with NWBZarrIO(store, "w") as io:
        io.write(NWBFile("a recording", "live", datetime.now(UTC), acquisition=[raw]))


def record(result, store, seconds):
    keep_to_core(0)
    from hdmf_zarr import NWBZarrIO

    flushes, peaks, source = [], [], blocks(seconds)
    with NWBZarrIO(store, "r+") as io, timed(result):
        data = io.read().acquisition["raw"].data
        for block in source:
            start = time.perf_counter()
            data.append(block)
            io.flush()
            flushes.append(time.perf_counter() - start)
            peaks.append(peak_mb())
    tenth = max(1, len(flushes) // 10)
    result["flush_ms"] = [round(1000 * statistics.median(part)) for part in (flushes[:tenth], flushes[-tenth:])]
    result["early_peak_mb"] = peaks[tenth - 1]


def follow(result, store, seconds):
    keep_to_core(-1)
    from hdmf_zarr import NWBZarrIO

    with NWBZarrIO(store, "r") as io:
        data, result["most_behind"] = io.read().acquisition["raw"].data, 0
        for second, block in enumerate(blocks(seconds)):
            io.refresh()
            while len(data) <= second * RATE:
                time.sleep(0.02)
                io.refresh()
            assert np.array_equal(data[second * RATE : (second + 1) * RATE], block), f"second {second} is wrong"
            result["most_behind"] = max(result["most_behind"], len(data) // RATE - second - 1)


def acquire(result, store, seconds):
    keep_to_core(0)
    import acquire_zarr as peer

    kinds = peer.DimensionType
    sizes = [("t", kinds.TIME, 0, 1), ("y", kinds.SPACE, RATE, 1250), ("x", kinds.SPACE, CHANNELS, CHANNELS)]
    dimensions = [
        peer.Dimension(
            name=name, kind=kind, array_size_px=size, chunk_size_px=chunk, shard_size_chunks=size // chunk or 1
        )
        for name, kind, size, chunk in sizes
    ]
    compression = peer.CompressionSettings(
        compressor=peer.Compressor.BLOSC1, codec=peer.CompressionCodec.BLOSC_ZSTD, level=1, shuffle=1
    )
    array = peer.ArraySettings(dimensions=dimensions, data_type=np.int16, compression=compression)
    source = blocks(seconds)
    with timed(result):
        stream = peer.ZarrStream(peer.StreamSettings(store_path=store, arrays=[array]))
        for block in source:
            stream.append(block)
        stream.close()


OPERATIONS = {"record": record, "follow": follow, "acquire": acquire}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder:
        create(store := f"{folder}/live.nwb.zarr")
        command = [sys.executable, "-m", "benchmarks.live", "follow", store, str(seconds)]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as reader:
            try:
                found = in_new_process(sys.executable, "live", "record", store, seconds)
                followed = reader.communicate(timeout=600)[0]
            finally:
                reader.kill()
        assert reader.returncode == 0, "the reader failed"
        print(
            f"here          {seconds / found['seconds']:5.1f} times real time {found}\nthe reader    {followed.strip()}"
        )
        shutil.rmtree(store)
        if python := os.environ.get("HDMF_ZARR_ACQUIRE_PYTHON"):
            import zarr

            found = in_new_process(python, "live", "acquire", store, seconds)
            assert np.array_equal(zarr.open_array(store, mode="r")[0], next(blocks(1)))
            print(f"acquire-zarr  {seconds / found['seconds']:5.1f} times real time {found}")


if __name__ == "__main__":
    run_as_script(OPERATIONS, __doc__) if sys.argv[1:2] and sys.argv[1] in OPERATIONS else main()
