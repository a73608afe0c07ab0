"""Numbers in any layout, from any codec, without holding them all or compressing them twice."""

import tracemalloc
import warnings

import h5py
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from zarr.codecs import BloscCodec, BytesCodec, GzipCodec, TransposeCodec, ZstdCodec
from zarr.codecs import numcodecs as wrapped

from hdmf_zarr import convert
from hdmf_zarr.errors import DamagedChunkError
from hdmf_zarr.formats.hdf5.writing.deflate import Deflate
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata
from tests.formats.hdf5.writing.judge import assert_same_file, layout_of, raw_chunks, there_and_back, values_in
from tests.support.arrays import write_arrays
from tests.support.hdf5 import hdf5_file

SMOOTH = np.arange(80_000, dtype="i4").reshape(-1, 8) // 50
GZIP = {"compression": "gzip", "shuffle": True}
FILTERS = [{}, {"compression": "gzip"}, GZIP, GZIP | {"fletcher32": True}, {"compression": "lzf"}]
OPTIONS = [{}, {}, {"compression": "gzip", "level": 9}, {"compression": "none"}, {"chunk_bytes": 64}, {"jobs": 1}]


@given(data=st.data())
def test_numbers_in_any_layout(tmp_path_factory, data):
    dtype = np.dtype(data.draw(st.sampled_from(["?", "u1", "<i2", ">i2", "f4", ">f8", "c8"])))
    values = data.draw(arrays.arrays(dtype, arrays.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=12)))
    chunks = tuple(data.draw(st.integers(1, 14)) for _ in values.shape)
    options = {"chunks": chunks, "maxshape": (None,) * values.ndim, **data.draw(st.sampled_from(FILTERS))}
    if dtype.kind in "iuf" and data.draw(st.booleans()):
        options["fillvalue"] = data.draw(st.sampled_from([7, np.nan, -0.0] if dtype.kind == "f" else [7]))
    written = data.draw(st.sampled_from([slice(None), slice(None), slice(2, 5), slice(0, 0)]))

    def fill(file):
        dataset = file.create_dataset("data", values.shape, dtype, **options)
        if values[written].size:
            dataset[written] = values[written]

    original, back = there_and_back(tmp_path_factory.mktemp("numbers"), fill, **data.draw(st.sampled_from(OPTIONS)))
    assert_same_file(back, original)


@pytest.mark.parametrize("dtype", ["<i4", ">i4"])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("shard_bytes", [0, 1 << 17])
def test_gzip_chunks_come_back_unopened(tmp_path, monkeypatch, dtype, shuffle, shard_bytes):
    options = {"chunks": (999, 5), "compression": 6, "shuffle": shuffle}
    original = hdf5_file(tmp_path / "in.h5", lambda file: file.create_dataset("data", None, dtype, SMOOTH, **options))
    convert(original, tmp_path / "store.zarr", shard_bytes=shard_bytes)
    monkeypatch.delattr(ArrayMetadata, "decode_chunk")
    monkeypatch.delattr(Deflate, "compress")
    convert(tmp_path / "store.zarr", tmp_path / "out.h5")
    assert raw_chunks(tmp_path / "out.h5") == raw_chunks(original)
    assert layout_of(tmp_path / "out.h5") == layout_of(original)
    assert_same_file(tmp_path / "out.h5", original)


def test_chunks_that_do_not_shrink_among_those_that_do(tmp_path):
    values = np.concatenate([np.random.default_rng(0).integers(2**31, size=4000, dtype="u4") * 2, np.ones(4000, "u4")])
    original, back = there_and_back(
        tmp_path, lambda file: file.create_dataset("data", data=values, chunks=(99,), compression="gzip")
    )
    assert_same_file(back, original)


def test_small_chunks_that_cannot_be_copied_are_read_together(tmp_path, monkeypatch):
    values = np.random.default_rng(0).integers(256, size=(200, 90), dtype="u1")
    values[::2] = 1
    original = hdf5_file(
        tmp_path / "in.h5", lambda file: file.create_dataset("data", data=values, chunks=(1, 64), compression="gzip")
    )
    convert(original, tmp_path / "store.zarr")
    reads, read = [], StoredArray.read
    monkeypatch.setattr(StoredArray, "read", lambda self, region: reads.append(region) or read(self, region))
    convert(tmp_path / "store.zarr", tmp_path / "out.h5")
    assert len(reads) == 1
    assert_same_file(tmp_path / "out.h5", original)


with warnings.catch_warnings(action="ignore"):
    #: What zarr is told, what HDF5 then has, and whether the streams are reused.
    CODECS = {
        "gzip": ({"compressors": [GzipCodec(level=7)]}, ("gzip", 7, False), True),
        "zlib": ({"compressors": [wrapped.Zlib(level=2)]}, ("gzip", 2, False), True),
        "shuffled": ({"compressors": [wrapped.Shuffle(elementsize=4), wrapped.Zlib(level=3)]}, ("gzip", 3, True), True),
        "twice": ({"compressors": [wrapped.Zlib(level=3), ZstdCodec()]}, ("gzip", 3, False), True),
        "odd shuffle": (
            {"compressors": [wrapped.Shuffle(elementsize=2), GzipCodec(level=3)]},
            ("gzip", 3, True),
            False,
        ),
        "big": ({"compressors": [GzipCodec()], "serializer": BytesCodec(endian="big")}, ("gzip", 5, False), True),
        "turned": (
            {"compressors": [GzipCodec()], "filters": [TransposeCodec(order=(1, 0))]},
            ("gzip", 5, False),
            False,
        ),
        "blosc zlib": ({"compressors": [BloscCodec(cname="zlib", shuffle="bitshuffle")]}, ("gzip", 5, True), False),
        "blosc": ({"compressors": [BloscCodec(cname="lz4", shuffle="shuffle")]}, ("gzip", 4, True), False),
        "zstd": ({"compressors": [ZstdCodec(level=12)]}, ("gzip", 4, False), False),
        "none": ({"compressors": None}, (None, None, False), False),
    }


@pytest.mark.filterwarnings("ignore:Numcodecs")
@pytest.mark.parametrize("name", CODECS)
def test_the_codecs_of_other_writers(tmp_path, monkeypatch, name):
    options, filters, is_reused = CODECS[name]
    array = zarr.open_group(tmp_path / "store.zarr", mode="w").create_array(
        "data", shape=SMOOTH.shape, dtype=SMOOTH.dtype, chunks=(999, 5), **options
    )
    array[...] = SMOOTH
    if is_reused:
        monkeypatch.delattr(Deflate, "compress")
    convert(tmp_path / "store.zarr", tmp_path / "out.h5")
    assert layout_of(tmp_path / "out.h5") == ((999, 5), *filters)
    np.testing.assert_array_equal(values_in(tmp_path / "out.h5"), SMOOTH)


def test_a_damaged_chunk_is_not_passed_on(tmp_path):
    there_and_back(tmp_path, lambda file: file.create_dataset("data", data=SMOOTH, chunks=(5000, 8), **GZIP))
    chunk = tmp_path / "store.zarr/data/c.1.0"
    chunk.write_bytes(chunk.read_bytes()[:40] + b"oops" + chunk.read_bytes()[44:])
    with pytest.raises(DamagedChunkError, match=r"c\.1\.0 of /data"):
        convert(tmp_path / "store.zarr", tmp_path / "again.h5")


def test_a_huge_sparse_array_takes_only_what_it_holds(tmp_path):
    def fill(file):
        file.create_dataset("data", (10**12,), "i2", chunks=(1000,), fillvalue=3)[5 * 10**11] = 9

    told = []
    back = there_and_back(tmp_path, fill, progress=lambda *figures: told.append(figures))[1]
    assert (list(raw_chunks(back)), told[-1]) == ([(5 * 10**11,)], (2 * 10**12, 2 * 10**12))
    with h5py.File(back) as file:
        assert file["data"][5 * 10**11 - 1 : 5 * 10**11 + 2].tolist() == [3, 9, 3]


@pytest.mark.parametrize("options", [{}, {"compression": "none"}, {"compression": "lz4"}], ids=str)
def test_memory_does_not_follow_the_size(tmp_path, options):
    values = np.broadcast_to(np.arange(4096), (2048, 4096))
    store = write_arrays(tmp_path / "store.zarr", data=values)
    tracemalloc.start()
    try:
        convert(store, tmp_path / "out.h5", jobs=2, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes / 3
    assert np.array_equal(values_in(tmp_path / "out.h5"), values)
