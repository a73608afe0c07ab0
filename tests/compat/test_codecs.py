import copy
import pickle

import numcodecs
import numpy as np
import pytest
import zarr
from numcodecs import LZMA, Blosc, Delta, GZip, Shuffle, Zlib, Zstd
from numpy.testing import assert_array_equal

from hdmf_zarr import ZarrDataIO
from tests.support.arrays import stored

pytestmark = pytest.mark.filterwarnings("ignore:Numcodecs codecs")
VALUES = np.arange(1000, dtype="i4")


@pytest.mark.parametrize(
    ("settings", "codecs", "compressor"),
    [
        ({"compressor": Blosc("zstd", 3, Blosc.BITSHUFFLE)}, ["blosc"], Blosc("zstd", 3, Blosc.BITSHUFFLE)),
        ({"compressor": GZip(4)}, ["gzip"], GZip(4)),
        ({"compressor": Zstd(5)}, ["zstd"], Zstd(5)),
        ({"compressor": Zlib(2)}, ["blosc"], Blosc("zlib", 2, Blosc.NOSHUFFLE)),
        ({"compressor": LZMA()}, ["numcodecs.lzma"], LZMA()),
        ({"compressor": True}, ["zstd"], Zstd(0)),
        ({"compressor": False}, [], None),
        ({"filters": [Shuffle(4)], "compressor": GZip(4)}, ["blosc"], Blosc("zlib", 4, Blosc.SHUFFLE)),
        ({"filters": [Shuffle(4), Zlib(3)]}, ["blosc"], Blosc("zlib", 3, Blosc.SHUFFLE)),
        ({"filters": [Shuffle(4)]}, ["blosc"], Blosc("zstd", 1, Blosc.SHUFFLE)),
        ({"filters": [Delta("i4"), Shuffle(4)], "compressor": Zstd(5)}, ["blosc"], Blosc("zstd", 3, Blosc.SHUFFLE)),
    ],
)
def test_numcodecs_objects_become_core_codecs_where_there_are_any(tmp_path, settings, codecs, compressor):
    array = stored(tmp_path / "store", ZarrDataIO(VALUES, chunks=(300,), **settings))
    assert ([codec.to_dict()["name"] for codec in array.compressors], array.compressor) == (codecs, compressor)
    assert_array_equal(array[:], VALUES, strict=True)
    assert_array_equal(zarr.open_array(tmp_path / "store/data", mode="r")[:], VALUES, strict=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"compressor": Blosc()},
        {"filters": [Shuffle(8)], "compressor": GZip(1)},
        {"filters": [Shuffle(8)], "compressor": LZMA()},
    ],
)
def test_they_work_on_text(tmp_path, settings):
    text = ["a", "é" * 301, ""]
    assert stored(tmp_path / "store", ZarrDataIO(text, **settings))[:].tolist() == text


def test_a_filter_passes_for_both_kinds_of_object(tmp_path):
    (found,) = stored(tmp_path / "store", ZarrDataIO(VALUES, filters=[Delta("i4")])).filters
    (plain,) = zarr.open_array(tmp_path / "store/data", mode="r").filters
    for item in (found, copy.deepcopy(found), pickle.loads(pickle.dumps(found))):
        assert isinstance(item, numcodecs.abc.Codec)
        assert isinstance(item, type(plain))
        assert item == plain == item == Delta("i4")
        assert item != Delta("i2")


@pytest.mark.parametrize("codec", [numcodecs.VLenUTF8(), numcodecs.JSON()])
def test_an_object_codec_has_no_effect(tmp_path, codec):
    with pytest.deprecated_call(match="has no effect"):
        wrapper = ZarrDataIO(["a", "b"], filters=[codec])
    array = stored(tmp_path / "store", wrapper)
    assert (array.filters, array[:].tolist()) == ((), ["a", "b"])
