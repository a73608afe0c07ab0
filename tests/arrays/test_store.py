import pickle

import pytest
import zarr
from zarr.abc.store import OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.core.buffer.cpu import Buffer
from zarr.core.sync import collect_aiterator, sync

from hdmf_zarr import ZarrDataIO, ZarrIO
from hdmf_zarr.errors import DamagedChunkError
from tests.support.arrays import write_arrays
from tests.support.files import snapshot


@pytest.fixture
def path(tmp_path):
    return write_arrays(tmp_path / "store", data=ZarrDataIO([1, 2, 3], chunks=(2,)))


def test_it_lists_and_reads_what_is_on_disk(path):
    store = ZarrIO(path, "r")._file.store
    assert sorted(collect_aiterator(store.list())) == sorted(snapshot(path))
    assert sorted(collect_aiterator(store.list_dir("data"))) == ["c.0", "c.1", "zarr.json"]
    chunk = (path / "data/c.0").read_bytes()
    spans = {
        None: chunk,
        RangeByteRequest(2, 5): chunk[2:5],
        OffsetByteRequest(3): chunk[3:],
        SuffixByteRequest(4): chunk[-4:],
        SuffixByteRequest(0): b"",
    }
    for span, expected in spans.items():
        assert sync(store.get("data/c.0", byte_range=span)).to_bytes() == expected
    assert not any(sync(store.exists(key)) for key in ("data/c.9", "../store/zarr.json", "nothing/zarr.json"))


def test_plain_zarr_sees_unsaved_changes_and_its_own_wait_for_the_commit(path):
    before = snapshot(path)
    with pytest.raises(KeyboardInterrupt), ZarrIO(path, "r+") as io:
        lazy = io._file["data"]
        lazy.append([4])
        plain = zarr.open_array(io._file.store, path="data")
        plain[0] = 9
        assert plain[:].tolist() == lazy[:].tolist() == [9, 2, 3, 4]
        raise KeyboardInterrupt
    assert snapshot(path) == before


def test_a_folder_of_chunks_can_be_deleted(path):
    with ZarrIO(path, "r+") as io:
        plain = zarr.create_array(io._file.store, name="grid", shape=(2, 2), chunks=(1, 1), dtype="i4")
        io._file["grid"][:] = 5
        sync(io._file.store.delete_dir("grid/c/0"))
        assert plain[:].tolist() == [[0, 0], [5, 5]]


def test_a_missing_chunk_is_an_error_for_plain_zarr_too(path):
    (path / "data/c.1").unlink()
    with pytest.raises(DamagedChunkError):
        zarr.open_array(ZarrIO(path, "r")._file.store, path="data", mode="r")[:]


@pytest.mark.parametrize("key", ["notes.txt", "../outside/zarr.json", "a/../../outside/zarr.json"])
def test_only_metadata_and_chunks_inside_the_store_can_be_written(path, key):
    before = snapshot(path.parent)
    with ZarrIO(path, "r+") as io, pytest.raises(ValueError):
        sync(io._file.store.set(key, Buffer.from_bytes(b'{"zarr_format": 3, "node_type": "group"}')))
    assert snapshot(path.parent) == before


def test_a_pickled_store_is_read_only(path):
    with ZarrIO(path, "r+") as io:
        copy = pickle.loads(pickle.dumps(io._file.store))
        assert (copy == io._file.store, copy.read_only, io._file.store.read_only) == (True, True, False)
    assert zarr.open_group(copy, mode="r")["data"][:].tolist() == [1, 2, 3]
