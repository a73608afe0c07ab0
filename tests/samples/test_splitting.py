import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hdmf_zarr.errors import HdmfZarrWarning
from tests.samples.recordings import windows
from tests.samples.spiking import spans, spiking_session


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("splits").resolve()
    return [spiking_session(folder / f"{seed}.nwb", seed, observed=seed == 0) for seed in range(3)]


def over_epochs(reader):
    return [span for epoch in range(4) for span in reader.set_epoch(epoch) or spans(reader)]


def assert_apart(parts):
    for one, other in itertools.combinations(map(over_epochs, parts), 2):
        assert not [(a, b) for a in one for b in other if a[0] == b[0] and min(a[2], b[2]) - max(a[1], b[1]) > 1e-9]


def test_invalid_times_are_left_out(stores):
    reader = windows(stores[:2], "lfp", duration=0.5, exclude="invalid_times")
    assert [start * 2 for _, start, _ in spans(reader)] == [n for n in range(40) if n not in (13, 24)] + [*range(40)]
    trials = windows(stores[0], "lfp", trials="trials", columns=["start_time"], exclude=["invalid_times"])
    assert [int(fields["start_time"]) for fields, _ in trials] == [0, 2, 4, 8, 10, 14, 16, 18]


def test_jitter_depends_on_the_seed_and_the_epoch_and_stays_in_valid_time(stores):
    arguments = {"duration": 0.5, "exclude": "invalid_times", "jitter": 0.4}
    reader = windows(stores[0], "lfp", **arguments)
    starts = np.array([start for _, start, _ in over_epochs(reader)]).reshape(4, -1)
    shifts = starts - [start for _, start, _ in spans(reader.without_jitter())]
    assert 0.35 < -shifts.min() <= 0.4 and 0.35 < shifts.max() <= 0.4 and len(np.unique(shifts)) > 140
    assert starts.min() >= 0 and starts.max() <= 19.5
    assert not (((starts > 6) & (starts < 7)) | ((starts > 11.5) & (starts <= 12))).any()
    among_others = windows([stores[1], stores[0].with_suffix(".nwb")], "lfp", **arguments)
    assert_array_equal([start for _, start, _ in spans(among_others)[40:]], starts[0])
    assert spans(windows(stores[0], "lfp", seed=1, **arguments))[5][1] != starts[0, 5]
    assert all(
        fields["lfp"].shape == (125, 3) and 0 <= fields["lfp/times"][0] - notes["start_time"] < 0.004
        for fields, notes in reader
    )


@pytest.mark.parametrize("by", ["session", "trial", "time"])
@pytest.mark.parametrize("cutting", [{"duration": 0.7, "stride": 0.4}, {"trials": "trials", "window": (0, 1.2)}])
def test_parts_share_no_moment(stores, by, cutting):
    reader = windows(stores, spikes="units", jitter=3, exclude="invalid_times", **cutting)
    parts = reader.split([0.6, 0.2, 0.2], by)
    assert_apart(parts)
    assert not [
        span
        for part in parts
        for span in over_epochs(part)
        if span[0] == str(stores[0]) and span[2] > 6.5 and span[1] < 7
    ]
    if by == "session" or (by == "trial" and "trials" in cutting):
        assert sorted(span for part in parts for span in spans(part.without_jitter())) == spans(reader.without_jitter())
    if by != "session":
        assert_apart([*parts[0].split([0.5, 0.5], "time"), parts[1]])


def test_a_split_by_time_drops_just_the_windows_across_the_cut(stores):
    train, test = windows(stores[1], "lfp", duration=1, stride=0.5).split([0.75, 0.25], "time")
    assert [[start * 2 for _, start, _ in spans(part)] for part in (train, test)] == [[*range(29)], [*range(30, 39)]]


def test_a_split_by_trial_cuts_windows_within_the_trials(stores):
    reader = windows(stores[1], "lfp", duration=0.75)
    parts = reader.split([0.8, 0.2], "trial")
    assert list(map(len, parts)) == [16, 4]
    assert {notes["start_time"] - 2 * notes["trial"] for part in parts for _, notes in part} == {0, 0.75}
    assert (
        spans(reader.split([0.8, 0.2], "trial")[1])
        == spans(parts[1])
        != spans(reader.split([0.8, 0.2], "trial", seed=1)[1])
    )


def test_windows_that_overlap_another_part_go_from_the_larger(stores):
    reader = windows(stores, spikes="units", trials="trials", window=(-0.5, 2), jitter=0.5)
    with pytest.warns(HdmfZarrWarning, match="overlap one of another part"):
        parts = reader.split([0.8, 0.2], "trial")
    assert len(parts[1]) == 6
    assert_apart(parts)


@pytest.mark.parametrize(
    ("fractions", "by", "message"),
    [
        ([0.5, 0.4], "time", "add up"),
        (0.8, "time", "add up"),
        ([1], "day", "by must"),
        ([0.5, 0.5], "session", "without"),
    ],
)
def test_bad_splits(stores, fractions, by, message):
    with pytest.raises(ValueError, match=message):
        windows([stores[0]] * 2, "lfp", duration=1).split(fractions, by)
