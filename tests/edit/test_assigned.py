"""Writers that fill one array side by side."""

import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import pytest
import zarr
from hdmf.build import DatasetBuilder, GroupBuilder
from hypothesis import given, settings
from hypothesis import strategies as st

from hdmf_zarr import ZarrDataIO, ZarrIO, verify
from hdmf_zarr.chunks.cache import set_cache_size
from hdmf_zarr.edit import modes
from hdmf_zarr.errors import StoreChangedError
from hdmf_zarr.places.opening import open_place

LAYOUTS = {"chunks": {"chunks": (4, 3)}, "one shard": {"chunks": (2, 2), "shards": (12, 4)}, "one chunk": {}}
SHAPE = (10, 4)


def write_store(path, layout, is_reserved=False):
    data = {"shape": SHAPE, "dtype": "i4"} if is_reserved else {"data": np.zeros(SHAPE, "i4")}
    datasets = [
        DatasetBuilder("x", ZarrDataIO(**data, **LAYOUTS[layout])),
        DatasetBuilder("rows", [1, 2]),
        DatasetBuilder("text", ["a", "b", "c"]),
    ]
    with ZarrIO(path, "w") as io:
        io.write_builder(GroupBuilder("root", datasets=datasets))
    return path


def saved(path, name="x"):
    with warnings.catch_warnings(action="error"):
        assert verify(path) == []
    return zarr.open_group(path, mode="r")[name][...].tolist()


@pytest.fixture(params=LAYOUTS)
def store(request, tmp_path):
    return write_store(tmp_path / "store", request.param)


@pytest.fixture(autouse=True)
def ios_as_processes(monkeypatch):
    monkeypatch.setattr(modes, "writers_of", lambda location: [])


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


def test_text_is_merged_too(store):
    with ZarrIO(store, "r+") as first, ZarrIO(store, "r+") as second:
        first._file["text"][0], second._file["text"][2] = "first", "second"
    assert saved(store, "text") == ["first", "b", "second"]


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


def test_regions_in_a_bucket(bucket, tmp_path):
    url = bucket.put("store.zarr", write_store(tmp_path / "store", "one shard"))
    ios = [ZarrIO(url, "r+", storage_options=bucket.direct_options) for _ in range(2)]
    for who, io in enumerate(ios):
        io._file["x"][:, who] = who + 1
    for io in ios:
        io.close()
    with ZarrIO(url, "r", storage_options=bucket.direct_options) as io:
        assert io._file["x"][:].tolist() == [[1, 2, 0, 0]] * 10
    assert verify(open_place(url, bucket.direct_options)) == []


FILL = """
import sys
from hdmf_zarr import ZarrIO

with ZarrIO(sys.argv[1], "r+") as io:
    print(flush=True)
    input()
    for row in range(10):
        io._file["x"][row, int(sys.argv[2])] = 10 * row + int(sys.argv[2])
        io.write_builder(io.read_builder())
"""


def test_real_processes_that_commit_again_and_again_to_one_shard(tmp_path):
    path = write_store(tmp_path / "store", "one shard", is_reserved=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    jobs = [subprocess.Popen([sys.executable, "-W", "error", "-c", FILL, path, column], **pipes) for column in "012"]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:
        job.stdin.write(b"\n")
        job.stdin.flush()
    assert [job.communicate(timeout=120) and job.returncode for job in jobs] == [0, 0, 0]
    assert saved(path) == [[10 * row, 10 * row + 1, 10 * row + 2, 0] for row in range(10)]


@pytest.mark.parametrize("is_reserved", [False, True])
@pytest.mark.parametrize("assigns_first", [False, True])
@pytest.mark.parametrize("key", [(0, 0), ...])
@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_no_increment_undoes_another(tmp_path, request, is_reserved, assigns_first, key, cache_bytes):
    request.addfinalizer(partial(set_cache_size, set_cache_size(cache_bytes)))
    store = write_store(tmp_path / "store", "chunks", is_reserved)
    with pytest.raises(StoreChangedError, match="same values of /x"), ZarrIO(store, "r+") as late:
        read = late._file["x"][key]
        if assigns_first:
            late._file["x"][key] = read + 1
        with ZarrIO(store, "r+") as early:
            early._file["x"][key] += 10
        if not assigns_first:
            late._file["x"][key] = read + 1
    assert saved(store)[0][0] == 10
