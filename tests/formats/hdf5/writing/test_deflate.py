import gzip
import zlib

import h5py
import numpy as np
import pytest

from hdmf_zarr.codecs.chain import codec
from hdmf_zarr.formats.hdf5.writing.deflate import Deflate, unwrapper
from tests.formats.hdf5.writing.judge import assert_same_file, layout_of, raw_chunks, there_and_back, values_in

SMOOTH = np.arange(80_000, dtype="i4").reshape(-1, 8) // 50


def test_gzip_at_level_zero(tmp_path):
    original, back = there_and_back(
        tmp_path, lambda file: file.create_dataset("data", data=SMOOTH, compression="gzip", compression_opts=0)
    )
    assert layout_of(back) == layout_of(original)
    assert_same_file(back, original)


def test_a_new_level_compresses_again(tmp_path):
    def fill(file):
        file.create_dataset("data", data=SMOOTH, chunks=(5000, 8), compression=1, shuffle=True)

    original, back = there_and_back(tmp_path, fill, compression="gzip", level=9)
    assert len(raw_chunks(back)[0, 0][1]) < len(raw_chunks(original)[0, 0][1])


@pytest.mark.parametrize("rows", [1, 1000])
@pytest.mark.parametrize("shuffle", [False, True])
def test_hdf5_reads_what_is_compressed(tmp_path, rows, shuffle):
    values = SMOOTH[-rows:]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("data", values.shape, "i4", chunks=values.shape, compression=4, shuffle=shuffle)
        dataset.id.write_direct_chunk((0, 0), bytes(Deflate(4, shuffle).compress(values)))
    np.testing.assert_array_equal(values_in(tmp_path / "a.h5"), values)


def test_only_one_whole_gzip_stream_of_the_right_size_is_framed_again():
    raw, codecs = SMOOTH[:100].tobytes(), [codec("bytes", endian="little"), codec("gzip", level=4)]
    unwrap, data = unwrapper(codecs, SMOOTH.dtype, len(raw), Deflate(4)), gzip.compress(raw)
    assert zlib.decompress(unwrap(data)) == raw
    for other in data[:-1], data + data, data[:-8] + bytes(4) + data[-4:], gzip.compress(raw[1:]):
        assert unwrap(other) is None
