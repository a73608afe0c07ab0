"""An HDF5 dataset as an array node, with the quickest source that reads it right: its bytes, or HDF5 itself."""

import zlib

import h5py
import hdf5plugin
import numpy as np
import pytest
import tensorstore
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from hdmf_zarr import convert, verify
from hdmf_zarr.codecs.chain import Chain
from hdmf_zarr.errors import DamagedChunkError, SourceError, UnsupportedDataError
from hdmf_zarr.formats.hdf5.datasets import DirectChunks, H5pySource
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.model.dtypes import REFERENCE
from tests.support.hdf5 import converted, hdf5_file


def test_a_reference_to_a_deleted_object_is_refused(tmp_path):
    def fill(file):
        file["references"] = np.array([file.create_group("gone").ref], h5py.ref_dtype)
        del file["gone"]

    with pytest.raises(UnsupportedDataError, match="/references"):
        converted(tmp_path, fill)


VALUES = np.arange(60, dtype="i2").reshape(5, 4, 3)


@pytest.fixture
def file(tmp_path):
    def fill(file):
        data = file.create_dataset("data", data=VALUES, chunks=(2, 2, 3), compression="gzip")
        file.create_dataset("cells", (5, 4), np.dtype(("i2", (3,))))[...] = VALUES
        file["references"] = np.array([data.ref, h5py.Reference(), data.ref, file.ref], h5py.ref_dtype)

    opened = Hdf5File.open(str(hdf5_file(tmp_path / "a.h5", fill)), None)
    with opened.handle:
        yield opened


@pytest.mark.parametrize("path", ["/data", "/cells"])
@pytest.mark.parametrize("region", [np.s_[1:4, 2:4, 1:3], np.s_[2:2, 0:4, 0:3]])
def test_a_region_is_numpys_also_along_the_axes_of_an_array_type(file, path, region):
    np.testing.assert_array_equal(H5pySource(file, path).read(region), VALUES[region], strict=True)


def test_the_references_of_a_region_are_distinct_and_not_null(file):
    assert list(H5pySource(file, "/references").references((slice(0, 3),), REFERENCE)) == ["/data"]


def test_direct_chunks_go_by_their_number_in_the_grid(file):
    chunks = DirectChunks(file, "/data", VALUES.shape, (2, 2, 3))
    assert zlib.decompress(chunks.read(3, 0)) == VALUES[2:4, 2:4].tobytes()


def test_an_error_of_hdf5_names_the_dataset(file):
    with pytest.raises(SourceError, match=r"/absent in .*a\.h5"):
        H5pySource(file, "/absent").read(())


NUMBERS = ["?", "i1", "u1", "<i2", ">i2", "u4", ">u8", "i8", "f2", "f4", ">f4", "f8", "c8", "c16"]
FILTERS = [
    {},
    {"compression": "gzip"},
    {"compression": "gzip", "shuffle": True, "fletcher32": True},
    {"shuffle": True},
    {"fletcher32": True},
    {"compression": "lzf", "shuffle": True},
    dict(hdf5plugin.Zstd()),
    dict(hdf5plugin.Blosc("lz4", shuffle=hdf5plugin.Blosc.BITSHUFFLE)),
    dict(hdf5plugin.LZ4()),
]
LAYOUTS = [
    {},
    {"compression": "zstd"},
    {"compression": "gzip", "chunk_bytes": 64},
    {"shard_bytes": 256},
    {"shard_bytes": 0},
]


def native_bytes(values):
    return np.asarray(values, values.dtype.newbyteorder("=")).tobytes()


@settings(max_examples=settings().max_examples * 3)
@given(data=st.data())
def test_numbers_in_any_layout(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("numbers")
    dtype = np.dtype(data.draw(st.sampled_from(NUMBERS)))
    values = data.draw(arrays.arrays(dtype, arrays.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=12)))
    options = {}
    if data.draw(st.integers(0, 4)):
        chunks = tuple(data.draw(st.integers(1, 14)) for _ in values.shape)
        options = {"chunks": chunks, "maxshape": (None,) * values.ndim, **data.draw(st.sampled_from(FILTERS))}
    if dtype.kind in "iuf" and data.draw(st.booleans()):
        options["fillvalue"] = data.draw(st.sampled_from([7, np.nan] if dtype.kind == "f" else [7]))
    written = data.draw(st.sampled_from([slice(None), slice(None), slice(2, 5), slice(0, 0)]))

    def fill(file):
        dataset = file.create_dataset("data", values.shape, dtype, **options)
        if values[written].size:
            dataset[written] = values[written]

    ours = converted(folder, fill, **data.draw(st.sampled_from(LAYOUTS)))["data"].data
    with h5py.File(folder / "plain.h5") as file:
        expected = file["data"][...]
    spec = {"driver": "zarr3", "kvstore": f"file://{folder}/plain.zarr/data/"}
    for found in (
        ours[...],
        zarr.open_array(folder / "plain.zarr/data")[...],
        tensorstore.open(spec).result().read().result(),
    ):
        assert (found.shape, found.dtype.name, native_bytes(found)) == (
            expected.shape,
            dtype.name,
            native_bytes(expected),
        )
    assert verify(folder / "plain.zarr", against=folder / "plain.h5") == []


@given(
    texts=st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\0"))
        | st.binary().map(lambda raw: raw.replace(b"\0", b"")),
        min_size=1,
    ),
    is_compound=st.booleans(),
)
def test_any_text_and_bytes(tmp_path_factory, texts, is_compound):
    raw = [text.encode() if isinstance(text, str) else text for text in texts]
    kind = h5py.string_dtype()

    def fill(file):
        file["data"] = (
            np.array(list(enumerate(raw)), [("n", "i2"), ("s", kind)]) if is_compound else np.array(raw, kind)
        )
        file["scalar"] = np.array(raw[0], kind)
        file.attrs.create("note", raw[0], dtype=kind)

    root = converted(tmp_path_factory.mktemp("text"), fill)
    found = [*(root["data"].data["s"] if is_compound else root["data"].data[:]), root["scalar"].data, root["note"]]
    assert [text.encode() if isinstance(text, str) else text for text in found] == [*raw, raw[0], raw[0]]


@pytest.mark.parametrize("options", FILTERS[1:3] + FILTERS[6:8], ids=range(4))
def test_compressed_chunks_are_copied_unopened(tmp_path, monkeypatch, options):
    values = np.arange(80_000, dtype="i2").reshape(-1, 8) // 50
    path = hdf5_file(
        tmp_path / "in.h5", lambda file: file.create_dataset("data", data=values, chunks=(1000, 8), **options)
    )
    with monkeypatch.context() as patch:
        patch.delattr(Chain, "decode")
        patch.delattr(Chain, "encode")
        convert(path, tmp_path / "out.zarr")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out.zarr/data"), values)


def test_a_chunk_that_skipped_its_filter(tmp_path):
    def fill(file):
        dataset = file.create_dataset("data", data=np.arange(8), chunks=(4,), compression="gzip")
        dataset.id.write_direct_chunk((4,), np.arange(10, 14).tobytes(), filter_mask=1)

    assert converted(tmp_path, fill)["data"].data[:].tolist() == [0, 1, 2, 3, 10, 11, 12, 13]


def test_chunks_after_a_user_block_that_looks_like_the_first_of_them(tmp_path):
    values = np.arange(12) // 4
    path = hdf5_file(
        tmp_path / "in.h5", lambda file: file.create_dataset("data", data=values, chunks=(4,)), userblock_size=1 << 16
    )
    convert(path, tmp_path / "out.zarr")
    assert zarr.open_array(tmp_path / "out.zarr/data")[:].tolist() == values.tolist()


@pytest.mark.parametrize("fletcher32", [False, True])
def test_a_damaged_gzip_chunk_never_gives_values(tmp_path, fletcher32):
    def fill(file):
        dataset = file.create_dataset("data", data=np.arange(900), chunks=(300,), compression=4, fletcher32=fletcher32)
        file.flush()
        data = dataset.id.read_direct_chunk((300,))[1]
        dataset.id.write_direct_chunk((300,), data[:40] + b"oops" + data[44:])

    if fletcher32:
        with pytest.raises(SourceError, match=r"chunk \(1,\) of /data"):
            converted(tmp_path, fill)
        return
    ours = converted(tmp_path, fill)["data"].data
    assert [fault.path for fault in verify(tmp_path / "plain.zarr")] == ["/data"]
    with pytest.raises(DamagedChunkError, match="/data"):
        ours[:]


def test_a_huge_sparse_array_takes_only_what_it_holds(tmp_path):
    def fill(file):
        file.create_dataset("data", (10**12,), "i2", chunks=(1000,), fillvalue=3)[5 * 10**11] = 9

    ours = converted(tmp_path, fill)["data"].data
    assert ours[5 * 10**11 - 1 : 5 * 10**11 + 2].tolist() == [3, 9, 3]
    assert verify(tmp_path / "plain.zarr", against=tmp_path / "plain.h5") == []


def test_rich_element_types(tmp_path):
    colours = h5py.enum_dtype({"red": 0, "blue": 7}, "u1")
    nested = np.dtype([("position", ">f4", (2,)), ("inner", [("flag", "?"), ("name", "S4")]), ("colour", colours)])

    def fill(file):
        file["enum"] = np.array([7, 0], colours)
        file["nested"] = np.array([((1, 2), (True, b"ab"), 7)], nested)
        file["fixed"] = np.array([b"abc", b""], "S3")
        file["opaque"] = np.array([b"\0\1", b"\2\0"], "V2")
        ragged = file.create_dataset("ragged", (2,), h5py.vlen_dtype("i2"))
        ragged[0], ragged[1] = [1, 2, 3], [4]

    root = converted(tmp_path, fill)
    assert (root["enum"].data[:].tolist(), h5py.check_enum_dtype(root["enum"].data.dtype)) == (
        [7, 0],
        {"red": 0, "blue": 7},
    )
    row = root["nested"].data[0]
    assert (row["position"].tolist(), row["inner"].tolist(), row["colour"]) == ([1, 2], (True, "ab"), 7)
    assert root["fixed"].data[:].tolist() == ["abc", ""]
    assert root["opaque"].data[:].tobytes() == b"\0\1\2\0"
    assert [row.tolist() for row in root["ragged"].data[:]] == [[1, 2, 3], [4]]
    assert verify(tmp_path / "plain.zarr", against=tmp_path / "plain.h5") == []


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("compression", ["keep", "zstd"])
def test_last_chunks_that_their_writer_did_not_pad(tmp_path, shuffle, compression):
    values = np.arange(3000, dtype="i4").reshape(500, 6) % 7

    def fill(file):
        dataset = file.create_dataset("data", data=values, chunks=(300, 3), compression="gzip", shuffle=shuffle)
        for column in 0, 3:
            raw = np.ascontiguousarray(values[300:, column : column + 3]).view("u1").reshape(-1, 4)
            dataset.id.write_direct_chunk((300, column), zlib.compress((raw.T if shuffle else raw).tobytes()))

    np.testing.assert_array_equal(converted(tmp_path, fill, compression=compression)["data"].data[:], values)
