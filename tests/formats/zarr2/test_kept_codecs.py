"""An upgrade keeps a compressor that no core codec stands for."""

import importlib.util
import zlib
from contextlib import nullcontext

import numcodecs
import numpy as np
import pytest
import zarr

from hdmf_zarr import ZarrIO, convert, verify
from hdmf_zarr.errors import CompatibilityWarning, DamagedChunkError
from tests.formats.zarr2.stores import BLOSC, array, group
from tests.support.signals import SIGNALS

pytestmark = pytest.mark.filterwarnings("ignore:Numcodecs codecs")
VALUES = SIGNALS["voltages"]


class ByChannel(numcodecs.abc.Codec):
    """A plug-in that needs the chunk's shape, and that has no codec for zarr itself."""

    codec_id = "example_by_channel"

    def encode(self, buf):
        return zlib.compress(buf.reshape(1000, -1).tobytes("F"))

    def decode(self, buf, out=None):
        return np.frombuffer(zlib.decompress(buf), "i2").reshape(-1, 1000).T.copy()


numcodecs.register_codec(ByChannel)


def needing(module, *parameters):
    return pytest.param(*parameters, marks=pytest.mark.skipif(not importlib.util.find_spec(module), reason=module))


def old_store(folder, compressor, filters=None):
    store = group(folder / "old.zarr")
    array(store / "a", VALUES, chunks=(1000, 37), compressor=compressor, filters=filters or ())
    return store


@pytest.mark.parametrize(
    ("compressor", "filters"),
    [
        ({"id": "lzma"}, None),
        ({"id": "bz2"}, [{"id": "shuffle", "elementsize": 2}]),
        (BLOSC, [{"id": "delta", "dtype": "<i2"}]),
        ({"id": ByChannel.codec_id}, None),
        needing("pcodec", {"id": "pcodec"}, None),
        needing("wavpack_numcodecs", {"id": "wavpack", "level": 2}, None),
        needing("wavpack_numcodecs", {"id": "wavpack", "bps": 3.0}, None),
    ],
)
def test_its_chunks_are_copied(tmp_path, compressor, filters):
    old = old_store(tmp_path, compressor, filters)
    is_plugin = compressor["id"] == ByChannel.codec_id
    with pytest.warns(CompatibilityWarning, match="plain zarr cannot open") if is_plugin else nullcontext():
        convert(old, new := tmp_path / "new.zarr")
    assert verify(new, against=old) == []
    for number in range(4):
        assert (new / f"a/c.{number}.0").read_bytes()[:-4] == (old / f"a/{number}.0").read_bytes()
    with ZarrIO(old, "r") as io:
        assert np.array_equal(zarr.open_array(new / "a")[...], io._file["a"][...])


def test_a_cut_chunk_gets_no_checksum(tmp_path):
    old = old_store(tmp_path, {"id": "lzma"})
    (old / "a/3.0").write_bytes((old / "a/3.0").read_bytes()[:-20])
    with pytest.raises(DamagedChunkError, match=r"chunk 3\.0 of /a"):
        convert(old, tmp_path / "new.zarr")


def test_another_compression_can_still_be_asked_for(tmp_path):
    convert(old := old_store(tmp_path, {"id": ByChannel.codec_id}), new := tmp_path / "new.zarr", compression="small")
    assert verify(new, against=old) == []
    assert ByChannel.codec_id not in (new / "a/zarr.json").read_text()
