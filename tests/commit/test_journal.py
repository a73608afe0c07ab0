"""Commits in a bucket. ``test_kinds.py`` has those on a disk."""

import pickle

import pytest
import zarr

from hdmf_zarr import NWBZarrIO, verify
from hdmf_zarr.commit import journal
from hdmf_zarr.edit.modes import recover_store
from hdmf_zarr.errors import IncompleteStoreError
from hdmf_zarr.places.opening import open_place


def add_trial(url, options, stimulus="new"):
    with NWBZarrIO(url, "r+", storage_options=options) as io:
        nwbfile = io.read()
        nwbfile.add_trial(0.1, 0.2, stimulus=stimulus, timeseries=[nwbfile.acquisition["speed"]])
        io.write(nwbfile)


def stimuli(url, options):
    with NWBZarrIO(url, "r", storage_options=options) as io:
        return pickle.loads(pickle.dumps(io.read().trials.stimulus.data))[4:].tolist()


def test_a_trial_takes_few_requests(bucket, example_store):
    url = bucket.put("store", example_store)
    add_trial(url, bucket.options)
    assert len(bucket.front.requests) <= 40
    assert (stimuli(url, bucket.options), bucket.keys("store/.hdmf-zarr")) == (["new"], [])
    assert verify(url, storage_options=bucket.direct_options) == []


def test_what_other_software_has_left_out_of_the_root_is_kept(bucket, example_store):
    zarr.open_array(example_store / "intervals/trials/id", mode="r+").attrs["note"] = "theirs"
    add_trial(url := bucket.put("store", example_store), bucket.direct_options)
    assert b"theirs" in bucket.get("store/intervals/trials/id/zarr.json")
    assert verify(url, storage_options=bucket.direct_options) == []


@pytest.mark.filterwarnings("ignore:a write to")
def test_held_objects_are_read_from_the_journal_and_put_in_place_by_another(bucket, example_store):
    url = bucket.put("store", example_store)
    bucket.front.fail(403, "store/intervals/trials/st", method="PUT")
    with pytest.raises(IncompleteStoreError, match="the changes are saved"):
        add_trial(url, bucket.options)
    assert stimuli(url, bucket.direct_options) == ["new"]
    assert recover_store(open_place(url, bucket.direct_options))
    assert (stimuli(url, bucket.direct_options), verify(url, storage_options=bucket.direct_options)) == (["new"], [])


def test_a_writer_that_wakes_after_it_was_taken_for_dead_undoes_nothing(bucket, example_store, monkeypatch):
    url, move = bucket.put("store", example_store), journal._move

    def stall(*arguments):
        monkeypatch.setattr(journal, "_move", move)
        monkeypatch.setattr(journal.Writer, "seconds_left", lambda self: 0)
        monkeypatch.setattr("hdmf_zarr.edit.modes.writers_of", lambda location: [])
        add_trial(url, bucket.direct_options, "later")
        move(*arguments)

    monkeypatch.setattr(journal, "_move", stall)
    add_trial(url, bucket.direct_options)
    assert stimuli(url, bucket.direct_options) == ["new", "later"]
    assert verify(url, storage_options=bucket.direct_options) == []
