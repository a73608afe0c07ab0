import os
import threading
import time

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from zarr.codecs import BytesCodec, Crc32cCodec, ShardingCodec, TransposeCodec

import hdmf_zarr
from hdmf_zarr.errors import DamagedChunkError, StoreChangedError
from hdmf_zarr.samples.plain_rows import PlainRows
from tests.samples.groups import chunks_among, window, write_group

pytestmark = pytest.mark.skipif(not hasattr(os, "preadv"), reason="whole chunks are read here")
VALUES = np.arange(1, 1 + 46 * 6, dtype="f4").reshape(46, 3, 2)
LAYOUTS = {
    "v3": {},
    "v2": {"zarr_format": 2},
    "one chunk": {"chunks": (46, 3, 2)},
    "columns": {"chunks": (7, 2, 1)},
    "wider than the array": {"chunks": (7, 4, 5), "zarr_format": 2},
    "big-endian": {"serializer": BytesCodec(endian="big")},
    "shards": {"shards": (20, 3, 2), "chunks": (5, 1, 2)},
    "index first": {"serializer": ShardingCodec(chunk_shape=(5, 3, 2), index_location="start")},
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@pytest.fixture
def sizes_read(monkeypatch):
    sizes, preadv = [], os.preadv
    monkeypatch.setattr(os, "preadv", lambda *arguments: sizes.append(size := preadv(*arguments)) or size)
    return sizes


def write_plain(folder, values=VALUES, **layout):
    return write_group(folder / "a.zarr", {"x": values}, **{"compressors": None} | layout)["x"]


def first_chunk(folder):
    return min(path for path in (folder / "a.zarr/x").rglob("*[0-9]") if path.is_file())


@every_layout
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_only_the_rows_of_the_window_are_read(read, tmp_path, layout, dtype, sizes_read, keys_read):
    chunks = write_plain(tmp_path, **layout).chunks
    row_bytes = 4 * np.prod([-(-n // step) * step for n, step in zip(VALUES.shape[1:], chunks[1:], strict=True)])
    reader = read(tmp_path, coordinated_subsampling=window(13, ["x"]), dtype=dtype, seed=0)
    for epoch in range(30):
        reader.set_epoch(epoch)
        found = reader[0][0]["x"]
        assert_array_equal(found, VALUES[int(found[0, 0, 0]) // 6 :][:13].astype(dtype), strict=True)
    assert (sum(sizes_read), chunks_among(keys_read)) == (30 * 13 * row_bytes, [])


@pytest.mark.parametrize("layout", [{"zarr_format": 2, "order": "F"}, {"filters": [TransposeCodec(order=(2, 0, 1))]}])
def test_chunks_in_another_order_are_read_whole(read, tmp_path, layout):
    write_plain(tmp_path, **layout)
    assert_array_equal(read(tmp_path)[0][0]["x"], VALUES)


def test_big_endian_v2(read, tmp_path):
    write_plain(tmp_path, VALUES.astype(">i2"), zarr_format=2)
    assert_array_equal(read(tmp_path, dtype=None)[0][0]["x"], VALUES.astype("i2"), strict=True)


@every_layout
def test_changed_and_removed_chunks_are_followed(read, tmp_path, layout):
    array, reader = write_plain(tmp_path, **layout), read(tmp_path)
    reader[0]
    for rows, value in (slice(3, 12), 7), (slice(0, 5), 0), (slice(None), 0):
        array[rows] = value
        assert_array_equal(reader[0][0]["x"], array[...])


@pytest.mark.parametrize("change", [-1, 4])
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_chunk_of_the_wrong_size_is_damage_also_outside_the_window(read, tmp_path, zarr_format, change):
    write_plain(tmp_path, chunks=(100, 3, 2), zarr_format=zarr_format)
    reader = read(tmp_path, coordinated_subsampling=window(2, ["x"]))
    reader[0]
    os.truncate(first_chunk(tmp_path), 2400 + change)
    with pytest.raises(DamagedChunkError, match=r"/x in .*a.zarr"):
        reader[0]


@pytest.mark.parametrize("writer", ["zarr", "ours"])
def test_a_checksum_is_never_passed_over(read, tmp_path, writer):
    if writer == "zarr":
        write_plain(tmp_path, chunks=(100, 3, 2), compressors=[Crc32cCodec()])
    else:
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file["x"] = VALUES
        hdmf_zarr.convert(tmp_path / "a.h5", tmp_path / "a.zarr", compression="none")
    data = bytearray((chunk := first_chunk(tmp_path)).read_bytes())
    data[-5] ^= 1
    chunk.write_bytes(data)
    with pytest.raises(DamagedChunkError, match="crc32c"):
        read(tmp_path, coordinated_subsampling=window(2, ["x"]))[0]


@pytest.mark.parametrize("times", [1, 100])
def test_an_array_that_is_replaced_during_a_read_is_not_read_by_its_old_document(read, tmp_path, monkeypatch, times):
    write_plain(tmp_path, np.ones(4, "f4"))
    read_rows, numbers = PlainRows.read, iter(range(times))

    def interrupted(*arguments):
        if (number := next(numbers, None)) is not None:
            attributes = {"note": "x" * number}
            values = np.full(4, 5, "i4")
            zarr.create_array(
                tmp_path / "a.zarr/x",
                data=values,
                chunks=(10,),
                compressors=None,
                attributes=attributes,
                overwrite=True,
            )
        return read_rows(*arguments)

    monkeypatch.setattr(PlainRows, "read", interrupted)
    if times == 1:
        assert read(tmp_path)[0][0]["x"].tolist() == [5] * 4
    else:
        with pytest.raises(StoreChangedError, match=r"a\.zarr keeps changing"):
            read(tmp_path)[0]


def test_reads_from_a_slow_disk_run_at_once(read, tmp_path, monkeypatch):
    write_plain(tmp_path, chunks=(46, 3, 2))
    threads, preadv = set(), os.preadv

    def slow(*arguments):
        threads.add(threading.get_ident())
        time.sleep(0.005)
        return preadv(*arguments)

    monkeypatch.setattr(os, "preadv", slow)
    reader = read(tmp_path)
    assert all(np.array_equal(fields["x"], VALUES) for _ in range(2) for fields, _ in reader.__getitems__([0] * 8))
    assert len(threads) > 2


def test_small_large_and_compressed_arrays_in_one_sample(read, tmp_path):
    arrays = {"small": VALUES, "large": np.arange(600_000.0).reshape(30, -1), "tiny": np.arange(3.0)}
    write_group(tmp_path / "a.zarr", arrays, compressors=None).create_array("packed", data=VALUES + 1)
    fields = read(tmp_path, dtype=None)[0][0]
    for name, values in (arrays | {"packed": VALUES + 1}).items():
        assert_array_equal(fields[name], values, strict=True)
