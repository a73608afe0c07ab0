import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.query.clocks import RegularClock
from hdmf_zarr.samples.cutting import StrideCutter, Window
from tests.samples.recordings import ORIGIN, SERIES, assert_like_pynwb, truth_of, windows, write_stores


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    return write_stores(tmp_path_factory.mktemp("recordings").resolve())


@pytest.fixture(scope="module")
def truth(stores):
    return truth_of(stores)


def test_overlapping_windows_reach_the_last_row(stores, truth):
    reader = windows(stores[0], "raw", duration=0.3, stride=0.1)
    assert repr(reader) == "NWBWindowReader(stores=1, len=58, fields=['raw', 'raw/times'], duration=0.3, stride=0.1)"
    for number, (fields, _) in enumerate(reader):
        assert_array_equal(fields["raw"], truth["0", "raw"][1][100 * number :][:300].astype("f4"), strict=True)
        assert fields["raw/times"].dtype == np.float64


def test_whole_trials_with_their_columns(stores, truth):
    reader = windows(iter(stores), SERIES, trials="trials", columns=["choice", "image", "start_time"], dtype=None)
    assert [metadata["trial"] for _, metadata in reader] == [*range(4), *range(6)]
    for fields, metadata in reader:
        row = metadata["trial"]
        assert metadata["stop_time"] - metadata["start_time"] == pytest.approx(0.3 + row / 10)
        assert (fields["choice"], metadata["image"]) == (row % 2, f"image {row}")
        assert fields["start_time"] == metadata["start_time"] == ORIGIN + (row + 1) + 0.0004
        assert_like_pynwb((fields, metadata), truth)
    assert reader.fields[-2:] == ["choice", "start_time"] and reader.skipped_trials == {}


def test_windows_around_an_event_skip_trials_that_lack_it_or_the_data(stores, truth):
    with pytest.warns(HdmfZarrWarning, match="4 trials have no window"):
        reader = windows(stores, SERIES, trials="/intervals/trials", align_to="cue", window=(-1, 0.5), dtype=None)
    assert reader.skipped_trials == {str(store): [0, 1] for store in stores}
    assert len(reader) == 6
    for sample in reader:
        assert sample[1]["start_time"] == pytest.approx(ORIGIN + sample[1]["trial"] + 0.2004, abs=1e-9)
        assert_like_pynwb(sample, truth, counts={"raw": 1500, "speed": 44})


def test_strides_lie_in_the_time_that_all_series_share():
    clocks = [RegularClock.of(0.0, 10.0, 50), RegularClock.of(1.0, 2.0, 20)]
    strides = StrideCutter(2, 1).cut(None, clocks)
    assert (len(strides), strides[0], strides[2]) == (3, Window(1, 3), Window(3, 5))
    assert len(StrideCutter(9, 1).cut(None, clocks)) == 0
