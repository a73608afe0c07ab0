import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.samples.recordings import windows
from tests.samples.spiking import spiking_session

ORIGIN = 1000.1


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return spiking_session(tmp_path_factory.mktemp("tracks") / "0.nwb", 0, origin=ORIGIN, observed=True)


@pytest.fixture(scope="module")
def stored(store):
    """By key, the times in milliseconds and the data."""
    with h5py.File(store.with_suffix(".nwb")) as file:
        lfp, wheel = (file[f"acquisition/{name}/data"][:] for name in ("lfp", "wheel"))
    return {"lfp": (np.arange(5000) * 4, lfp.astype(float)), "wheel": (np.r_[0:8000:10, 9500:20_000:10], wheel)}


def value_at(method, ticks, data, tick, step):
    before, after = np.flatnonzero(ticks <= tick)[-1], [*np.flatnonzero(ticks > tick)[:1], len(ticks) - 1][0]
    if method == "mean":
        rows = data[(ticks >= tick) & (ticks < tick + step)]
        return rows.mean(axis=0) if len(rows) else data[0] * np.nan
    if ticks[before] == tick or before == after:
        return data[before]
    if ticks[after] - ticks[before] > 100:
        return data[0] * np.nan
    share = (tick - ticks[before]) / (ticks[after] - ticks[before])
    if method == "linear":
        return data[before] * (1 - share) + data[after] * share
    return data[after if method == "nearest" and share > 0.5 else before]


@pytest.mark.parametrize("step", [5, 25])
@pytest.mark.parametrize("method", ["mean", "linear", "nearest", "previous"])
def test_resampling(store, stored, method, step):
    reader = windows(store, list(stored), duration=0.5, stride=1.95, resample=method, rate=1000 / step, dtype=None)
    assert len(reader) == 11
    for number, (fields, _) in enumerate(reader):
        grid = np.arange(0, 500, step) + 1950 * number
        for key, (ticks, data) in stored.items():
            assert_allclose(fields[key], [value_at(method, ticks, data, tick, step) for tick in grid], atol=1e-6)
            assert_allclose(fields[f"{key}/times"], ORIGIN + grid / 1000, rtol=0, atol=1e-9)


def test_a_gap_is_bridged_only_on_request(store, stored):
    arguments = {"duration": 1, "resample": {"wheel": "linear"}, "spikes": "units", "bin_size": 0.1, "dtype": None}
    assert np.isnan(windows(store, ["wheel", "lfp"], **arguments)[8][0]["wheel"]).all()
    fields = windows(store, ["wheel", "lfp"], max_gap=np.inf, **arguments)[8][0]
    assert_allclose(fields["wheel"], np.interp(np.arange(8000, 9000, 100), *stored["wheel"]))
    assert (fields["lfp"].shape, fields["lfp"].dtype) == ((250, 3), np.int16)


def test_excluded_rows_are_not_interpolated_from(store, stored):
    reader = windows(store, "wheel", duration=0.5, resample="linear", rate=200, exclude="invalid_times", dtype=None)
    assert reader[12][0]["wheel"][-1] == stored["wheel"][1][649]


@pytest.mark.parametrize(
    ("choice", "channels"), [([2, 0], [2, 0]), (slice(1, None), [1, 2]), ({"location": "CA1"}, [0, 2]), ([], [])]
)
def test_channels(store, stored, choice, channels):
    reader = windows(store, "lfp", duration=2, channels={"lfp": choice}, apply_conversion=True)
    assert_array_equal(reader[1][0]["lfp"], (stored["lfp"][1][500:1000] * [1, 2, 4])[:, channels])
