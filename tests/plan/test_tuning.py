import itertools
import math
import zlib

import h5py
import numcodecs
import numpy as np
import pytest
import zarr
from hdmf.build import DatasetBuilder, GroupBuilder
from hdmf.data_utils import DataChunkIterator, GenericDataChunkIterator
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, ZarrDataIO, ZarrIO, convert, verify
from hdmf_zarr.chunks.file_sources import ManifestSource
from hdmf_zarr.codecs.chain import Chain
from hdmf_zarr.codecs.numbers import has_pcodec
from hdmf_zarr.errors import SourceError, UnsupportedDataError
from hdmf_zarr.model.grid import region_shape
from hdmf_zarr.model.nodes import ArrayNode, ArraySource
from hdmf_zarr.plan.layout import plan_layout
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.tuning import signal_chunks
from tests.support.files import load, nwbfile_with, rich_nwbfile, save, series, snapshot
from tests.support.signals import SIGNALS, drifting

pytestmark = pytest.mark.filterwarnings("ignore:Numcodecs codecs")
needs_pcodec = pytest.mark.skipif(not has_pcodec(), reason="needs pcodec")
TUNED = ["small", pytest.param("smallest", marks=needs_pcodec)]
VOLTAGES = SIGNALS["voltages"]
SIZEABLE = [name for name, values in SIGNALS.items() if values.nbytes > 4096 and name != "constant"]


def hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **options)
    return path


def written(path, data, **options):
    with ZarrIO(path, "w") as io:
        io.write_builder(GroupBuilder("root", datasets=[DatasetBuilder("a", data)]), **options)
    return path


def stored_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob("c*"))


def names(folder):
    array = zarr.open_array(folder, mode="r")
    return [item.to_dict()["name"] for item in (*array.filters, array.serializer, *array.compressors)]


def assert_same(found, values):
    found = np.asarray(found)
    assert (found.shape, found.astype(values.dtype).tobytes()) == (values.shape, values.tobytes())


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    source = hdf5(folder / "all.h5", SIGNALS)

    def store(compression):
        if not (folder / compression).exists():
            convert(source, folder / compression, compression=compression, any_hdf5=True)
        return folder / compression

    store.source = source
    return store


@pytest.mark.parametrize("compression", ["keep", *TUNED])
def test_every_bit_comes_back_here_and_in_plain_zarr(converted, compression):
    store = converted(compression)
    assert verify(store, against=converted.source) == []
    with ZarrIO(store, "r") as io:
        for name, values in SIGNALS.items():
            assert io._file[name].dtype == values.dtype
            assert_same(io._file[name][...], values)
            assert_same(zarr.open_array(store / name, mode="r")[...], values)


def test_tensorstore_reads_small(converted):
    tensorstore = pytest.importorskip("tensorstore")
    for name, values in SIGNALS.items():
        spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(converted("small") / name)}}
        assert_same(tensorstore.open(spec).result().read().result(), values)


@pytest.mark.parametrize("compression", TUNED)
@pytest.mark.parametrize("name", SIZEABLE)
def test_it_keeps_up_with_every_order_and_shuffle(converted, compression, name):
    values = SIGNALS[name]
    codecs = [numcodecs.Blosc("zstd", 5, shuffle) for shuffle in range(3)]
    if compression == "smallest" and values.dtype.kind in "iuf" and values.itemsize > 1:
        codecs, values = [*codecs, numcodecs.PCodec()], values.astype(values.dtype.newbyteorder("="))
    flat = [np.ascontiguousarray(values.transpose(order)) for order in itertools.permutations(range(values.ndim))]
    best = min(len(codec.encode(item)) for codec in codecs for item in flat)
    # Each of these is one piece. A movie is stored in two, so that a frame is cheap, and a checksum is added.
    assert stored_bytes(converted(compression) / name) <= best / (0.95 if len(values) == 130 else 0.98) + 4


@pytest.mark.parametrize("name", SIZEABLE)
def test_the_default_keeps_up_with_shuffled_gzip(converted, name):
    values = SIGNALS[name]
    gzipped = zlib.compress(numcodecs.Shuffle(values.itemsize).encode(values.view("u1")), 4)
    assert stored_bytes(converted("keep") / name) <= len(gzipped) / 0.98 + 32  # the header and the checksum


@pytest.mark.parametrize("compression", TUNED)
def test_a_copy_keeps_the_chunks_and_hdf5_gets_gzip(converted, compression, tmp_path):
    convert(converted(compression), tmp_path / "copy", any_hdf5=True)
    copied, original = snapshot(tmp_path / "copy"), snapshot(converted(compression))
    assert [key for key in original if "/c." in key and copied[key] != original[key]] == []
    convert(converted(compression), tmp_path / "recut", any_hdf5=True, chunk_bytes=50_000)
    assert names(tmp_path / "recut/voltages") == names(converted(compression) / "voltages")
    convert(converted(compression), tmp_path / "back.h5", any_hdf5=True)
    for path in "copy", "recut", "back.h5":
        assert verify(tmp_path / path, against=converted.source) == []
    with h5py.File(tmp_path / "back.h5") as file:
        assert file["voltages"].compression == "gzip"


@pytest.mark.parametrize("compression", TUNED)
@pytest.mark.parametrize("name", ["voltages", "big-endian", "floats", "movie", "8-bit movie", "flags"])
def test_it_is_read_assigned_and_appended_to_without_zarr(tmp_path, monkeypatch, compression, name):
    monkeypatch.setattr(Chain, "_one_chunk_array", lambda *_: pytest.fail("it went through zarr-python"))
    values = SIGNALS[name].copy()
    with ZarrIO(written(tmp_path / "s", values, compression=compression), "r+") as io:
        array = io._file["a"]
        array[3:90:2] = values[3:90:2] = values[100]
        array.oindex[[5, 120]] = values[[5, 120]] = values[:2].copy()
        array.append(values[::-1])
    values = np.concatenate([values, values[::-1]], dtype=values.dtype)
    with ZarrIO(tmp_path / "s", "r") as io:
        assert_same(io._file["a"][...], values)
        assert_same(io._file["a"][7], values[7:8].reshape(values.shape[1:]))
    assert_same(zarr.open_array(tmp_path / "s/a", mode="r")[...], values)
    assert verify(tmp_path / "s") == []


@pytest.mark.parametrize("compression", TUNED)
def test_a_tuned_column_still_widens(tmp_path, compression):
    with ZarrIO(written(tmp_path / "s", np.arange(5000, dtype="u2"), compression=compression), "r+") as io:
        io._file["a"].append([70_000])
    assert zarr.open_array(tmp_path / "s/a", mode="r")[...].tolist() == [*range(5000), 70_000]


@needs_pcodec
def test_zarr_may_not_scramble_an_array_through_our_store(tmp_path):
    with ZarrIO(written(tmp_path / "s", VOLTAGES, compression="smallest"), "r+") as io:
        with pytest.raises(UnsupportedDataError, match="wrong order"):
            zarr.open_array(io._file.store, path="a")[0] = 1
        assert_same(io._file["a"][...], VOLTAGES)


class Regions(GenericDataChunkIterator):
    def _get_data(self, selection):
        return VOLTAGES[selection]

    def _get_maxshape(self):
        return VOLTAGES.shape

    def _get_dtype(self):
        return VOLTAGES.dtype


@pytest.mark.parametrize("compression", TUNED)
@pytest.mark.parametrize(
    "stream",
    [
        Regions,
        lambda: DataChunkIterator(VOLTAGES, buffer_size=500),
        lambda: DataChunkIterator(iter(VOLTAGES), buffer_size=500),
    ],
)
def test_an_iterator_is_stored_about_as_well_as_its_array(converted, tmp_path, compression, stream):
    written(tmp_path / "s", stream(), compression=compression)
    assert_same(zarr.open_array(tmp_path / "s/a", mode="r")[...], VOLTAGES)
    assert names(tmp_path / "s/a") == names(converted(compression) / "voltages")
    if zarr.open_array(tmp_path / "s/a", mode="r").chunks[0] <= len(VOLTAGES):  # or it is mostly padding
        assert stored_bytes(tmp_path / "s/a") < 0.95 * stored_bytes(converted("keep") / "voltages")


def test_what_is_asked_of_one_array_counts_for_more_than_the_job(tmp_path):
    own = series("own", ZarrDataIO(VOLTAGES, compressors=numcodecs.GZip()))
    cut = series("cut", ZarrDataIO(VOLTAGES, chunks=(1000, 8)))
    plain = series("plain", ZarrDataIO(VOLTAGES, compressors=False))
    later = series("later", ZarrDataIO(shape=(100_000, 384), dtype="i2"))
    store = save(nwbfile_with(own, cut, plain, later), tmp_path / "s.zarr", compression="small")
    found = {name: names(store / f"acquisition/{name}/data")[:-1] for name in ("own", "cut", "plain", "later")}
    tuned = ["transpose", "bytes", "blosc"]
    assert found == {"own": ["bytes", "gzip"], "cut": tuned, "plain": ["bytes"], "later": tuned}
    assert [load(store).acquisition[name].data.chunks for name in ("cut", "later")] == [(1000, 8), (7693, 64)]
    assert names(written(tmp_path / "one", ZarrDataIO(VOLTAGES, compression="small")) / "a")[:-1] == tuned
    with pytest.raises(TypeError, match="not both"):
        ZarrDataIO(VOLTAGES, compression="small", compressors=False)
    with pytest.raises(TypeError, match="give 'small' or 'smallest'"):
        ZarrDataIO(VOLTAGES, compression="tiny")


@pytest.mark.parametrize("reads", [False, True])
def test_an_export_takes_it(example_file, example_store, tmp_path, reads):
    with NWBHDF5IO(example_file, "r") as source, NWBZarrIO(tmp_path / "s", "w") as io:
        io.export(source, source.read() if reads else None, {"link_data": False}, compression="small")
    assert verify(tmp_path / "s", against=example_file) == []
    assert stored_bytes(tmp_path / "s/acquisition/lfp/data") < 0.9 * stored_bytes(
        example_store / "acquisition/lfp/data"
    )


def test_without_pcodec_smallest_says_what_to_install(converted, tmp_path, monkeypatch):
    monkeypatch.setattr("hdmf_zarr.plan.tuning.has_pcodec", lambda: False)
    with pytest.raises(UnsupportedDataError, match=r"pip install pcodec"):
        convert(converted.source, tmp_path / "s", compression="smallest", any_hdf5=True)
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize(
    ("shape", "dtype", "read"),
    [
        ((10**8, 385), "i2", (30_000, 3)),
        ((385, 10**8), "i2", (3, 30_000)),
        ((None, 64), "f4", (30_000, 3)),
        ((10**5, 64, 64), "i2", (1, 64, 64)),
        ((10**5, 512, 796), "u2", (1, 512, 796)),
        ((None, 480, 640, 3), "u1", (1, 480, 640, 3)),
    ],
)
def test_a_second_of_a_few_channels_or_a_frame_costs_under_a_hundred_times_its_size(shape, dtype, read):
    chunks = signal_chunks(shape, np.dtype(dtype), None)
    straddles = len(shape) == 2
    touched = math.prod((-(-length // step) + straddles) * step for length, step in zip(read, chunks, strict=True))
    assert touched < 100 * math.prod(read)
    assert 2**19 <= math.prod(chunks) * np.dtype(dtype).itemsize <= 2**20


def test_the_sample_is_bounded_and_spread_and_passes_over_blank_parts():
    class Endless(ArraySource):
        def read(self, region):
            starts.append(region[0].start / 10**9)
            return (drifting(np.random.default_rng(0), region_shape(region)) * 8).astype("i2") * (starts[-1] > 0.55)

    starts = []
    metadata = plan_layout(ArrayNode((10**9, 384), VOLTAGES.dtype, Endless()), LayoutOptions("small"))
    assert metadata.codecs[0]["name"] == "transpose"
    assert len(starts) <= 12
    assert min(starts) < 0.2 < 0.8 < max(starts)


@pytest.fixture(scope="module")
def gzipped(tmp_path_factory):
    values = (drifting(np.random.default_rng(1), (60_000, 96)) * 8).astype("i2")
    return hdf5(tmp_path_factory.mktemp("long") / "a.h5", {"a": values}, chunks=(1000, 96), compression=1)


@pytest.mark.parametrize("shard_bytes", [None, 0])
def test_a_chunk_of_the_source_is_not_inflated_for_each_new_chunk(gzipped, tmp_path, monkeypatch, shard_bytes):
    loads, load_chunks = [], ManifestSource.load
    monkeypatch.setattr(ManifestSource, "load", lambda self, chunks: loads.extend(chunks) or load_chunks(self, chunks))
    convert(gzipped, tmp_path / "s", compression="small", any_hdf5=True, jobs=1, shard_bytes=shard_bytes)
    assert 60 <= len(loads) <= 90


@pytest.mark.parametrize("compression", TUNED)
def test_the_bytes_are_the_same_on_any_threads_and_after_a_resume(gzipped, tmp_path, compression):
    def stop(done, total):
        if done > total / 3:
            raise KeyboardInterrupt

    options = {"compression": compression, "any_hdf5": True, "shard_bytes": 2**21}
    convert(gzipped, tmp_path / "whole", jobs=3, **options)
    with pytest.raises(KeyboardInterrupt):
        convert(gzipped, tmp_path / "resumed", jobs=1, progress=stop, **options)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SourceError, match="cannot resume"):
        patch.setattr("hdmf_zarr.plan.tuning._CHANNELS", 48)  # as if another release had chosen otherwise
        convert(gzipped, tmp_path / "resumed", resume=True, **options)
    convert(gzipped, tmp_path / "resumed", jobs=1, resume=True, **options)
    assert snapshot(tmp_path / "resumed") == snapshot(tmp_path / "whole")


def test_text_is_never_larger_for_a_smaller_setting(tmp_path):
    words = [f"a{number}" for number in range(5000)]
    stores = [written(tmp_path / name, words, compression=name) for name in ("keep", "small", "smallest")]
    sizes = [stored_bytes(store / "a") for store in stores]
    assert sizes == sorted(sizes, reverse=True)
    assert zarr.open_array(stores[-1] / "a", mode="r")[...].tolist() == words


def test_text_rows_and_references_come_back(tmp_path):
    source = save(rich_nwbfile(), tmp_path / "rich.nwb")
    convert(source, tmp_path / "s", compression="small")
    assert verify(tmp_path / "s", against=source) == []
