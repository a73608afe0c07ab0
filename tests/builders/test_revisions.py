"""A container that was read before another writer's change is never written over that change."""

import pytest

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.errors import StoreChangedError
from tests.support.files import load, nwbfile_with, save, series, snapshot


@pytest.mark.parametrize(("mode", "was_saved_before"), [("w", False), ("w", True), ("a", False), ("a", True)])
@pytest.mark.parametrize("change", ["object", "row", "field"])
def test_what_another_writer_has_added_is_never_undone(tmp_path, change, mode, was_saved_before):
    (nwb := nwbfile_with(series("a"))).add_trial(start_time=0.0, stop_time=1.0)
    stale = load(path := save(nwb, tmp_path / "a"))
    if was_saved_before:
        save(stale, path)
    with NWBZarrIO(path, "r+") as io:
        nwb = io.read()
        if change == "object":
            nwb.add_acquisition(series("theirs"))
        elif change == "row":
            nwb.add_trial(start_time=1.0, stop_time=2.0)
        else:
            nwb.lab = "theirs"
        io.write(nwb)
    before = snapshot(path)
    stale.trials.add_column("score", "as long as the table was", data=[1])
    with pytest.raises(StoreChangedError, match="would undo a change"), NWBZarrIO(path, mode) as io:
        io.write(stale)
    assert snapshot(path) == before


def test_a_refresh_does_not_vouch_for_containers_that_lack_a_new_object(tmp_path):
    with NWBZarrIO(path := save(nwbfile_with(series("a")), tmp_path / "a"), "r") as reader:
        stale = reader.read()
        with NWBZarrIO(path, "r+") as io:
            io.read().add_acquisition(series("theirs"))
            io.write(io.read())
        reader.refresh()
    with pytest.raises(StoreChangedError, match="/acquisition/theirs"):
        save(stale, path)


def test_values_that_another_has_assigned_stay_through_a_write_in_mode_a(tmp_path):
    earlier = load(path := save(nwbfile_with(series("a")), tmp_path / "a"))
    with NWBZarrIO(path, "r+") as io:
        io.read().acquisition["a"].data[0] = 9
    earlier.add_acquisition(series("added"))
    with NWBZarrIO(path, "a") as io:
        io.write(earlier)
    got = load(path).acquisition
    assert (got["a"].data[0], sorted(got)) == (9, ["a", "added"])
