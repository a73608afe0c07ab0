"""spikeinterface reads a store with plain zarr by default, and through pynwb on request."""

import pytest
from numpy.testing import assert_array_equal

from tests.support.tools import tool

extractors = tool("spikeinterface.extractors")
pytestmark = pytest.mark.parametrize("use_pynwb", [False, True])


@pytest.mark.parametrize("series", ["acquisition/lfp", "processing/ecephys/LFP/filtered"])
def test_recordings(store, twin, series, use_pynwb):
    found, expected = (
        extractors.read_nwb_recording(path, electrical_series_path=series, use_pynwb=use_pynwb)
        for path in (store, twin)
    )
    assert_array_equal(found.get_traces(), expected.get_traces(), strict=True)
    some = {"start_frame": 290, "end_frame": 310, "channel_ids": expected.channel_ids[[3, 0]], "return_in_uV": True}
    assert_array_equal(found.get_traces(**some), expected.get_traces(**some), strict=True)
    assert found.sampling_frequency == expected.sampling_frequency
    assert_array_equal(found.channel_ids, expected.channel_ids)
    assert_same_properties(found, expected)


def test_sortings(store, twin, use_pynwb):
    found, expected = (
        extractors.read_nwb_sorting(path, electrical_series_path="acquisition/lfp", use_pynwb=use_pynwb)
        for path in (store, twin)
    )
    assert found.unit_ids.tolist() == [0, 1, 2, 3, 4]
    for unit in expected.unit_ids:
        assert_array_equal(found.get_unit_spike_train(unit), expected.get_unit_spike_train(unit), strict=True)
    assert found.get_property("quality")[1] == "bruité"


def test_time_series(store, twin, use_pynwb):
    found, expected = (
        extractors.read_nwb_timeseries(path, timeseries_path="acquisition/speed", use_pynwb=use_pynwb)
        for path in (store, twin)
    )
    assert_array_equal(found.get_traces(), expected.get_traces(), strict=True)
    assert_array_equal(found.get_times(), expected.get_times())


def assert_same_properties(found, expected):
    assert "brain_area" in expected.get_property_keys()
    for name in expected.get_property_keys():
        assert_array_equal(found.get_property(name), expected.get_property(name), err_msg=name)
