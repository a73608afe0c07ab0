import copy
import pickle

import h5py
import numpy as np
import pytest
import zarr
from hdmf.data_utils import DataChunkIterator, DataIO
from numpy.testing import assert_array_equal
from zarr.codecs import BytesCodec, TransposeCodec, ZstdCodec

from hdmf_zarr import ZarrDataIO
from tests.support.arrays import stored
from tests.support.files import load, nwbfile_with, save, series

VALUES = np.arange(40, dtype="i4").reshape(20, 2)
SETTINGS = {
    "chunks": (5, 2),
    "fillvalue": 3,
    "compressors": ZstdCodec(level=2),
    "filters": [TransposeCodec(order=(1, 0))],
    "serializer": BytesCodec(),
    "shards": (10, 2),
}


@pytest.fixture
def h5():
    with h5py.File("scratch", "w", driver="core", backing_store=False) as file:
        yield lambda data=VALUES, **options: file.create_dataset("data", data=data, **options)


def test_settings_are_reported_under_zarrs_names():
    expected = {"fill_value" if name == "fillvalue" else name: value for name, value in SETTINGS.items()}
    assert ZarrDataIO(VALUES, **SETTINGS).io_settings == expected
    assert ZarrDataIO(VALUES).io_settings == ZarrDataIO(VALUES, compressors=True).io_settings == {}
    assert ZarrDataIO(VALUES, compressors=False).io_settings == {"compressors": None}


def test_positional_order():
    given = [SETTINGS[name] for name in ("chunks", "fillvalue", "compressors")]
    wrapper = ZarrDataIO(VALUES, *given, None, SETTINGS["filters"], SETTINGS["serializer"], SETTINGS["shards"], False)
    assert wrapper.get_io_params() == SETTINGS | {"link_data": False}


@pytest.mark.parametrize("settings", [{}, SETTINGS, {"compressors": False}, {"compressors": True}])
@pytest.mark.parametrize(
    "again",
    [
        lambda wrapper: ZarrDataIO(wrapper.data, **wrapper.get_io_params()),
        lambda wrapper: pickle.loads(pickle.dumps(wrapper)),
        copy.copy,
        copy.deepcopy,
    ],
)
def test_settings_survive_wrapping_again(settings, again):
    wrapper = again(ZarrDataIO(VALUES, **settings))
    assert isinstance(wrapper, DataIO)
    assert wrapper.get_io_params() == settings | {"link_data": False}
    assert_array_equal(np.asarray(wrapper), VALUES, strict=True)


def test_only_zarr_arrays_are_linked(tmp_path):
    array = stored(tmp_path / "store", VALUES)
    assert ZarrDataIO(array, link_data=True).link_data
    assert not ZarrDataIO(array).link_data
    assert not ZarrDataIO(VALUES, link_data=True).link_data


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"chunks": (5, 2), "shards": (7, 2)}, ValueError, r"shards\[0\]=7\) must be a multiple"),
        ({"chunks": (0, 2), "shards": (8, 2)}, ValueError, "must be a multiple"),
        ({"chunks": (5, 2), "shards": (10,)}, ValueError, "same number of dimensions"),
        ({"shards": "big"}, ValueError, "a shape or 'auto'"),
        ({"compressors": "gzip"}, TypeError, "compressors"),
        ({"serializer": "bytes"}, TypeError, "serializer"),
        ({"compression": "gzip"}, TypeError, "unrecognized argument"),
        ({"data": None}, TypeError, "needs data"),
        ({"data": 5}, TypeError, "data"),
        ({"data": "text"}, TypeError, "single text"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        ZarrDataIO(**{"data": VALUES} | options)


def test_shards_without_chunks_warn_at_the_callers_line():
    with pytest.warns(UserWarning, match="without 'chunks'") as caught:
        ZarrDataIO(VALUES, shards=(10, 2))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("make", [iter, DataChunkIterator, tuple])
def test_any_iterable_is_data(tmp_path, make):
    assert stored(tmp_path / "store", ZarrDataIO(make([1, 2, 3]), chunks=(2,)))[:].tolist() == [1, 2, 3]


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("link_data", [True, False])
def test_zarrs_own_arrays_can_be_wrapped(tmp_path, zarr_format, link_data):
    plain = zarr.open_group(tmp_path / "plain", mode="w", zarr_format=zarr_format).create_array("data", data=VALUES)
    nwbfile = nwbfile_with(series(data=ZarrDataIO(plain, link_data=link_data)))
    assert_array_equal(load(save(nwbfile, tmp_path / "store")).acquisition["series"].data[:], VALUES, strict=True)


def test_a_reservation_has_a_shape_and_a_type():
    wrapper = copy.deepcopy(ZarrDataIO(shape=(6, 2), dtype="i2"))
    assert (wrapper.shape, wrapper.dtype, len(wrapper), wrapper.dataset) == ((6, 2), "i2", 6, None)


def test_an_hdf5_dataset_keeps_its_layout_in_codecs_that_all_readers_have(tmp_path, h5):
    dataset = h5(chunks=(4, 2), fillvalue=-1, compression="gzip", compression_opts=6, shuffle=True)
    assert ZarrDataIO.is_h5py_dataset(dataset)
    assert not ZarrDataIO.is_h5py_dataset(VALUES)
    wrapper = ZarrDataIO.from_h5py_dataset(dataset)
    assert [codec.to_dict() for codec in wrapper.io_settings["compressors"]] == [
        {"name": "numcodecs.shuffle", "configuration": {"elementsize": 4}},
        {"name": "numcodecs.zlib", "configuration": {"level": 6}},
    ]
    array = stored(tmp_path / "store", copy.copy(wrapper))
    assert (array.chunks, array.fill_value) == ((4, 2), -1)
    assert [codec.to_dict()["name"] for codec in array.compressors] == ["blosc"]
    assert (array.compressor.cname, array.compressor.clevel) == ("zlib", 6)
    assert_array_equal(array[:], VALUES, strict=True)


def test_keywords_override_an_hdf5_datasets_layout(h5):
    wrapper = ZarrDataIO.from_h5py_dataset(h5(compression="gzip"), chunks=(2, 2), compressors=False, fillvalue=4)
    assert wrapper.io_settings == {"chunks": (2, 2), "compressors": None, "fill_value": 4}


def test_hdf5_text_is_not_shuffled(tmp_path, h5):
    wrapper = ZarrDataIO.from_h5py_dataset(h5(["a", "é"], shuffle=True, compression="gzip"))
    assert [codec.codec_name for codec in wrapper.io_settings["compressors"]] == ["numcodecs.zlib"]
    assert stored(tmp_path / "store", wrapper)[:].tolist() == ["a", "é"]


def test_plugin_filters_have_twins(h5):
    plugins = pytest.importorskip("hdf5plugin")
    dataset = h5(**plugins.Blosc(cname="lz4", clevel=3, shuffle=2))
    (blosc,) = ZarrDataIO.hdf5_to_zarr_filters(dataset)
    (zstd,) = ZarrDataIO.hdf5_to_zarr_filters(dataset.file.create_dataset("z", data=VALUES, **plugins.Zstd(9)))
    assert blosc.to_dict()["configuration"] == {"cname": "lz4", "clevel": 3, "shuffle": 2, "blocksize": 0}
    assert zstd.to_dict() == {"name": "numcodecs.zstd", "configuration": {"level": 9}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compression": "lzf"}, "/data HDF5 szip or lzf compression ignored in Zarr"),
        ({"scaleoffset": 8}, "/data HDF5 scaleoffset filter ignored in Zarr"),
        ({"fletcher32": True}, "/data HDF5 filter id fletcher32 with properties None ignored in Zarr"),
    ],
)
def test_a_filter_without_a_twin_is_left_out_with_a_warning(h5, options, message):
    with pytest.warns(UserWarning, match=message):
        assert ZarrDataIO.hdf5_to_zarr_filters(h5(**options)) == []
