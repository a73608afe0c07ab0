import shutil
from datetime import UTC, datetime

import h5py
import polars as pl
import pytest

from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.tables import read_sessions, scan_table


def variant(source, path, **fields):
    with h5py.File(shutil.copy(source, path), "r+") as file:
        for name, value in fields.items():
            file.pop(name, None)
            if value is not None:
                file[name] = value
    return path


def test_one_row_for_each_file(example_file, example_store, tmp_path):
    fields = {"general/experimenter": "one", "general/lab": ["a lab"], "general/subject": None}
    old = variant(example_file, tmp_path / "old.nwb", session_start_time="2018-03-01T12:00:00-05:30", **fields)
    fields = {"general/subject/description": "brown", "general/subject/date_of_birth": "2017-12-01"}
    naive = variant(example_file, tmp_path / "naive.nwb", session_start_time="1 March 2018 12:00", **fields)
    found = read_sessions([example_store, old, naive]).to_pydict()
    expected = {
        "identifier": ["example-0"] * 3,
        "session_start_time": [
            datetime(*at, tzinfo=UTC) for at in [(2024, 1, 1), (2018, 3, 1, 17, 30), (2018, 3, 1, 12)]
        ],
        "utc_offset": ["+00:00", "-05:30", None],
        "experimenter": [None, ["one"], None],
        "lab": [None, "a lab", None],
        "species": ["Mus musculus", None, "Mus musculus"],
        "age_reference": ["birth", None, "birth"],
        "subject_description": [None, None, "brown"],
        "date_of_birth": [None, None, datetime(2017, 12, 1, tzinfo=UTC)],
    }
    assert {name: found[name] for name in expected} == expected


def test_sessions_join_other_tables(example_file, tmp_path):
    paths = [example_file, variant(example_file, tmp_path / "b.nwb", **{"general/subject/sex": "F"})]
    females = scan_table(paths, "sessions").filter(pl.col("sex") == "F").select("_file")
    assert scan_table(paths, "units").join(females, on="_file").collect()["_file"].to_list() == [str(paths[1])] * 5


def test_a_remote_store_gives_all_fields_with_its_root(example_store, web):
    assert read_sessions(f"{web.url}/{example_store.name}")["species"].to_pylist() == ["Mus musculus"]
    assert len(web.requests) <= 3


def test_a_date_that_is_none_is_named(example_file, tmp_path):
    path = variant(example_file, tmp_path / "a.nwb", session_start_time="after lunch")
    with pytest.raises(InvalidStoreError, match=r"/session_start_time in .*a\.nwb is not a date"):
        read_sessions(path)
    assert read_sessions(path, ["subject_id"])["subject_id"].to_pylist() == ["example"]
