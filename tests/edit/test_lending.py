import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hdmf.build import DatasetBuilder, GroupBuilder

from hdmf_zarr import ZarrDataIO, ZarrIO
from hdmf_zarr.errors import ReadOnlyError, StoreChangedError
from tests.edit.side_by_side import SHAPE, saved, write_store

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture
def store(tmp_path):
    return write_store(tmp_path / "store", "one shard")


def copy_of(array):
    return pickle.loads(pickle.dumps(array))


def add_to_row(array, row):
    array[row] += row


def test_workers_fill_an_array_that_was_just_reserved(tmp_path):
    reserved = ZarrDataIO(shape=SHAPE, dtype="i4", chunks=(2, 2), shards=(12, 4))
    with multiprocessing.get_context("fork").Pool(3) as pool, ZarrIO(tmp_path / "store", "w") as io:
        io.write_builder(GroupBuilder("root", datasets=[DatasetBuilder("x", reserved)]))
        pool.starmap(add_to_row, [(reserved.dataset, row) for row in range(10)], 1)
        assert reserved.dataset[:, 0].tolist() == list(range(10))
    assert saved(tmp_path / "store") == [[row] * 4 for row in range(10)]


def test_a_forked_child_assigns_and_its_parent_sees_it(store):
    with ZarrIO(store, "r+") as io:
        array = io._file["x"]
        assert array[3, 0] == 0
        io._file["rows"].append([3])
        child = multiprocessing.get_context("fork").Process(target=add_to_row, args=(array, 3))
        child.start()
        child.join(120)
        assert (child.exitcode, array[3, 0]) == (0, 3)
    assert (saved(store)[3], saved(store, "rows")) == ([3] * 4, [1, 2, 3])


def test_threads_share_a_copy_after_its_io_has_closed(store):
    with ZarrIO(store, "r+") as io:
        array = copy_of(io._file["x"])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_to_row, [array] * 10, range(10)))
    assert array[:].tolist() == saved(store) == [[row] * 4 for row in range(10)]


def test_a_copy_is_refused_all_but_values(store):
    with ZarrIO(store, "r+") as io, pytest.raises(ReadOnlyError, match="only takes assigned values"):
        copy_of(io._file["x"]).resize((20, 4))


def test_a_readers_copy_is_read_only(store):
    with ZarrIO(store, "r") as io, pytest.raises(ReadOnlyError):
        copy_of(io._file["x"])[0] = 1


def test_a_copy_never_writes_into_a_store_that_has_replaced_its_own(store):
    with ZarrIO(store, "r+") as io:
        array = copy_of(io._file["x"])
    write_store(store, "one shard")
    with pytest.raises(StoreChangedError):
        array[0] = 1
    assert saved(store) == np.zeros(SHAPE).tolist()


@pytest.mark.parametrize("key", [(0, 0), 0, ..., ([1, 5], 2)])
def test_an_increment_in_a_worker_is_refused_if_another_came_between_and_can_be_repeated(store, key):
    with ZarrIO(store, "r+") as io:
        first, second = copy_of(io._file["x"]), copy_of(io._file["x"])
    read = second[key]
    first[key] += 1
    with pytest.raises(StoreChangedError, match="same values of /x"):
        second[key] = read + 1
    second[key] += 1
    second[key] = second[key] + 1
    assert np.all(np.array(saved(store))[key] == 3)


def test_a_worker_that_changes_one_element_notices_another(store):
    with ZarrIO(store, "r+") as io:
        first, second = copy_of(io._file["text"]), copy_of(io._file["text"])
    read = second[1]
    first[1] += "1"
    with pytest.raises(StoreChangedError):
        second[1] = read + "2"
    assert saved(store, "text") == ["a", "b1", "c"]


def test_the_store_is_whole_after_its_writer_adds_to_what_workers_filled(tmp_path):
    store = write_store(tmp_path / "store", "chunks", is_reserved=True)
    with ZarrIO(store, "r+") as io:
        io._file["x"][9] = 1
        copy_of(io._file["x"])[0] = 2
        io._file["rows"].append([3])
    assert saved(store)[::9] == [[2] * 4, [1] * 4]
