"""Chunk iterators give the right values for any buffers, chunks and number of processes."""

import pickle

import numpy as np
import pytest
from hdmf.backends.hdf5 import H5DataIO
from hdmf.build import DatasetBuilder, GroupBuilder
from hdmf.data_utils import AbstractDataChunkIterator, DataChunk, DataChunkIterator, GenericDataChunkIterator
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr import ZarrDataIO, ZarrIO, verify
from hdmf_zarr.errors import HdmfZarrWarning, UnsupportedDataError
from hdmf_zarr.places.folder import Folder

VALUES = np.arange(23 * 10, dtype="i4").reshape(23, 10)


class Buffers(GenericDataChunkIterator):
    def __init__(self, values, **shapes):
        self.values, self.shapes = values, shapes
        super().__init__(**shapes)

    def _get_data(self, selection):
        return self.values[selection]

    def _get_maxshape(self):
        return self.values.shape

    def _get_dtype(self):
        return self.values.dtype


class PicklableBuffers(Buffers):
    def _to_dict(self):
        return {"values": self.values, **self.shapes}

    @staticmethod
    def _from_dict(arguments):
        return PicklableBuffers(**arguments)


class Chunks(AbstractDataChunkIterator):
    dtype, maxshape = np.dtype("i4"), (None, 2)

    def __init__(self, chunks):
        self.chunks = iter(chunks)

    def __iter__(self):
        return self

    def __next__(self):
        return DataChunk(*next(self.chunks))

    def recommended_chunk_shape(self):
        return None

    def recommended_data_shape(self):
        return (0, 2)


def written(folder, *data, **options):
    with ZarrIO(folder / "store", "w") as io:
        io.write_builder(
            GroupBuilder("root", datasets=[DatasetBuilder(str(n), item) for n, item in enumerate(data)]), **options
        )
    assert verify(folder / "store") == []
    with ZarrIO(folder / "store", "r") as io:
        return [builder.data for builder in io.read_builder().datasets.values()]


@given(
    buffer=st.tuples(st.integers(1, 23), st.integers(1, 10)),
    chunks=st.tuples(st.integers(2, 30), st.integers(2, 12)),
    shards=st.integers(0, 3),
)
def test_any_buffer_in_any_layout(tmp_path_factory, buffer, chunks, shards):
    iterator = Buffers(VALUES, buffer_shape=buffer, chunk_shape=buffer)
    data = ZarrDataIO(iterator, chunks=chunks, shards=tuple(shards * step for step in chunks) if shards else None)
    (found,) = written(tmp_path_factory.mktemp("buffers"), data)
    assert (found.chunks, found[:].tolist()) == (chunks, VALUES.tolist())


@pytest.mark.parametrize("context", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_with_buffers_that_share_chunks(tmp_path, context):
    data = ZarrDataIO(PicklableBuffers(VALUES, buffer_shape=(3, 4), chunk_shape=(3, 4)), chunks=(5, 7), shards=(10, 7))
    (found,) = written(tmp_path, data, number_of_jobs=2, max_threads_per_process=1, multiprocessing_context=context)
    assert found[:].tolist() == VALUES.tolist()


def test_an_iterator_that_cannot_be_pickled_takes_one_process(tmp_path):
    with pytest.warns(HdmfZarrWarning, match="/0 is written by one process"):
        (found,) = written(tmp_path, Buffers(VALUES), number_of_jobs=2)
    assert found[:].tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    "wrap",
    [lambda data: data, lambda data: H5DataIO(data, compression="gzip", maxshape=(None, 10))],
    ids=["bare", "wrapped"],
)
def test_a_generator_of_unknown_length(tmp_path, wrap):
    (found,) = written(tmp_path, wrap(DataChunkIterator((row for row in VALUES), buffer_size=4)))
    assert found[:].tolist() == VALUES.tolist()


def test_text_gaps_and_nothing(tmp_path):
    text, gaps, nothing = written(
        tmp_path,
        DataChunkIterator(["a", "longer", "ü"]),
        ZarrDataIO(DataChunkIterator([1, None, None, 4]), fillvalue=-1),
        DataChunkIterator(iter(()), maxshape=(None, 3), dtype=np.dtype("f4")),
    )
    assert (text[:].tolist(), gaps[:].tolist(), nothing.shape) == (["a", "longer", "ü"], [1, -1, -1, 4], (0, 3))


def test_a_later_chunk_widens_the_type(tmp_path):
    (found,) = written(
        tmp_path, Chunks([(np.array([[1, 2]]), np.s_[0:1, :]), (np.array([[0.5, 2**40]]), np.s_[1:2, :])])
    )
    assert found[:].tolist() == [[1, 2], [0.5, 2**40]]


def test_a_buffer_that_is_filled_again(tmp_path):
    def chunks(buffer):
        for row in range(50):
            buffer[:] = row
            yield buffer, np.s_[row, :]

    assert written(tmp_path, Chunks(chunks(np.zeros(2, "i4"))))[0][:, 1].tolist() == list(range(50))


@pytest.mark.parametrize(("exhausts", "expected"), [(True, "aabb"), (False, "abab")])
def test_the_order_of_iterators(tmp_path, exhausts, expected):
    order = []

    def chunks(name):
        for row in range(2):
            order.append(name)
            yield np.zeros(2, "i4"), np.s_[row, :]

    written(tmp_path, Chunks(chunks("a")), Chunks(chunks("b")), exhaust_dci=exhausts)
    assert "".join(order) == expected


def test_a_chunk_that_does_not_fit(tmp_path):
    with pytest.raises(UnsupportedDataError, match="iterator of /0"):
        written(tmp_path, Chunks([(np.zeros((3, 2), "i4"), np.s_[0:2, :])]))
    assert not (tmp_path / "store").exists()


def test_an_iterator_that_fails_leaves_the_old_store(tmp_path):
    def chunks():
        yield np.zeros(2, "i4"), np.s_[0, :]
        raise ConnectionError

    written(tmp_path, [1, 2])
    with pytest.raises(ConnectionError):
        written(tmp_path, Chunks(chunks()))
    with ZarrIO(tmp_path / "store", "r") as io:
        assert io.read_builder()["0"].data[:].tolist() == [1, 2]


def test_a_stream_writes_each_shard_about_once(tmp_path, monkeypatch):
    keys, write = [], Folder.write
    monkeypatch.setattr(Folder, "write", lambda self, key, parts: keys.append(key) or write(self, key, parts))
    values = np.broadcast_to(np.arange(384, dtype="i2"), (200_000, 384))
    written(tmp_path, Buffers(values, buffer_shape=(3000, 384), chunk_shape=(1000, 384)))
    shards = [key for key in keys if key.startswith("0/c")]
    assert 1 < len(shards) <= 1.25 * len(set(shards))


@pytest.mark.parametrize(
    "iterator",
    [lambda: DataChunkIterator([1, 2]), lambda: DataChunkIterator(iter([1, 2])), lambda: Buffers(VALUES)],
    ids=["plain", "generator", "generic"],
)
def test_an_iterator_that_is_used_up_is_not_written_as_zeros(tmp_path, iterator):
    written(tmp_path, data := iterator())
    with pytest.raises(UnsupportedDataError, match="used up"):
        written(tmp_path, data)


@pytest.mark.parametrize("is_assigned", [False, True])
def test_pickling_an_array_within_a_write_commits_nothing(tmp_path, is_assigned):
    def chunks(array):
        yield np.ones(2, "i4"), np.s_[0, :]
        assert pickle.loads(pickle.dumps(array))[:].tolist() == [1, 2]
        raise ConnectionError

    written(tmp_path, [1, 2])
    with (
        pytest.raises(UnsupportedDataError if is_assigned else ConnectionError),
        ZarrIO(tmp_path / "store", "r+") as io,
    ):
        root = io.read_builder()
        if is_assigned:
            root["0"].data[0] = 7
        root.set_dataset(DatasetBuilder("new", Chunks(chunks(root["0"].data))))
        io.write_builder(root)
    with ZarrIO(tmp_path / "store", "r") as io:
        assert {name: item.data[:].tolist() for name, item in io.read_builder().datasets.items()} == {"0": [1, 2]}


@pytest.mark.parametrize("data", [None, [None, None]], ids=["no data", "only gaps"])
def test_an_iterator_that_only_allocates(tmp_path, data):
    (found,) = written(tmp_path, ZarrDataIO(DataChunkIterator(data, maxshape=(2,), dtype=np.dtype("i2")), fillvalue=-1))
    assert found[:].tolist() == [-1, -1]
