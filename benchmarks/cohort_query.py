"""One question of many sessions, by one reader: python -m benchmarks.cohort_query READER PLACE...

It asks for the rates and the spike times of the units in CA1 that fire at more than 5 Hz.
"""

import hashlib

import numpy as np

from benchmarks.timing import run_as_script, timed

AREA, RATE = "CA1", 5.0


def checksum(rates, trains):
    """Of every value, whatever the order of the units."""
    units = (np.r_[rate, train].astype("<f8").tobytes() for rate, train in zip(rates, trains, strict=True))
    return (
        f"{len(rates)} units, "
        + hashlib.sha256(b"".join(sorted(hashlib.sha256(u).digest() for u in units))).hexdigest()
    )


def query(result, scan):
    import polars as pl

    with timed(result):
        wanted = scan().filter(pl.col("location") == AREA, pl.col("firing_rate") > RATE)
        found = wanted.select("firing_rate", "spike_times").collect()
    result["checksum"] = checksum(found["firing_rate"], (train.to_numpy() for train in found["spike_times"]))


def ours(result, *places):
    from hdmf_zarr.tables import scan_table

    query(result, lambda: scan_table(places, "units"))


def scan_nwb(result, *places):
    import lazynwb

    query(result, lambda: lazynwb.scan_nwb(list(places), "/units", disable_progress=True))


def get_df(result, *places):
    """lazynwb's other way, and its only one over HTTP without TLS."""
    import lazynwb

    is_exact = not places[0].startswith("http:")  # its quick reader, which an exact path selects, needs TLS

    def read(names, **options):
        return lazynwb.get_df(
            list(places), "/units", exact_path=is_exact, include_column_names=names, disable_progress=True, **options
        )

    with timed(result):
        units = read(["location", "firing_rate"])
        units = units[(units["location"] == AREA) & (units["firing_rate"] > RATE)]
        rows = {path: part["_table_index"].tolist() for path, part in units.groupby("_nwb_path")}
        found = read(["firing_rate", "spike_times"], nwb_path_to_row_indices=rows, exclude_array_columns=False)
    result["checksum"] = checksum(found["firing_rate"], found["spike_times"])


def pynwb(result, *paths):
    from pynwb import NWBHDF5IO

    rates, trains = [], []
    with timed(result):
        for path in paths:
            with NWBHDF5IO(path, "r") as io:
                units = io.read().units
                rate = units["firing_rate"][:]
                for row in np.flatnonzero((units["location"][:] == AREA) & (rate > RATE)).tolist():
                    rates.append(rate[row])
                    trains.append(units["spike_times"][row])
    result["checksum"] = checksum(rates, trains)


if __name__ == "__main__":
    run_as_script({reader.__name__: reader for reader in (ours, scan_nwb, get_df, pynwb)}, __doc__)
