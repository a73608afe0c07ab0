from hdmf_zarr.formats.zarr3.history import differs_only_in_values, has_only_grown, is_same_array, with_history


def array(rows, checksums, **attributes):
    notes = {"chunks": {"checksums": checksums}}
    return {"node_type": "array", "shape": [rows], "attributes": {**attributes, "_HDMF_ZARR": notes}}


FIRST = array(2, "a")
GROWN = with_history(array(3, "b"), FIRST, has_only_grown=True)
GROWN_AGAIN = with_history(array(4, "c"), GROWN, has_only_grown=True)
ASSIGNED = with_history(array(4, "d"), GROWN_AGAIN, has_only_grown=False)
GROWN_AFTERWARDS = with_history(array(5, "e"), ASSIGNED, has_only_grown=True)


def test_growth_is_known_across_commits_until_a_value_is_assigned():
    states = FIRST, GROWN, GROWN_AGAIN, ASSIGNED
    assert [has_only_grown(state, GROWN_AGAIN) for state in states[:2]] == [True, True]
    assert [has_only_grown(state, GROWN_AFTERWARDS) for state in states] == [False, False, False, True]


def test_an_assignment_is_told_from_growth_and_from_new_attributes():
    noted = with_history(array(4, "d", unit="V"), GROWN_AGAIN, has_only_grown=False)
    assert [differs_only_in_values(GROWN_AGAIN, now) for now in (ASSIGNED, noted, GROWN, None)] == [True] + [False] * 3
    assert [is_same_array(GROWN_AGAIN, now) for now in (ASSIGNED, noted, GROWN)] == [True, True, False]


def test_an_array_that_was_written_anew_is_another():
    assert not is_same_array(FIRST, array(2, "other"))
