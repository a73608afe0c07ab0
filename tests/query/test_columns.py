import h5py
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr.errors import InvalidStoreError, NotFoundError
from hdmf_zarr.tables import read_table, scan_table
from tests.query.tables import values, write_table


@given(cells=st.lists(st.lists(st.lists(st.integers(0, 9), max_size=3), max_size=3), min_size=1), data=st.data())
def test_any_rows_of_a_doubly_ragged_column(tmp_path_factory, cells, data):
    inner = [items for cell in cells for items in cell]
    path = write_table(
        tmp_path_factory.mktemp("ragged") / "a.nwb",
        x=np.array([item for items in inner for item in items], "i1"),
        x_index=np.cumsum(list(map(len, inner)), dtype="u1"),
        x_index_index=np.cumsum(list(map(len, cells)), dtype="u1"),
    )
    rows = sorted(data.draw(st.sets(st.integers(0, len(cells) - 1))))
    found = scan_table(path, "units").filter(pl.col("_row").is_in(rows)).collect()
    assert found["x"].to_list() == [cells[row] for row in rows]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1, 2, 3], "x_index": [2, 1]}, "goes backwards, or past its 3 values"),
        ({"x": [1, 2, 3], "x_index": [2, 4]}, "goes backwards, or past its 3 values"),
        ({"x": [1, 2, 3], "x_index": [-1, 3]}, "goes backwards"),
        ({"x": [1, 2, 3], "x_index": [1.5, 3]}, "other values than whole numbers"),
        ({"x": [1, 2, 3]}, "has 3 rows, but /units has 2 ids"),
        ({"x": 1}, "missing, or has no rows"),
    ],
)
def test_a_torn_column_fails_alone(tmp_path, columns, message):
    path = write_table(tmp_path / "a.nwb", **columns, good=[5, 6])
    with pytest.raises(InvalidStoreError, match=f"a.nwb.*{message}"):
        read_table(path, "units")
    assert scan_table(path, "units").select("good").collect()["good"].to_list() == [5, 6]


def test_an_index_is_known_by_its_target_and_may_hold_regions(tmp_path):
    path = write_table(tmp_path / "a.nwb", x=[1, 2, 3], y=[4, 5, 6], rows=2)
    with h5py.File(path, "r+") as file:
        units = file["units"]
        units.create_dataset("ends", data=[1.0, 3.0]).attrs["target"] = units["x"].ref
        regions = [units["y"].regionref[:2], units["y"].regionref[2:]]
        units.create_dataset("y_index", data=regions, dtype=h5py.regionref_dtype)
    assert values(read_table(path, "units")) == {"id": [0, 1], "x": [[1], [2, 3]], "y": [[4, 5], [6]]}


def test_a_table_or_a_column_behind_a_link(tmp_path):
    write_table(tmp_path / "raw.h5", x=[1, 2, 3], x_index=[1, 3], y=[7, 8])
    path = write_table(tmp_path / "a.nwb", name="intervals/trials", y=[0, 0])
    with h5py.File(path, "r+") as file:
        file["units"] = h5py.ExternalLink("raw.h5", "/units")
        del file["intervals/trials/y"]
        file["intervals/trials/y"] = h5py.SoftLink("/units/y")
    assert values(read_table(path, "/units/", "x")) == {"x": [[1], [2, 3]]}
    assert values(read_table(path, "trials", "y")) == {"y": [7, 8]}
    with pytest.raises(NotFoundError, match=r"a.nwb has no table 'intervals/trails'; /intervals holds \['trials'\]"):
        read_table(path, "intervals/trails")
