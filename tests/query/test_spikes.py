import numpy as np
import pytest

from hdmf_zarr import DiskCache
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.places.access import Access
from hdmf_zarr.query import spikes
from hdmf_zarr.query.series import NWBStore
from tests.samples.spiking import spiking_session, ticks_of


def test_blocks_hold_every_spike_of_a_stretch_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(spikes, "_BLOCK_SPIKES", 16)
    monkeypatch.setattr(spikes, "_LAYOUT", "of sixteen")
    store = NWBStore(spiking_session(tmp_path / "a.nwb", 0, origin=0.0, observed=False, units=5), Access())
    found = spikes.Spikes(store, "units", [3, 1], disk := DiskCache(tmp_path / "cache"))
    times, units = map(np.concatenate, zip(*found.blocks(5.0, 7.0, disk, lambda: store), strict=True))
    ticks = np.round(times * 1000)
    assert (np.diff(times) >= 0).all()
    for position, unit in enumerate([3, 1]):
        expected = sorted(tick for tick in ticks_of(0)[unit] if 5000 <= tick < 7000)
        assert ticks[(units == position) & (ticks >= 5000) & (ticks < 7000)].tolist() == expected
    assert 0 < len(times) <= ((ticks >= 5000) & (ticks < 7000)).sum() + 32


def test_units_with_the_same_intervals_share_them():
    cells = [np.array(pairs) for pairs in ([[0, 2], [2, 3]], [[1.5, 9]], [[0, 2], [2, 3]], [])]
    observation = spikes.Observation.of(cells, "units")
    assert len(observation.patterns) == 3
    assert observation.throughout(np.array([1.0, 2.5, 4.0]), 1e-9).tolist() == [[1, 0, 1, 0], [0, 1, 0, 0]]


@pytest.mark.parametrize(("pairs", "message"), [([1, 2, 3], "not pairs"), ([[2, 1]], "stops before it starts")])
def test_bad_intervals(pairs, message):
    with pytest.raises(InvalidStoreError, match=message):
        spikes.Observation.of([np.array(pairs)], "units")
