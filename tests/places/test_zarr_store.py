import multiprocessing
import pickle
import sys

import numpy as np
import pytest
import zarr
from zarr.storage import FsspecStore, LocalStore, MemoryStore, ObjectStore, WrapperStore, ZipStore

from hdmf_zarr import ZarrDataIO, ZarrIO, convert
from hdmf_zarr.places.opening import open_place
from hdmf_zarr.places.zarr_store import place_of_store
from tests.support.arrays import write_arrays

DIGITS = b"0123456789"


@pytest.fixture(params=["memory", "wrapped", "obstore", "fsspec"])
def store(request, tmp_path):
    match request.param:
        case "memory":
            return MemoryStore()
        case "wrapped":
            return WrapperStore(LocalStore(tmp_path))
        case "obstore":
            return ObjectStore(pytest.importorskip("obstore.store").MemoryStore())
    pytest.importorskip("fsspec")
    return FsspecStore.from_url(f"memory:/{tmp_path.as_posix()}")


def test_a_store_is_written_changed_and_read(store):
    write_arrays(store, data=ZarrDataIO([1, 2, 3], chunks=(2,)))
    with ZarrIO(store, "r+") as io:
        io._file["data"].append([4])
    with ZarrIO(store, "r-") as io:
        assert io._file["data"][:].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("data", [DIGITS, b""])
def test_a_range_gives_the_bytes_that_lie_in_it(store, data):
    storage = place_of_store(store)
    storage.write("key", [data])
    for start, size in [(0, 1), (2, 0), (2, 3), (8, 5), (10, 2), (3, None), (20, None), (-4, None), (-4, 2)]:
        assert storage.read("key", start, size) == data[start:][:size]
        assert storage.read("absent", start, size) is None


def test_a_name_is_no_pattern(store):
    storage = place_of_store(store)
    for name in "run[1]", "run1":
        storage.write(f"{name}/c", [DIGITS])
    assert sorted(storage.folders("")) == ["run1", "run[1]"]
    storage.delete_all("run[1]/")
    assert list(storage.list("")) == [("run1/c", 10)]


@pytest.mark.parametrize("wrap", [lambda store: store, WrapperStore], ids=["bare", "wrapped"])
def test_pickling_an_array_leaves_its_zip_file_whole(tmp_path, wrap):
    with ZipStore(tmp_path / "a.zip", mode="w") as store:
        write_arrays(store, data=ZarrDataIO(np.arange(5), chunks=(2,)))
        array = ZarrIO(wrap(store), "r")._file["data"]
    before = (tmp_path / "a.zip").read_bytes()
    assert pickle.loads(pickle.dumps(array))[:].tolist() == [0, 1, 2, 3, 4]
    assert (tmp_path / "a.zip").read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_has_its_own_position_in_a_zip_file(tmp_path):
    with ZipStore(tmp_path / "a.zip", mode="w") as store:
        for key in "ab":
            place_of_store(store).write(key, [DIGITS * 10_000])
    with ZipStore(tmp_path / "a.zip", mode="r") as store:
        storage = place_of_store(store)
        position = store._zf.fp.raw.tell()
        child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(storage.read("a", 0, 2) != b"01"))
        child.start()
        child.join()
        assert (child.exitcode, store._zf.fp.raw.tell()) == (0, position)


def test_nothing_is_converted_into_a_read_only_store(tmp_path):
    with pytest.raises(ValueError, match="read-only"):
        convert(write_arrays(tmp_path / "a", data=[1]), LocalStore(tmp_path / "b", read_only=True))
    assert not (tmp_path / "b").exists()


def test_a_zarr_store_on_a_network_is_not_taken_for_a_path(web):
    from obstore.store import HTTPStore

    store = zarr.storage.ObjectStore(HTTPStore(f"{web.url}/a?key=SECRET"), read_only=True)
    storage = open_place(zarr.storage.WrapperStore(store))
    assert storage.traits.is_remote
    assert storage.location.startswith("store://")
    assert "SECRET" not in storage.location
