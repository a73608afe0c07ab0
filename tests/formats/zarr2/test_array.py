import pickle

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from hdmf_zarr import ZarrIO, convert, verify
from hdmf_zarr.errors import DamagedChunkError, UnsafePickleCodecError
from hdmf_zarr.formats.zarr2 import codecs
from tests.formats.zarr2.stores import (
    BLOSC,
    EPOCH,
    PICKLE,
    UTF8,
    array,
    edit,
    group,
    objects,
    pointer,
    values_at,
)

RAMP = (np.arange(6000, dtype="i2") // 7).reshape(1000, 6)
SHUFFLE, ZLIB = {"id": "shuffle", "elementsize": 2}, {"id": "zlib", "level": 4}
COMPRESSORS = [None, BLOSC, ZLIB, *({"id": name} for name in ("gzip", "zstd", "lz4", "bz2", "lzma", "crc32"))]


def converted(store):
    convert(store, new := store.parent / "new.zarr")
    assert verify(new, against=store) == []
    return zarr.open_array(new / "a")


@given(st.data())
def test_any_layout_reads_and_converts_to_the_same_values(tmp_path_factory, data):
    dtypes = npst.integer_dtypes() | npst.floating_dtypes() | npst.complex_number_dtypes() | npst.boolean_dtypes()
    values = data.draw(npst.arrays(dtypes, npst.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)))
    store = group(tmp_path_factory.mktemp("layout") / "old.zarr")
    array(
        store / "a",
        values,
        chunks=tuple(data.draw(st.integers(1, 5)) for _ in values.shape),
        compressor=data.draw(st.sampled_from(COMPRESSORS)),
        order=data.draw(st.sampled_from("CF")),
        dimension_separator=data.draw(st.sampled_from("./")),
    )
    assert values_at(store).tobytes() == values.tobytes()
    assert np.asarray(converted(store)[...], values.dtype).tobytes() == values.tobytes()


@pytest.mark.parametrize(
    ("values", "filters"),
    [
        (RAMP, [{"id": "delta", "dtype": "<i2"}]),
        (RAMP, [{"id": "astype", "encode_dtype": "<i8", "decode_dtype": "<i2"}, ZLIB]),
        (RAMP / 4, [{"id": "fixedscaleoffset", "offset": 0, "scale": 4, "dtype": "<f8", "astype": "<i2"}]),
        (RAMP > 9, [{"id": "packbits"}]),
        (RAMP, [SHUFFLE, ZLIB, {"id": "fletcher32"}]),
    ],
)
def test_filters(store, values, filters):
    array(store / "a", values, chunks=(300, 4), filters=filters)
    assert np.array_equal(converted(store)[...], values)


@pytest.mark.parametrize(
    ("filters", "compressor"),
    [([], BLOSC), ([], ZLIB), ([], {"id": "zstd", "level": 3}), ([], {"id": "gzip"}), ([SHUFFLE, ZLIB], BLOSC)],
)
def test_converting_copies_chunks_unopened(store, monkeypatch, filters, compressor):
    array(store / "a", RAMP, chunks=(300, 6), filters=filters, compressor=compressor)
    with monkeypatch.context() as patch:
        patch.setattr(codecs.Pipeline, "decode", None)
        convert(store, new := store.parent / "new.zarr")
    assert np.array_equal(zarr.open_array(new / "a")[...], RAMP)
    assert filters or (store / "a/1.0").read_bytes() in (new / "a/c.1.0").read_bytes()


@pytest.mark.parametrize("settings", [{"clevel": 99}, {"cname": "snappy?"}, {"shuffle": 7}, {"blocksize": "auto"}])
def test_settings_that_no_encoder_takes_are_not_carried_over(store, settings):
    edit(array(store / "a", RAMP, chunks=(300, 6)) / ".zarray", compressor=BLOSC | settings)
    assert np.array_equal(converted(store)[...], RAMP)


@pytest.mark.parametrize(("fill", "value"), [(7, 7), ("NaN", np.nan), ("-Infinity", -np.inf), (None, 0)])
def test_an_absent_chunk_is_the_fill_value_and_stays_absent(store, fill, value):
    (array(store / "a", np.ones(6), chunks=(2,), fill_value=fill) / "1").unlink()
    assert np.array_equal(converted(store)[...], [1, 1, value, value, 1, 1], equal_nan=True)
    assert not (store.parent / "new.zarr/a/c.1").exists()


def test_a_vast_empty_array_converts(store):
    edit(array(store / "a", np.ones(4), chunks=(4096,)) / ".zarray", shape=[10**13])
    convert(store, store.parent / "new.zarr")
    assert zarr.open_array(store.parent / "new.zarr/a")[2:5].tolist() == [1, 1, 0]


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: b"", lambda data: data[::-1]])
@pytest.mark.parametrize("compressor", [BLOSC, None, {"id": "lz4"}])
def test_a_damaged_chunk_is_an_error_that_names_it(store, damage, compressor):
    chunk = array(store / "a", RAMP, chunks=(300, 6), compressor=compressor) / "2.0"
    chunk.write_bytes(damage(chunk.read_bytes()[1:] if compressor is None else chunk.read_bytes()))
    for action in (lambda: values_at(store), lambda: convert(store, store.parent / "new.zarr")):
        with pytest.raises(DamagedChunkError, match=r"chunk 2\.0 of /a in .*old\.zarr"):
            action()
    assert not (store.parent / "new.zarr/zarr.json").exists()


@pytest.mark.parametrize(("values", "codec"), [(objects("a", "b"), UTF8), (objects(*[pointer("/")] * 2), PICKLE)])
def test_absent_text_or_references_are_damage(store, values, codec):
    (array(store / "a", values, chunks=(1,), filters=[codec]) / "1").unlink()
    with pytest.raises(DamagedChunkError, match=r"chunk 1 of /a .* missing"):
        values_at(store)


def test_text_in_fortran_order(store):
    text = np.array([["a", "b", "c"], ["d", "e", "f"]], object)
    for name, codec in [("a", UTF8), ("b", PICKLE)]:
        array(store / name, text, filters=[codec], order="F")
        assert values_at(store, name).tolist() == text.tolist()


def test_padded_and_big_endian_rows(store):
    rows = np.array([(1, 0.5), (2, 1.5)], np.dtype([("n", ">i2"), ("x", "f8")], align=True))
    array(store / "a", rows)
    assert converted(store)[...].tolist() == rows.tolist()


def test_a_mask_that_its_writer_spread_out_is_put_together(store):
    rows = np.array([(1, 2, 0.5), (3, 4, 1.5)], [("x", "u4"), ("y", "u4"), ("weight", "f4")])
    cells = np.array(rows.tolist()).astype(rows.dtype)
    for name in ("pixel_mask", "other"):
        array(store / name, cells, chunks=(1, 2))
    assert values_at(store, "pixel_mask").tolist() == rows.tolist()
    assert values_at(store, "other").tolist() == cells.tolist()


def test_a_long_pickled_column_is_unpickled_once(store, monkeypatch):
    rows = objects(*([n, pointer("/")] for n in range(20_000)))
    array(store / "a", rows, {"zarr_dtype": EPOCH}, filters=[PICKLE])
    calls, load = [], codecs.load_pickle
    monkeypatch.setattr(codecs, "load_pickle", lambda data: calls.append(1) or load(data))
    convert(store, store.parent / "new.zarr")
    assert len(calls) == 1
    assert zarr.open_array(store.parent / "new.zarr/a")[19_999:].tolist() == [(19_999, "/")]


@pytest.mark.parametrize("declared", ["object", "scalar", [{"name": "text", "dtype": "str_"}]])
def test_a_pickle_outside_the_list_is_refused_by_name(store, declared):
    folder = array(store / "a", objects(None), {"zarr_dtype": declared}, filters=[PICKLE], compressor=None)
    (folder / "0").write_bytes(pickle.dumps(objects(print)))
    with pytest.raises(UnsafePickleCodecError, match=r"/a in .*builtins\.print"), ZarrIO(store, "r") as io:
        io.read_builder()["a"].data[0]
