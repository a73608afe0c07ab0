import pickle

import numpy as np
import pytest
import zarr

from hdmf_zarr.errors import DamagedChunkError
from hdmf_zarr.formats.zarr3.snapshot import open_single_array
from hdmf_zarr.places.opening import open_place
from tests.support.arrays import write_arrays


def opened(folder):
    return open_single_array(open_place(folder, None), "/a").stored("/a")


def partly_written(folder, shards):
    array = zarr.create_array(folder, name="a", shape=(9, 5), dtype="i2", chunks=(2, 2), shards=shards, fill_value=-1)
    array[4:7, :3] = np.arange(9).reshape(3, 3)
    return array


@pytest.mark.parametrize("shards", [None, (4, 4), {"shape": (4, 4), "index_location": "start"}])
def test_it_reads_what_zarr_does_also_from_a_pickle(tmp_path, shards):
    expected = partly_written(tmp_path, shards)
    for array in opened(tmp_path), pickle.loads(pickle.dumps(opened(tmp_path))):
        np.testing.assert_array_equal(array.read(np.s_[1:9, 1:5]), expected[1:, 1:])


def test_it_lists_the_shards_and_chunks_that_were_written(tmp_path):
    partly_written(tmp_path, (4, 4))
    for stray in "7", "notes":
        (tmp_path / "a/c/1" / stray).touch()
    array = opened(tmp_path)
    assert (array.occupied()[0], array.occupied()[1].tolist()) == ((4, 4), [[1, 0]])
    assert sorted(array.object_chunks((1, 0))) == [(2, 0), (2, 1), (3, 0), (3, 1)]
    assert array.object_chunks((0, 0)) == {}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-1], "shard c/1/0 of /a .* index is unreadable"),
        (lambda data: b"oops" + data[4:], r"chunk \(2, 0\) in shard c/1/0 of /a"),
    ],
)
def test_damage_is_named(tmp_path, damage, cause):
    partly_written(tmp_path, (4, 4))
    (tmp_path / "a/c/1/0").write_bytes(damage((tmp_path / "a/c/1/0").read_bytes()))
    with pytest.raises(DamagedChunkError, match=cause):
        opened(tmp_path).read(np.s_[0:9, 0:5])


def test_a_chunk_that_we_wrote_is_missed(tmp_path):
    store = write_arrays(tmp_path / "a.zarr", a=np.arange(5))
    (store / "a/c.0").unlink()
    with pytest.raises(DamagedChunkError, match=r"c\.0 of /a .* missing"):
        opened(store).read((slice(0, 5),))
