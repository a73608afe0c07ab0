import numpy as np
import pytest

from hdmf_zarr.samples.arguments import name_list, seconds, whole_number


@pytest.mark.parametrize("value", [2, 2.0, np.int8(2)], ids=repr)
def test_a_whole_number_of_any_type_becomes_an_int(value):
    assert repr(whole_number("count", value, 2)) == "2"


@pytest.mark.parametrize("value", [0, 1.5, True, "2", None, np.nan, np.inf])
def test_what_is_no_whole_number_is_refused_by_name(value):
    with pytest.raises(ValueError, match="count must be a whole number of at least 1"):
        whole_number("count", value, 1)


def test_a_time_is_finite_and_may_have_to_be_positive():
    assert seconds("offset", -1, positive=False) == -1
    for value, positive in (0, True), (np.inf, False), (np.nan, False), ("1", False):
        with pytest.raises(ValueError, match=r"offset must be a .* time in seconds"):
            seconds("offset", value, positive=positive)


def test_names_come_once_each_and_a_lone_one_stays_whole():
    assert (name_list("fields", iter(["b", "a", "b"])), name_list("fields", "ab")) == (["b", "a"], ["ab"])
    with pytest.raises(TypeError, match="fields must be a list of names"):
        name_list("fields", ["a", 1])
