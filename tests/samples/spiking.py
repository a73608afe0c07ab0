"""Sessions whose spikes lie on a grid of whole milliseconds, so that integers say exactly where each belongs."""

import numpy as np
from hdmf.backends.hdf5 import H5DataIO
from pynwb import TimeSeries
from pynwb.ecephys import ElectricalSeries

from tests.samples.recordings import new_file, save

SECONDS = 20
OBSERVED = [[[0, 20_000]], [[5010, 9000], [1000, 3000], [3000, 4500]], [[0, 20_000]], [[2000, 2030]], [[0, 20_000]]]
INVALID = [(6500, 7000), (12_000, 12_000)]


def ticks_of(seed):
    """Unsorted, with repeats, and none for the third unit."""
    rng = np.random.default_rng(seed)
    return [
        np.r_[0, 20_000, rng.integers(0, 2000, 400) * 10, rng.integers(0, 20_000, 300)][: 0 if unit == 2 else None]
        for unit in range(5)
    ]


def spiking_session(path, seed, *, origin=0.0, observed=False, units=5):
    nwb, rng = new_file(), np.random.default_rng(seed)
    nwb.add_unit_column("area", "where")
    nwb.add_unit_column("snr", "how clear")
    for unit, ticks in enumerate(ticks_of(seed)[:units]):
        intervals = {"obs_intervals": origin + np.array(OBSERVED[unit]) / 1000} if observed else {}
        nwb.add_unit(spike_times=origin + ticks / 1000, id=10 + unit, area="AB"[unit % 2], snr=unit / 2, **intervals)
    group = nwb.create_electrode_group("shank", "a shank", "VISp", nwb.create_device("probe"))
    for location in "VISp", "CA1", "VISp", "CA1":
        nwb.add_electrode(group=group, location=location)
    lfp = H5DataIO(rng.integers(-999, 999, (250 * SECONDS, 3), "i2"), chunks=(300, 2), compression="gzip")
    region = nwb.create_electrode_table_region([3, 0, 1], "some")
    nwb.add_acquisition(
        ElectricalSeries(
            name="lfp",
            data=lfp,
            electrodes=region,
            rate=250.0,
            starting_time=origin,
            channel_conversion=[1.0, 2.0, 4.0],
        )
    )
    stamps = origin + np.r_[0:8000:10, 9500:20_000:10] / 1000
    nwb.add_acquisition(TimeSeries(name="wheel", data=rng.random(len(stamps)), unit="m/s", timestamps=stamps))
    for start in range(0, SECONDS - 1, 2):
        nwb.add_trial(origin + start, origin + start + 1.51)
    for start, stop in INVALID if observed else ():
        nwb.add_invalid_time_interval(origin + start / 1000, origin + stop / 1000)
    return save(nwb, path)


def is_within(unit, start, stop):
    return all(
        any(low <= tick < high for low, high in OBSERVED[unit]) for tick in (start, (start + stop) // 2, stop - 1)
    )


def spans(reader):
    return [(notes["source_file"], notes["start_time"], notes["stop_time"]) for _, notes in reader]
