import json
import time

import pytest

from hdmf_zarr.commit.claim import Claim
from hdmf_zarr.errors import StoreChangedError, StoreLockedError
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.runtime.presence import LEASE_SECONDS

ELSEWHERE = "12345678-1-0123456789ab"


@pytest.fixture
def place(tmp_path):
    return Folder(str(tmp_path))


def test_one_holds_it_at_a_time(place):
    first = Claim(place, "writer", "store")
    with pytest.raises(StoreLockedError, match="store is open for writing"):
        Claim(place, "writer", "store")
    first.close()
    assert (place.read("writer"), Claim(place, "writer", "store").is_held()) == (None, True)


@pytest.mark.parametrize(("age", "wait"), [(10, LEASE_SECONDS - 10), (1000, 0), (-1000, LEASE_SECONDS)])
def test_a_writer_on_another_machine_gets_the_rest_of_its_lease(place, monkeypatch, age, wait):
    place.write("writer", [json.dumps([ELSEWHERE, time.time() - age]).encode()])
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    assert Claim(place, "writer", "store").is_held()
    assert waits == [pytest.approx(wait, abs=5)]


def test_one_who_was_taken_for_dead_learns_it_and_leaves_the_new_claim(place):
    claim = Claim(place, "writer", "store")
    place.write("writer", [other := json.dumps([ELSEWHERE, 1.0]).encode()])
    with pytest.raises(StoreChangedError, match="taken it over"):
        claim.renew(at_once=True)
    claim.close()
    assert place.read("writer") == other
