import itertools

from hdmf_zarr.formats.hdf5.scout.waves import Trip, number, together
from tests.formats.hdf5.far import FarFile, Watched

STEP = 1 << 17


def chain(trip, address, hops):
    for _ in hops:
        address = number((yield from trip.read(address, 8)), 0)
    return address


def far_apart(targets):
    return Watched(FarFile(b"".join((target * STEP).to_bytes(STEP, "little") for target in targets)))


def test_trails_take_their_steps_together_and_one_that_goes_astray_stops_no_other():
    trip = Trip(cache := far_apart([3, 4, 99, 5, 6, 7, 8]), 0, 0)
    found = trip.follow(together(chain(trip, start * STEP, range(3)) for start in range(3)))
    assert (found, cache.waves) == ([7 * STEP, 8 * STEP, None], 3)


def test_a_circle_ends():
    trip = Trip(far_apart([1, 0]), 0, 0)
    assert trip.follow(chain(trip, 0, itertools.count())) is None
