import json

import numpy as np
import pytest
import zarr
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, TransposeCodec, ZstdCodec

from hdmf_zarr import ZarrIO
from hdmf_zarr.codecs.chain import CRC32C, Chain, check_settings, codec
from hdmf_zarr.model.dtypes import TEXT

NUMBERS = np.arange(12, dtype="i2").reshape(3, 4)
WORDS = np.array([["", "é"], ["a b", "🧠"]], TEXT)
LITTLE = codec("bytes", endian="little")


@pytest.mark.parametrize(
    ("values", "layout"),
    [
        (NUMBERS, {"compressors": None, "serializer": BytesCodec(endian="big")}),
        (NUMBERS, {"compressors": [BloscCodec(), Crc32cCodec()]}),
        (NUMBERS, {"compressors": [GzipCodec(), ZstdCodec()]}),
        (NUMBERS, {"filters": [TransposeCodec(order=(1, 0))]}),
        (WORDS, {}),
    ],
)
def test_chunks_pass_to_and_from_zarr(tmp_path, values, layout):
    dtype = str if values is WORDS else values.dtype
    array = zarr.create_array(tmp_path, shape=values.shape, chunks=values.shape, dtype=dtype, **layout)
    array[:] = values
    chain = Chain(json.loads((tmp_path / "zarr.json").read_text())["codecs"], values.dtype, values.shape)
    assert chain.decode((tmp_path / "c/0/0").read_bytes()).tolist() == values.tolist()
    (tmp_path / "c/0/0").write_bytes(chain.encode(values[::-1]))
    assert array[:].tolist() == values[::-1].tolist()


def test_a_codec_that_the_writer_skipped_is_skipped():
    data = Chain([LITTLE, CRC32C], NUMBERS.dtype, (3, 4)).encode(NUMBERS)
    chain = Chain([LITTLE, codec("gzip", level=1), CRC32C], NUMBERS.dtype, (3, 4))
    assert chain.decode(data, skipped=1).tolist() == NUMBERS.tolist()


@pytest.mark.parametrize(("values", "serializer"), [(NUMBERS, LITTLE), (WORDS, codec("vlen-utf8"))])
def test_a_chunk_of_another_size_is_refused(values, serializer):
    data = Chain([serializer], values.dtype, values.shape).encode(values)
    with pytest.raises(ValueError, match=r"6 are due|3 strings"):
        Chain([serializer], values.dtype, (3,)).decode(data)


@pytest.mark.parametrize("spec", [codec("bytes", endian="middle"), codec("zstd", level=1.0), codec("blosc", clevel=10)])
def test_senseless_settings_are_refused_only_for_codecs_that_we_run(spec):
    check_settings({**spec, "name": "plugin"})
    with pytest.raises(ValueError, match="cannot have"):
        check_settings(spec)


def test_a_codec_that_is_not_installed_is_not_called_damage(tmp_path):
    zarr.create_group(tmp_path).create_array("x", data=np.array([1], "i4"), chunks=(4,))
    document = json.loads((tmp_path / "x/zarr.json").read_text())
    document["codecs"].append({"name": "plugin"})
    (tmp_path / "x/zarr.json").write_text(json.dumps(document))
    with ZarrIO(tmp_path, "r") as io, pytest.raises(ValueError, match=r"cannot read /x .*'plugin'"):
        io._file["x"][:]
