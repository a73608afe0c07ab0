"""What a writer does about the commits of others."""

import pytest
import zarr

from hdmf_zarr import ZarrIO, verify
from hdmf_zarr.errors import StoreChangedError
from tests.edit.side_by_side import SHAPE, saved

pytestmark = pytest.mark.usefixtures("ios_as_processes")


@pytest.mark.parametrize("rows_come_first", [False, True])
def test_one_may_add_rows_while_another_fills_a_different_array(store, rows_come_first):
    adding, filling = ZarrIO(store, "r+"), ZarrIO(store, "r+")
    adding._file["rows"].append([3])
    adding._file.attrs["note"] = "kept"
    filling._file["x"][0] = 7
    for io in (adding, filling) if rows_come_first else (filling, adding):
        io.close()
    assert (saved(store, "rows"), saved(store)[0]) == ([1, 2, 3], [7] * 4)
    assert zarr.open_group(store, mode="r").attrs["note"] == "kept"


def test_who_has_passed_over_new_rows_keeps_its_view_and_adds_none(store):
    with ZarrIO(store, "r+") as adding:
        filling = ZarrIO(store, "r+")
        adding._file["rows"].append([3])
    filling._file["x"][0] = 7
    filling._editor.commit()
    assert filling._file["rows"][:].tolist() == [1, 2]
    with pytest.raises(StoreChangedError), filling:
        filling._file["text"].append(["d"])
    assert (saved(store, "rows"), saved(store)[0], saved(store, "text")) == ([1, 2, 3], [7] * 4, ["a", "b", "c"])


def rewrite(root):
    del root["x"]
    root.create_array("x", shape=SHAPE, dtype="i4")


@pytest.mark.parametrize("change", [lambda root: root["x"].resize((5, 4)), lambda root: root.__delitem__("x"), rewrite])
def test_values_never_go_into_an_array_that_is_no_longer_the_same(store, change):
    filling = ZarrIO(store, "r+")
    filling._file["x"][0] = 7
    with ZarrIO(store, "r+") as other:
        change(other._file)
    with pytest.raises(StoreChangedError):
        filling.close()
    assert verify(store) == []


def test_an_array_that_another_writer_has_cut_is_not_taken_for_damaged(store):
    late = ZarrIO(store, "r+")
    with ZarrIO(store, "r+") as other:
        other._file["x"].resize((2, 4))
    with pytest.raises(StoreChangedError), late:
        late._file["x"].append([[1, 1, 1, 1]])
