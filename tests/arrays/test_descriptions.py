import h5py
import numpy as np
import pytest
from hdmf.backends.hdf5 import H5DataIO
from zarr.codecs import BloscCodec, GzipCodec, ZstdCodec

from hdmf_zarr import ZarrDataIO, ZarrIO, index_hdf5
from tests.support.arrays import stored
from tests.support.hdf5 import converted

VALUES = np.arange(1200, dtype="i2").reshape(300, 4)
NAMES = "compression", "compression_opts", "shuffle", "fletcher32", "scaleoffset", "external", "is_virtual", "is_scale"


def described(data):
    parts = [list(data.iter_chunks(*selection)) for selection in ((), (np.s_[60:130, 1:3],))]
    return [getattr(data, name) for name in NAMES], data.len(), parts


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_array_says_what_the_dataset_says(tmp_path, shuffle):
    options = {"chunks": (64, 2), "compression": "gzip", "compression_opts": 6, "shuffle": shuffle}
    root = converted(tmp_path, lambda file: file.create_dataset("x", data=VALUES, **options))
    index_hdf5(tmp_path / "plain.h5", tmp_path / "index")
    with h5py.File(tmp_path / "plain.h5") as file, ZarrIO(tmp_path / "index", "r") as io:
        for data in root["x"].data, io._file["x"], stored(tmp_path / "a", H5DataIO(VALUES, **options)):
            assert described(data) == described(file["x"])


@pytest.mark.parametrize(
    ("compressors", "expected"),
    [
        (False, (None, None, False)),
        (GzipCodec(level=2), ("gzip", 2, False)),
        (ZstdCodec(level=9), ("zstd", 9, False)),
        (BloscCodec(cname="lz4", clevel=3, shuffle="bitshuffle"), ("lz4", 3, True)),
    ],
)
def test_zarrs_codecs_are_named(tmp_path, compressors, expected):
    data = stored(tmp_path / "a", ZarrDataIO(VALUES, compressors=compressors))
    assert (data.compression, data.compression_opts, data.shuffle) == expected
