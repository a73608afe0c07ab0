"""Codecs of other packages, through writing, appending, exporting and reading."""

import json
import pickle
import zlib

import numcodecs
import numpy as np
import pytest
import zarr
from numcodecs.compat import ensure_bytes
from numpy.testing import assert_array_equal
from zarr.abc.codec import ArrayArrayCodec, ArrayBytesCodec, BytesBytesCodec

from hdmf_zarr import NWBZarrIO, ZarrDataIO, ZarrIO, convert, verify
from hdmf_zarr.errors import DamagedChunkError, InvalidStoreError, UnsupportedDataError
from tests.support.arrays import stored, write_arrays
from tests.support.files import load, nwbfile_with, save, series, snapshot

pytestmark = pytest.mark.filterwarnings("ignore:Numcodecs codecs")
TRACES = np.arange(120, dtype="int16").reshape(30, 4)


class SettingsBesideName:
    """As WavPack's Zarr codec has them."""

    is_fixed_size = False

    def __init__(self, level=1):
        self.level = level

    def to_dict(self):
        return {"name": f"example.{type(self).__name__}", "level": self.level}

    @classmethod
    def from_dict(cls, data):
        return cls(**{key: value for key, value in data.items() if key != "name"})

    def compute_encoded_size(self, input_byte_length, chunk_spec):
        raise NotImplementedError


class ByChannel(SettingsBesideName, ArrayBytesCodec):
    async def _encode_single(self, chunk, spec):
        return spec.prototype.buffer.from_bytes(zlib.compress(chunk.as_numpy_array().tobytes("F"), self.level))

    async def _decode_single(self, chunk, spec):
        values = np.frombuffer(zlib.decompress(chunk.to_bytes()), spec.dtype.to_native_dtype())
        return spec.prototype.nd_buffer.from_numpy_array(values.reshape(spec.shape, order="F"))


class Flip(SettingsBesideName, ArrayArrayCodec):
    async def _encode_single(self, chunk, spec):
        return spec.prototype.nd_buffer.from_numpy_array(chunk.as_numpy_array() ^ self.level)

    _decode_single = _encode_single


class Mask(SettingsBesideName, BytesBytesCodec):
    async def _encode_single(self, chunk, spec):
        return spec.prototype.buffer.from_bytes(bytes(byte ^ self.level for byte in chunk.to_bytes()))

    _decode_single = _encode_single


class LabDeflate(numcodecs.abc.Codec):
    codec_id = "example_lab_deflate"

    def __init__(self, level=1):
        self.level = level

    def encode(self, buf):
        return b"LAB%d" % self.level + zlib.compress(ensure_bytes(buf), self.level)

    def decode(self, buf, out=None):
        assert bytes(buf[:4]) == b"LAB%d" % self.level
        return zlib.decompress(buf[4:])


class Lossy(numcodecs.abc.Codec):
    """It needs the chunk's shape and type, and loses more each time that it runs."""

    codec_id = "example_lossy"

    def encode(self, buf):
        assert (buf.ndim, buf.dtype) == (2, "i2")
        return np.ascontiguousarray(buf - np.sign(buf))

    def decode(self, buf, out=None):
        return buf


for kind in ByChannel, Flip, Mask:
    zarr.registry.register_codec(f"example.{kind.__name__}", kind)
for kind in LabDeflate, Lossy:
    numcodecs.register_codec(kind)

LAB = {"name": "numcodecs.example_lab_deflate", "configuration": {"level": 7}}
CHOICES = [
    ({"serializer": ByChannel(7)}, ByChannel(7).to_dict()),
    ({"filters": [Flip(7)]}, Flip(7).to_dict()),
    ({"compressors": Mask(np.int64(7)), "shards": (16, 4)}, Mask(7).to_dict()),
    ({"compressor": LabDeflate(7)}, LAB),
    ({"filters": [numcodecs.Delta("i2"), LabDeflate(7)], "shards": (16, 4)}, LAB),
    ({"serializer": LabDeflate(7)}, LAB),
]


def codecs_of(folder):
    codecs = json.loads((folder / "zarr.json").read_text())["codecs"]
    return codecs[0]["configuration"]["codecs"] if codecs[0]["name"] == "sharding_indexed" else codecs


@pytest.mark.parametrize(("options", "spec"), CHOICES)
def test_the_codec_and_its_settings_are_kept(tmp_path, options, spec):
    first, both = tmp_path / "first", np.concatenate([TRACES, TRACES])
    save(nwbfile_with(series("x", ZarrDataIO(TRACES, chunks=(8, 4), **options))), first)
    with NWBZarrIO(first, "r+") as io:
        io.read().acquisition["x"].data.append(TRACES)
    with NWBZarrIO(first, "r") as source, NWBZarrIO(tmp_path / "exported", "w") as target:
        nwbfile = source.read()
        nwbfile.add_acquisition(series("more"))
        target.export(source, nwbfile)
    convert(first, tmp_path / "converted")
    for store in first, tmp_path / "exported", tmp_path / "converted":
        assert spec in codecs_of(store / "acquisition/x/data")
        assert_array_equal(load(store).acquisition["x"].data[:], both, strict=True)
        assert_array_equal(zarr.open_array(store / "acquisition/x/data", mode="r")[:], both, strict=True)
        assert verify(store) == []


def test_the_array_shows_the_codec(tmp_path):
    data = stored(tmp_path / "a", ZarrDataIO(TRACES, compressor=LabDeflate(7)))
    assert (data.compressor, data.compression, data.compression_opts) == (LabDeflate(7), "example_lab_deflate", 7)
    assert_array_equal(pickle.loads(pickle.dumps(data)), TRACES)
    assert stored(tmp_path / "b", ZarrDataIO(TRACES, compressors=Mask(7))).compressor.level == 7
    assert stored(tmp_path / "c", ZarrDataIO(TRACES, serializer=ByChannel(7))).serializer.level == 7


@pytest.mark.parametrize("options", [{"filters": [Flip(3)]}, {"compressors": Mask(3)}, {"compressors": False}])
def test_other_settings_are_another_encoding(tmp_path, options):
    before = {name: [type(value[0])(7)] if name == "filters" else Mask(7) for name, value in options.items()}
    data = stored(tmp_path / "a", ZarrDataIO(TRACES, chunks=(8, 4), **before))
    assert_array_equal(stored(tmp_path / "b", ZarrDataIO(data, **options)), TRACES)
    assert '"level": 7' not in json.dumps(codecs_of(tmp_path / "b/data"))


@pytest.mark.parametrize("options", [{}, {"chunk_bytes": 32}])
def test_a_lossy_codec_never_runs_twice(tmp_path, options):
    data = stored(tmp_path / "a", ZarrDataIO(TRACES.astype(">i2"), chunks=(8, 4), compressor=Lossy()))
    assert_array_equal(data, TRACES - np.sign(TRACES))
    convert(tmp_path / "a", tmp_path / "b", **options)
    assert verify(tmp_path / "b", tmp_path / "a") == []
    assert ("lossy" in str(codecs_of(tmp_path / "b/data"))) == (not options)


@pytest.mark.parametrize(
    ("values", "more", "options", "is_kept"),
    [
        (["a", "b"], ["c"], {"compressor": LabDeflate(7)}, True),
        (np.array([1, 2], "u1"), [70000], {"compressor": LabDeflate(7)}, True),
        (np.array([1, 2], "u1"), [70000], {"filters": [numcodecs.Delta("u1")], "compressor": LabDeflate(7)}, False),
    ],
)
def test_a_column_keeps_the_codec_if_that_holds_its_new_values(tmp_path, values, more, options, is_kept):
    with ZarrIO(write_arrays(tmp_path / "a", x=ZarrDataIO(values, **options)), "r+") as io:
        io._file["x"].append(more)
    convert(tmp_path / "a", tmp_path / "b")
    with ZarrIO(tmp_path / "b", "r") as io:
        assert io._file["x"][:].tolist() == [*values, *more]
    assert LAB in codecs_of(tmp_path / "b/x") or not is_kept


def respelled(store, old, new):
    """As if another writer, which has other codecs, had made the store."""
    document = json.loads((store / "x/zarr.json").read_text().replace(old, new))
    (store / "x/zarr.json").write_text(json.dumps(document))
    (store / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group"}))
    with ZarrIO(store, "r") as io:
        return io._file["x"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("example_lab_deflate", "absent", "absent"),
        ("example_lab_deflate", "pickle", "Python objects"),
        ('"level":7', '"level":6', "checksum is right"),
    ],
)
def test_a_codec_that_cannot_run_is_not_damage(tmp_path, old, new, cause):
    store = write_arrays(tmp_path / "a", x=ZarrDataIO(TRACES, compressor=LabDeflate(7)))
    with pytest.raises(InvalidStoreError, match=cause):
        respelled(store, old, new)[:]


def test_damage_is_still_damage(tmp_path):
    data = stored(tmp_path / "a", ZarrDataIO(TRACES, compressor=LabDeflate(7)))
    (tmp_path / "a/data/c.0.0").write_bytes(b"x" + snapshot(tmp_path / "a")["data/c.0.0"][1:])
    with pytest.raises(DamagedChunkError):
        data[:]


def test_a_codec_that_is_not_registered_is_refused(tmp_path):
    stranger = type("Stranger", (LabDeflate,), {"codec_id": "example_stranger"})
    with pytest.raises(UnsupportedDataError, match="example_stranger"):
        stored(tmp_path / "a", ZarrDataIO(TRACES, compressor=stranger()))
