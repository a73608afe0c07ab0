"""Reading an Icechunk session, with each of the readers."""

import multiprocessing
import operator
import pickle
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from pynwb import NWBHDF5IO
from zarr.core.sync import sync
from zarr.storage import WrapperStore

from hdmf_zarr import NWBZarrIO, ZarrIO, convert, open_nwb, verify
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrWarning, NotFoundError, StorageError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.outline import outline
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.opening import open_place
from hdmf_zarr.samples import NWBWindowReader, TensorStoreZarrReader, ZarrReader
from hdmf_zarr.tables import open_series, read_table
from tests.support.arrays import write_arrays
from tests.support.files import load
from tests.support.repositories import committed, repository

VALUES = np.random.default_rng(0).integers(0, 30000, (400, 2000)).astype("i2")
LFP = "acquisition/lfp/data"


@pytest.fixture(scope="module")
def repo(example_file, tmp_path_factory):
    committed(repo := repository(tmp_path_factory.mktemp("repository")), partial(convert, example_file))
    return repo


@pytest.fixture(scope="module")
def store(repo):
    return repo.readonly_session("main").store


@pytest.fixture(scope="module")
def lfp(example_file):
    with NWBHDF5IO(example_file) as io:
        return io.read().acquisition["lfp"].data[:]


def test_what_plain_zarr_wrote_is_read_and_changed():
    repo = repository()
    store = committed(repo, lambda store: zarr.open_group(store, mode="w").create_array("x", data=VALUES))
    with ZarrIO(store, "r") as io:
        assert_array_equal(io.read_builder()["x"].data[...], VALUES)
    with ZarrIO(store := repo.writable_session("main").store, "r+") as io:
        io._file["x"].append(VALUES[:3])
    assert_array_equal(zarr.open_array(store, path="x")[400:], VALUES[:3])


def test_ranges_keys_and_listings_are_as_in_any_place():
    store = committed(repository(), lambda store: write_arrays(store, x=np.arange(9), c=5))
    place = open_place(store)
    for key in "x/c/0", "x/zarr.json", "c/c":
        whole = place.read(key)
        for start, size in (0, 3), (0, 9999), (2, None), (9999, 1), (-4, None), (-9999, None), (-4, 2), (1, 0):
            assert place.read(key, start, size) == whole[start:][:size]
    for key in "x/c/7", "x/c.0", "y/c/0", ".hdmf-zarr/commit", "y/zarr.json":
        assert place.read(key) is place.read(key, 0, 1) is place.read(key, 1) is None
    assert dict(place.list("x/c/")) == {"x/c/0": len(place.read("x/c/0"))}
    assert sorted(dict(place.list("c/"))) == ["c/c", "c/zarr.json"]
    assert [*place.list("y/"), *place.list(".hdmf-zarr/"), *place.list("y/c/")] == []
    assert set(place.folders("")) == {"x", "c"}


def test_an_empty_repository_has_no_store():
    with pytest.raises(NotFoundError, match="no Zarr store at icechunk://"):
        NWBZarrIO(repository().readonly_session("main").store, "r")


def test_each_session_has_a_location_of_its_own(repo):
    one, other = repo.writable_session("main"), repo.writable_session("main")
    places = [open_place(store) for store in (one.store, one.store, other.store, repo.readonly_session("main").store)]
    assert places[0].location == places[1].location
    assert len({place.location for place in places}) == 3


def test_the_readers_take_a_session(store, lfp, example_file):
    with open_nwb(store) as io:
        assert_array_equal(io.read().acquisition["lfp"].data[:], lfp)
    with NWBZarrIO(WrapperStore(store), "r-") as io:
        assert len(io.read().trials) == 4
    assert NWBZarrIO.can_read(store)
    assert verify(store) == verify(store, against=example_file) == verify(example_file, against=store) == []
    assert read_table(store, "trials")["stimulus"].to_pylist() == ["grating", "blank"] * 2
    assert_array_equal(open_series(store, "lfp", apply_conversion=False)[5:9], lfp[5:9])
    reader = NWBWindowReader([store], {"lfp": "acquisition/lfp"}, duration=1.0, output="numpy")
    assert_array_equal(pickle.loads(pickle.dumps(reader))[1][0]["lfp"], lfp[2500:5000])
    lines = list(outline(open_snapshot(store, Access())))
    assert "Zarr v3" in lines[0] and "stored" in lines[0]


@pytest.mark.parametrize("kind", [ZarrReader, TensorStoreZarrReader])
def test_samples_are_groups_of_a_session(kind):
    def fill(store):
        for number in range(2):
            zarr.open_group(store).create_group(f"{number}.zarr").create_array("x", data=VALUES[number])

    reader = kind(committed(repository(), fill), output="numpy", dtype=None)
    assert_array_equal([reader[number][0]["x"] for number in range(len(reader))], VALUES[:2])


def test_a_chunk_that_is_missing_or_another_is_noticed(repo):
    store = repo.writable_session("main").store
    sync(store.delete(f"{LFP}/c/1/0"))
    zarr.open_array(store, path=LFP)[0, 0] = 77
    data = load(store).acquisition["lfp"].data
    with pytest.raises(DamagedChunkError, match="missing"):
        data[2500]
    with pytest.warns(HdmfZarrWarning, match="not what was saved"):
        assert data[0, 0] == 77
    assert len(verify(store)) == 2
    assert verify(store, accept_missing=True) == []


def test_nodes_that_plain_zarr_has_added_show_whatever_the_root_says(repo):
    store = repo.writable_session("main").store
    zarr.open_group(store, path="analysis").create_array("x", data=VALUES[0])
    with ZarrIO(store, "r") as io:
        assert_array_equal(io._file["analysis/x"][:], VALUES[0])


def test_arrays_go_to_other_processes(repo, store, lfp):
    with NWBZarrIO(repo.writable_session("main").store, "r+") as io:
        changed = io.read().acquisition["lfp"].data
        changed[3, 0] = 1234
        arrays = [load(store).acquisition["lfp"].data, changed]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            assert list(pool.map(operator.itemgetter((3, 0)), arrays)) == [lfp[3, 0], 1234]


def test_an_array_in_memory_is_pickled_within_its_process():
    with ZarrIO(committed(repository(), lambda store: write_arrays(store, x=VALUES)), "r") as io:
        assert_array_equal(pickle.loads(pickle.dumps(io._file["x"]))[:], VALUES)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_is_told_instead_of_hanging(store):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        future = pool.submit(operator.getitem, load(store).acquisition["lfp"].data, 0)
        with pytest.raises(StorageError, match="'spawn'"):
            future.result(60)
