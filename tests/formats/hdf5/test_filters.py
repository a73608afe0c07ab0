import h5py
import hdf5plugin
import numpy as np
import pytest
import zarr

from hdmf_zarr.codecs.chain import Chain, serializer_for
from hdmf_zarr.errors import SourceError
from hdmf_zarr.formats.hdf5.filters import BLOSC, ZSTD, Filter, as_codec, as_codecs, filters_of
from tests.support.hdf5 import converted


@pytest.mark.parametrize("options", [{"scaleoffset": 0}, {"compression": "szip"}, {"compression": "lzf"}], ids=str)
def test_filters_without_a_twin_are_recoded(tmp_path, options):
    if options.get("compression", "lzf") not in h5py.filters.encode:
        pytest.skip("this HDF5 cannot write szip")
    values = np.arange(4000, dtype="i4").reshape(-1, 40)
    ours = converted(tmp_path, lambda file: file.create_dataset("data", data=values, chunks=(30, 40), **options))[
        "data"
    ].data
    assert (ours.chunks, len(ours.compressors), ours[:].tolist()) == ((30, 40), 1, values.tolist())


@pytest.mark.parametrize(("code", "options"), [(32015, (99,)), (32001, (0, 0, 0, 0, 99, 1, 1))], ids=["zstd", "blosc"])
def test_a_level_that_only_the_filter_takes(tmp_path, code, options):
    values = np.arange(600) // 3
    converted(
        tmp_path, lambda file: file.create_dataset("data", data=values, compression=code, compression_opts=options)
    )
    assert zarr.open_array(tmp_path / "plain.zarr/data")[:].tolist() == values.tolist()


def test_an_unknown_filter_is_named(tmp_path):
    def fill(file):
        dataset = file.create_dataset("data", (4,), "i4", chunks=(4,), compression=40_000, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0,), b"opaque")

    with pytest.raises(SourceError, match=r"/data .* filter 40000"):
        converted(tmp_path, fill)
    assert not (tmp_path / "plain.zarr").exists()


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "gzip", "shuffle": True, "fletcher32": True},
        dict(hdf5plugin.Zstd()),
        dict(hdf5plugin.Blosc("zstd", shuffle=hdf5plugin.Blosc.BITSHUFFLE)),
    ],
    ids=["gzip", "zstd", "blosc"],
)
def test_the_codecs_decode_what_the_filters_wrote(tmp_path, options):
    values = np.arange(600, dtype=">i4") // 9
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("data", data=values, chunks=(600,), **options)
        codecs = as_codecs(filters_of(dataset.id.get_create_plist()), values.dtype)
        chunk = dataset.id.read_direct_chunk((0,))[1]
    assert (
        Chain([serializer_for(values.dtype), *codecs], values.dtype, (600,)).decode(chunk).tolist() == values.tolist()
    )


@pytest.mark.parametrize("other", [Filter(h5py.h5z.FILTER_LZF), Filter(BLOSC, (0, 0, 0, 0, 5, 1, 3))])
def test_one_filter_without_a_twin_leaves_all_to_hdf5(other):
    assert as_codecs([Filter(h5py.h5z.FILTER_SHUFFLE), other], np.dtype("i4")) is None


def test_a_negative_zstd_level_is_stored_unsigned():
    assert as_codec(Filter(ZSTD, (2**32 - 5,)), np.dtype("i4"))["configuration"]["level"] == -5
