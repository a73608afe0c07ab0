"""Lazy arrays, with h5py as the judge."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numcodecs
import numpy as np
import pytest
import zarr
from hdmf.build import DatasetBuilder, GroupBuilder
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from zarr.storage import MemoryStore

from hdmf_zarr import ZarrDataIO, ZarrIO
from hdmf_zarr.errors import ReadOnlyError, StoreChangedError, UnsupportedDataError
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.utils import HDMFZarrArray
from tests.support.arrays import stored, write_arrays

GRID = np.arange(7 * 5 * 4, dtype="i2").reshape(7, 5, 4)
RECORD = np.dtype([("x", "u4"), ("weight", "f4"), ("flag", "?")])
NOTED = np.dtype([("number", "i4"), ("note", h5py.string_dtype())])
SAMPLES = {
    "cube": (GRID, {"chunks": (3, 2, 3)}),
    "sharded": (GRID.astype("f4"), {"chunks": (2, 2, 2), "shards": (4, 4, 2)}),
    "column": (np.arange(11, dtype="u8"), {"chunks": (4,)}),
    "flags": (GRID[:, :, 0] % 3 == 0, {"chunks": (2, 5)}),
    "text": (np.array([["", "é"], ["🧠", "a\nb"], ["c", "d"]], h5py.string_dtype()), {"chunks": (2, 1)}),
    "words": (np.array(list("abcde"), h5py.string_dtype()), {"chunks": (2,)}),
    "records": (np.array([(i, i / 2, i % 2) for i in range(9)], RECORD), {"chunks": (4,)}),
    "notes": (np.array([(i, "ü" * i) for i in range(5)], NOTED), {"chunks": (2,)}),
    "empty": (np.zeros((0, 3)), {}),
    "scalar": (np.array(2.5, "f4"), {}),
    "position": (np.array((1, 2, True), RECORD), {}),
}


def write_samples(place):
    builders = {
        name: DatasetBuilder(name, ZarrDataIO(values, **layout) if values.ndim else values)
        for name, (values, layout) in SAMPLES.items()
    }
    return write_arrays(place, **builders)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    with ZarrIO(write_samples(tmp_path_factory.mktemp("lazy") / "store"), "r") as io:
        yield io._file


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    with h5py.File(tmp_path_factory.mktemp("lazy") / "file.h5", "w") as file:
        for name, (values, _) in SAMPLES.items():
            file[name] = values
        yield file


@st.composite
def h5py_keys(draw, shape, fields=()):
    """Any index that h5py takes: at most one list or mask, lists in order, and steps that go forward."""
    if shape and all(shape) and draw(st.integers(0, 9)) == 0:
        return np.array(
            draw(st.lists(st.booleans(), min_size=int(np.prod(shape)), max_size=int(np.prod(shape))))
        ).reshape(shape)
    fancy_axis, items = draw(st.integers(-1, len(shape))), []
    for axis, length in enumerate(shape):
        bound = st.none() | st.integers(-length - 2, length + 2)
        options = st.builds(slice, bound, bound, st.none() | st.integers(1, 4))
        if length:
            index = st.integers(-length, length - 1)
            options |= index | index.map(np.int64)
        if length and axis == fancy_axis:
            picks = st.sets(st.integers(0, length - 1), min_size=1).map(sorted)
            mask = st.lists(st.booleans(), min_size=length, max_size=length).map(np.array)
            options = picks | picks.map(np.array) | picks.map(lambda p, n=length: [i - n for i in p])
            options = options | mask if len(shape) > 1 else options
        items.append(draw(options))
    start = draw(st.integers(0, len(items)))
    stop = draw(st.integers(start, len(items)))
    items = draw(st.sampled_from([items, items[:start], [*items[:start], ..., *items[stop:]]]))
    items += draw(st.lists(st.sampled_from(fields), unique=True, max_size=2)) if fields else []
    return items[0] if len(items) == 1 and draw(st.booleans()) else tuple(items)


def decoded(value):
    """h5py gives the text in compounds as bytes."""
    if isinstance(value, list | tuple):
        return [decoded(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def assert_same_result(found, expected):
    assert type(found) is (str if isinstance(expected, bytes) else type(expected))
    if isinstance(expected, np.ndarray | np.generic):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        found, expected = found.tolist(), expected.tolist()
    assert decoded(found) == decoded(expected)


@pytest.mark.parametrize("name", SAMPLES)
@given(data=st.data())
def test_reading_gives_h5pys_values_and_types(ours, judge, name, data):
    key = data.draw(h5py_keys(judge[name].shape, judge[name].dtype.names))
    assert_same_result(ours[name][key], judge[name][key])


@pytest.mark.parametrize("name", ["cube", "sharded", "column", "records"])
@settings(max_examples=15)
@given(data=st.data())
def test_assigning_changes_what_h5py_changes(name, data):
    values, layout = SAMPLES[name]
    store = write_arrays(MemoryStore(), data=ZarrDataIO(values, **layout))
    with ZarrIO(store, "r+") as io, h5py.File("judge", "w", driver="core", backing_store=False) as file:
        array, expected = io._file["data"], file.create_dataset("data", data=values)
        for key in data.draw(st.lists(h5py_keys(values.shape), min_size=1, max_size=3)):
            shape = np.shape(expected[key])
            new = np.resize(values[::-1], shape) if np.prod(shape) else np.zeros(shape, values.dtype)
            array[key] = expected[key] = new
            assert_same_result(array[...], expected[...])
        saved = expected[...]
    assert_array_equal(ZarrIO(store, "r")._file["data"][...], saved, strict=True)


@pytest.mark.parametrize("name", SAMPLES)
def test_it_describes_itself_as_h5py_does(ours, judge, name):
    array, expected = ours[name], judge[name]
    assert isinstance(array, zarr.Array)
    for fact in ("shape", "dtype", "ndim", "size", "name"):
        assert getattr(array, fact) == getattr(expected, fact), fact
    assert len(array.chunks) == len(array.maxshape) == expected.ndim
    assert_same_result(np.asarray(array), np.asarray(expected))
    if expected.ndim:
        assert len(array) == len(expected)
        for found, row in zip(array, expected, strict=True):
            assert_same_result(found, row)
    else:
        for operation in (len, iter):
            with pytest.raises(TypeError):
                operation(array)


@pytest.mark.parametrize("key", [7, -8, (0, 5), (0, 0, 0, 0), np.ones(6, bool), 1.5, None, "field"], ids=repr)
def test_what_h5py_refuses_is_refused_with_the_same_error(ours, judge, key):
    with pytest.raises((IndexError, TypeError, ValueError)) as refusal:
        judge["cube"][key]
    with pytest.raises(refusal.type):
        ours["cube"][key]


def test_results_are_the_callers_to_change(ours):
    for name, key in [("cube", 0), ("cube", ...), ("records", 1), ("records", "x"), ("text", 0)]:
        result = ours[name][key]
        result[0] = result[1]
        assert_array_equal(ours[name][...], SAMPLES[name][0])


def test_zarrs_own_selections_give_the_reported_type(ours):
    assert_array_equal(ours["cube"].oindex[[0, 6], [1, 3], 2], GRID[np.ix_([0, 6], [1, 3])][..., 2], strict=True)
    assert_array_equal(ours["cube"].vindex[GRID > 130], GRID[GRID > 130], strict=True)
    assert_array_equal(ours["cube"].astype("f8").blocks[0, 0, 0], GRID[:3, :2, :3].astype("f8"), strict=True)
    assert_array_equal(ours["words"].oindex[[4, 0]], np.array(["e", "a"], object), strict=True)
    assert ours["notes"].get_basic_selection(slice(1, 3)).tolist() == [(1, "ü"), (2, "üü")]


@pytest.fixture
def reads(monkeypatch):
    keys, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda self, key, *span: keys.append(key) or read(self, key, *span))
    return keys


@pytest.mark.parametrize("loop", [list, lambda array: [array[row] for row in range(len(array))]])
def test_a_loop_over_rows_reads_each_chunk_once(tmp_path, reads, loop):
    array = stored(tmp_path / "store", ZarrDataIO(np.arange(3000).reshape(1000, 3), chunks=(100, 3)))
    reads.clear()
    assert_array_equal(loop(array), np.arange(3000).reshape(1000, 3))
    assert len(reads) == len(set(reads)) == 10


def test_astype_is_lazy(tmp_path, reads):
    array = stored(tmp_path / "store", GRID)
    reads.clear()
    view = array.astype("f8")
    assert (view.dtype, view.shape, isinstance(view, zarr.Array), reads) == ("f8", GRID.shape, True, [])
    assert_array_equal(view[1:3], GRID[1:3].astype("f8"), strict=True)
    assert type(view[0, 0, 0]) is np.float64
    assert pickle.loads(pickle.dumps(view)).dtype == "f8"
    assert array.dtype == "i2"


def test_h5pys_other_spellings(ours):
    buffer = np.zeros((2, 4), "f4")
    ours["cube"].read_direct(buffer, np.s_[0, 0], np.s_[1])
    assert buffer.tolist() == [[0, 0, 0, 0], [0, 1, 2, 3]]
    assert ours["words"].asstr()[1] == "b"
    assert ours["cube"].fillvalue == 0


@pytest.mark.parametrize(
    ("compressors", "expected"),
    [
        (False, None),
        (zarr.codecs.GzipCodec(level=3), numcodecs.GZip(3)),
        (zarr.codecs.ZstdCodec(level=7), numcodecs.Zstd(7)),
        (zarr.codecs.BloscCodec(cname="lz4", clevel=2, shuffle="bitshuffle"), numcodecs.Blosc("lz4", 2, 2)),
        ([numcodecs.Shuffle(2), numcodecs.BZ2(4)], numcodecs.BZ2(4)),
    ],
)
@pytest.mark.parametrize("shards", [None, (7, 5, 4)])
@pytest.mark.filterwarnings("ignore:Numcodecs codecs")
def test_the_compressor_is_a_numcodecs_object(tmp_path, compressors, expected, shards):
    array = stored(tmp_path / "store", ZarrDataIO(GRID, chunks=(1, 5, 4), shards=shards, compressors=compressors))
    assert (array.compressor, array.filters, array.shards) == (expected, (), shards)
    assert array.store.path == str(tmp_path / "store")


def test_equality_is_identity_of_place(ours):
    assert ours["cube"] == ours["cube"] == copy.deepcopy(ours["cube"]) == copy.copy(ours["cube"])
    assert len({ours["cube"], ours["cube"], ours["sharded"], ours["cube"].astype("f8")}) == 3


def test_it_wraps_an_array_that_zarr_made(tmp_path):
    plain = zarr.create_array(tmp_path / "plain", data=GRID, chunks=(2, 2, 2))
    for array in (plain, plain._async_array):
        assert_same_result(HDMFZarrArray(array)[1, 2, 3], GRID[1, 2, 3])


def test_appending_and_resizing(tmp_path):
    with ZarrIO(write_arrays(tmp_path / "store", data=GRID[:, :, 0]), "r+") as io:
        array = io._file["data"]
        assert array.append([[1, 2, 3, 4, 5]], axis=0) == (8, 5)
        assert array.append(np.full((8, 1), 9), axis=1) == (8, 6)
        with pytest.raises(UnsupportedDataError, match="cannot append shape"):
            array.append([[1, 2]])
        array.resize(9, axis=0)
    assert zarr.open_array(tmp_path / "store/data")[-2:].tolist() == [[1, 2, 3, 4, 5, 9], [0] * 6]


@pytest.mark.parametrize(
    ("first", "later", "dtype"),
    [([1.0], 7200.0001, "f8"), ([1], 7200.0001, "f8"), (np.ones(1, "f4"), 0.5, "f4"), ([2**60 + 1], 1, "i8")],
)
def test_an_empty_array_of_floats_rounds_nothing(tmp_path, first, later, dtype):
    with ZarrIO(write_arrays(tmp_path / "store", data=ZarrDataIO(np.zeros(0, "f4"), chunks=(7,))), "r+") as io:
        io._file["data"].append(first)
        io._file["data"].append([later])
    array = zarr.open_array(tmp_path / "store/data")
    assert_array_equal(array[:], np.array([*first, later], dtype), strict=True)
    assert array.chunks == (7,) or dtype == "i8"


@pytest.mark.parametrize("value", [0.5, 2**20, "text", [1, 2, 3]])
def test_a_value_that_does_not_fit_is_refused(tmp_path, value):
    with ZarrIO(write_arrays(tmp_path / "store", data=GRID), "r+") as io, pytest.raises(UnsupportedDataError):
        io._file["data"][0, 0] = value
    assert_array_equal(zarr.open_array(tmp_path / "store/data")[:], GRID, strict=True)


def test_a_store_that_is_open_for_reading_cannot_be_changed(ours):
    array = ours["column"]
    for change in (lambda: array.__setitem__(0, 1), lambda: array.append([1]), lambda: array.resize(1)):
        with pytest.raises(ReadOnlyError):
            change()


# Threads and processes

LARGE = np.random.default_rng(0).integers(0, 1000, (4000, 160)).astype("i4")


@pytest.fixture
def large(tmp_path):
    return stored(tmp_path / "store", ZarrDataIO(LARGE, chunks=(100, 160), shards=(1000, 160)))


def test_threads_share_an_array(large):
    def is_right(start):
        key = slice(start, start + start % 2500)
        return np.array_equal(large[key], LARGE[key])

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(0, 4000, 37)))


def test_threads_append_whole_rows(tmp_path):
    with (
        ZarrIO(write_arrays(tmp_path / "store", data=np.zeros((1, 3), "i4")), "r+") as io,
        ThreadPoolExecutor(4) as pool,
    ):
        array = io._file["data"]
        list(pool.map(lambda number: (array.append([[number] * 3]), array[-1]), range(1, 300)))
    assert sorted(zarr.open_array(tmp_path / "store/data")[:].tolist()) == [[number] * 3 for number in range(300)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_after_its_parent_has(large):
    def read():
        assert_array_equal(large[:], LARGE)
        assert_array_equal(large.oindex[[5, 3000], [1, 2]], LARGE[np.ix_([5, 3000], [1, 2])])

    assert_array_equal(large[:2000], LARGE[:2000])
    assert large.oindex[0, 0] == LARGE[0, 0]
    child = multiprocessing.get_context("fork").Process(target=read, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_pickle_is_small_and_opens_in_another_process(large, tmp_path):
    large[:]
    parcel = pickle.dumps(large)
    assert len(parcel) < 4000
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)[:].sum())"
    done = subprocess.run([sys.executable, "-c", program], input=parcel, capture_output=True, cwd=tmp_path, check=True)
    assert int(done.stdout) == LARGE.sum()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_child_of_a_writer_notices_a_replaced_store(tmp_path, is_replaced):
    def write(values):
        with ZarrIO(tmp_path / "store", "w") as io:
            io.write_builder(GroupBuilder("root", datasets=[DatasetBuilder("data", values)]))

    def read():
        assert go.wait(60)
        if is_replaced:
            with pytest.raises(StoreChangedError):
                array[:]
        else:
            assert array[:].tolist() == [9, 1, 2]

    context = multiprocessing.get_context("fork")
    go, child = context.Event(), context.Process(target=read, daemon=True)
    write(np.arange(3.0))
    with ZarrIO(tmp_path / "store", "r+") as io:
        array = io._file["data"]
        child.start()
        array[0] = 9
    if is_replaced:
        write(np.arange(3))
    go.set()
    child.join(120)
    assert child.exitcode == 0
