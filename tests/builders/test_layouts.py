import json

import numpy as np
import pytest
import zarr
from hdmf.backends.hdf5 import H5DataIO
from numpy.testing import assert_array_equal
from zarr.codecs import BloscCodec, BytesCodec, GzipCodec, TransposeCodec, ZstdCodec

from hdmf_zarr import ZarrDataIO
from hdmf_zarr.errors import UnsupportedDataError
from tests.support.arrays import stored

VALUES = np.arange(2000, dtype="i4").reshape(500, 4)


@pytest.fixture
def written(tmp_path):
    """The lazy array, once plain zarr has read the same values, and the names of its codecs."""

    def write(wrapper):
        array = stored(tmp_path / "store", wrapper)
        assert_array_equal(array[:], VALUES)
        assert_array_equal(zarr.open_array(tmp_path / "store/data", mode="r")[:], VALUES)
        return array, [spec["name"] for spec in json.loads((tmp_path / "store/data/zarr.json").read_text())["codecs"]]

    return write


@pytest.mark.parametrize(
    ("settings", "codecs"),
    [
        ({"compressors": False}, ["bytes", "crc32c"]),
        ({"compressors": []}, ["bytes", "crc32c"]),
        ({"compressors": True}, ["bytes", "zstd", "crc32c"]),
        ({"compressors": GzipCodec()}, ["bytes", "gzip", "crc32c"]),
        ({"compressors": [BloscCodec(), ZstdCodec()]}, ["bytes", "blosc", "zstd", "crc32c"]),
        ({"compressors": {"name": "gzip", "configuration": {"level": 1}}}, ["bytes", "gzip", "crc32c"]),
        ({"filters": [TransposeCodec(order=(1, 0))], "compressors": True}, ["transpose", "bytes", "zstd", "crc32c"]),
        ({"serializer": BytesCodec(endian="big"), "compressors": False}, ["bytes", "crc32c"]),
        ({"chunks": (10, 4), "shards": (100, 4)}, ["sharding_indexed"]),
        ({"chunks": (10, 4), "shards": "auto"}, ["sharding_indexed"]),
    ],
)
def test_zarr_codecs_are_used_as_given(written, settings, codecs):
    assert written(ZarrDataIO(VALUES, **settings))[1] == codecs


@pytest.mark.parametrize(("chunks", "expected"), [((7, 3), (7, 3)), ([1000, 4], (1000, 4)), ((-1, 1), (500, 1))])
def test_chunks_are_as_asked_and_never_sharded_unasked(written, chunks, expected):
    array, _ = written(ZarrDataIO(VALUES, chunks=chunks, fillvalue=-1))
    assert (array.chunks, array.shards, array.fill_value) == (expected, None, -1)


def test_blosc_learns_the_element_size(written):
    (codec,) = written(ZarrDataIO(VALUES, compressors=BloscCodec(cname="zstd", clevel=3)))[0].compressors
    assert codec == BloscCodec(cname="zstd", clevel=3, typesize=4, shuffle="shuffle")


@pytest.mark.parametrize(
    ("settings", "level", "shuffle"),
    [
        ({"compression": "gzip"}, 4, 0),
        ({"compression": "gzip", "compression_opts": 7}, 7, 0),
        ({"compression": "gzip", "shuffle": True}, 4, 1),
    ],
)
def test_hdf5_settings_are_honoured(written, settings, level, shuffle):
    array, codecs = written(H5DataIO(VALUES, chunks=(100, 2), fillvalue=5, **settings))
    assert (array.chunks, array.fill_value, codecs) == ((100, 2), 5, ["bytes", "blosc", "crc32c"])
    assert (array.compressor.cname, array.compressor.clevel, array.compressor.shuffle) == ("zlib", level, shuffle)


def test_an_hdf5_compressor_without_a_twin_still_compresses(written):
    assert written(H5DataIO(VALUES, compression="lzf"))[0].compressor is not None


@pytest.mark.parametrize(
    "settings",
    [
        {"chunks": (5,)},
        {"chunks": (None, 4)},
        {"compressors": ["gzip"]},
        {"filters": [{"name": "nothing"}]},
        {"fillvalue": "x"},
    ],
)
def test_impossible_settings_name_the_array_and_write_nothing(tmp_path, settings):
    with pytest.raises(UnsupportedDataError, match="/data"):
        stored(tmp_path / "store", ZarrDataIO(VALUES, **settings))
    assert not list(tmp_path.iterdir())
