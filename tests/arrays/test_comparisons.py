import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hdmf_zarr import ZarrIO
from tests.support.arrays import write_arrays

VALUES = np.array([[1, 2, np.nan], [4, 5, 6]])
OTHER = np.array([[1, 3, np.nan], [0, 5, 6]])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    store = write_arrays(tmp_path_factory.mktemp("compared") / "a", x=VALUES, y=OTHER, text=["a", "b"])
    with ZarrIO(store, "r") as io:
        return io._file


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_comparisons_are_element_by_element_on_either_side(root, name):
    compare, data = getattr(operator, name), root["x"]
    for other in OTHER, OTHER.tolist(), (1, 5, 6), 5, np.float32(2), root["y"], root["x"]:
        assert_array_equal(compare(data, other), compare(VALUES, np.asarray(other)), strict=True)
        assert_array_equal(compare(other, data), compare(np.asarray(other), VALUES), strict=True)


def test_text_is_compared_and_the_result_picks_rows(root):
    assert root["x"][root["text"] == "b"].tolist() == [[4, 5, 6]]


def test_what_is_no_array_is_unequal_without_a_read(root, monkeypatch):
    monkeypatch.delattr(type(root["x"]), "__getitem__")
    monkeypatch.setattr(type(root["x"]), "__array__", None)
    assert root["x"] not in (None, object(), {})


def test_the_truth_of_two_lazy_arrays_is_whether_they_are_one(root):
    assert [root["text"], root["y"], root["x"]].index(root["x"]) == 2
    assert len({root["x"], root["x"], root["y"]}) == 2
    assert root["x"] != root["y"] and not root["x"] != root["x"]  # noqa: SIM202
    same = root["x"] == root["y"]
    assert (same.any(), same.all(), same.sum(), bool(same[0, :1])) == (True, False, 3, True)
    assert type(same.any()) is np.bool_ and type(~same) is np.ndarray


def test_builders_still_compare(root):
    with ZarrIO(root.store.path, "r") as one, ZarrIO(root.store.path, "r") as other:
        assert one.read_builder()["x"] == other.read_builder()["x"] != other.read_builder()["y"]
