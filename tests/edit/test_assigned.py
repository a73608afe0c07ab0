"""Writers that fill one array side by side."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdmf_zarr import ZarrIO
from hdmf_zarr.errors import StoreChangedError
from tests.edit.side_by_side import LAYOUTS, SHAPE, saved, write_store

pytestmark = pytest.mark.usefixtures("ios_as_processes")


STEPS = st.tuples(
    st.integers(0, 2), st.sampled_from(["assign", "assign", "add", "stage", "commit"]), st.integers(0, 39)
)


@settings(max_examples=settings().max_examples // 2)
@given(st.sampled_from(list(LAYOUTS)), st.booleans(), st.sampled_from([1, 2, 8, 16]), st.lists(STEPS, min_size=8))
def test_disjoint_regions_all_land(tmp_path_factory, layout, is_reserved, run, steps):
    path = write_store(tmp_path_factory.mktemp("regions") / "store", layout, is_reserved)
    cells, expected = np.arange(40).reshape(SHAPE), np.zeros(SHAPE, "i4")
    ios = [ZarrIO(path, "r+") for _ in range(3)]
    for number, (who, action, start) in enumerate(steps, 1):
        array, mask = ios[who]._file["x"], (cells // run % 3 == who) & (cells >= start)
        if action == "assign":
            array[mask] = expected[mask] = number
        elif action == "add":
            array[mask] += number
            expected[mask] += number
        else:
            ios[who]._editor.flush() if action == "stage" else ios[who]._editor.commit()
    for io in ios:
        io.close()
    assert saved(path) == expected.tolist()


def test_of_two_increments_of_one_value_the_later_is_refused(store):
    first, second = ZarrIO(store, "r+"), ZarrIO(store, "r+")
    for io in first, second:
        io._file["x"][...] += 1
    first.close()
    with pytest.raises(StoreChangedError, match="same values of /x"):
        second.close()
    assert saved(store) == np.ones(SHAPE).tolist()


def test_of_two_who_assign_everything_the_later_stands_whole(store):
    first, second = ZarrIO(store, "r+"), ZarrIO(store, "r+")
    first._file["x"][...], second._file["x"][...] = 1, 2
    first.close()
    second.close()
    assert saved(store) == np.full(SHAPE, 2).tolist()
