"""``convert`` on one file: its options, and refusals that destroy nothing."""

import json

import h5py
import numpy as np
import pytest
import zarr

from hdmf_zarr import convert
from hdmf_zarr.errors import DestinationError, HdmfZarrError
from tests.servers.files import holds_noise, noise, small_file
from tests.support.files import snapshot


@pytest.fixture
def source(tmp_path):
    return small_file(tmp_path / "a.nwb")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("zlib", 1)),
        ({"compression": "zstd"}, ("zstd", 3)),
        ({"compression": "lz4", "level": 9}, ("lz4", 9)),
        ({"compression": "gzip", "level": 6}, ("zlib", 6)),
        ({"compression": "none"}, None),
    ],
)
def test_compression(source, tmp_path, options, expected):
    convert(source, tmp_path / "out", shard_bytes=0, **options)
    codecs = json.loads((tmp_path / "out/data/zarr.json").read_text())["codecs"]
    found = [(c["configuration"]["cname"], c["configuration"]["clevel"]) for c in codecs[1:-1]]
    assert found == ([expected] if expected else [])
    assert np.array_equal(zarr.open_array(tmp_path / "out/data", mode="r")[:], noise())


def test_chunk_and_shard_sizes(source, tmp_path):
    convert(source, tmp_path / "out", chunk_bytes=1000, shard_bytes=8000)
    array = zarr.open_array(tmp_path / "out/data", mode="r")
    assert 500 <= 2 * np.prod(array.chunks) <= 2000
    assert 4000 <= 2 * np.prod(array.shards) <= 16000
    assert np.array_equal(array[:], noise())


def test_the_number_of_jobs_does_not_change_the_store(tmp_path):
    source = small_file(tmp_path / "a.nwb", rows=4000, chunk_rows=500)
    for jobs in 1, 3:
        convert(source, tmp_path / str(jobs), jobs=jobs, shard_bytes=0)
    assert snapshot(tmp_path / "1") == snapshot(tmp_path / "3")


def test_progress_and_report(source, tmp_path):
    calls = []
    (outcome,) = convert(source, tmp_path / "out", shard_bytes=0, progress=lambda *call: calls.append(call)).outcomes
    assert calls == sorted(calls)
    assert calls[0][0] == 0
    assert calls[-1] == (outcome.nbytes, outcome.nbytes)
    assert outcome.nbytes >= noise().nbytes
    assert (outcome.source, outcome.destination, outcome.status) == (str(source), str(tmp_path / "out"), "converted")


@pytest.mark.parametrize(
    "options",
    [
        {"to": "parquet"},
        {"jobs": 0},
        {"compression": "rar"},
        {"level": 3},
        {"compression": "gzip", "level": 10},
        {"chunk_bytes": 0},
        {"shard_bytes": -1},
        {"client": "tcp://127.0.0.1:1"},
    ],
)
def test_a_bad_option_writes_nothing(source, tmp_path, options):
    with pytest.raises((ValueError, TypeError)):
        convert(source, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_hdf5_that_is_not_nwb_converts(tmp_path):
    with h5py.File(tmp_path / "plain.h5", "w") as file:
        file["data"] = noise()
    convert(tmp_path / "plain.h5", tmp_path / "out")
    assert holds_noise(tmp_path / "out")


def spoil(path, kind):
    if kind == "missing":
        path.unlink()
    elif kind in ("truncated", "empty", "text"):
        path.write_bytes({"truncated": path.read_bytes()[:9000], "empty": b"", "text": b"hello" * 900}[kind])
    elif kind == "damaged":
        with h5py.File(path, "r+") as file:
            file["data"].id.write_direct_chunk((350, 0), b"not deflate")
    else:
        with h5py.File(path, "r+") as file:
            del file.attrs["nwb_version"]
            if kind == "filter":
                file.attrs["nwb_version"] = "2.9.0"
                odd = file.create_dataset("odd", (4,), "u1", compression=40000, allow_unknown_filter=True)
                odd.id.write_direct_chunk((0,), b"abcd")


@pytest.mark.parametrize("name", ["out", "out.zip"])
@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("missing", "no Zarr store|does not exist"),
        ("truncated", "truncated"),
        ("empty", "not an HDF5 file"),
        ("text", "not an HDF5 file"),
        ("plain", "not an NWB file"),
        ("filter", "filter 40000"),
        ("damaged", r"chunk \(7, 0\) of /data"),
    ],
)
def test_a_bad_source_costs_nothing(source, tmp_path, name, kind, cause):
    convert(source, tmp_path / name)
    spoil(source, kind)
    before, names = snapshot(tmp_path), set(tmp_path.iterdir())
    for destination in name, f"new-{name}":
        with pytest.raises(HdmfZarrError, match=cause) as raised:
            convert(source, tmp_path / destination, overwrite=True, any_hdf5=False, compression="zstd")
        assert str(source) in str(raised.value)
    assert (snapshot(tmp_path), set(tmp_path.iterdir())) == (before, names)


def test_a_store_that_holds_the_source_is_not_replaced(source, tmp_path):
    convert(source, tmp_path / "out")
    inner = small_file(tmp_path / "out/inner.nwb")
    with pytest.raises(DestinationError, match="inside"):
        convert(inner, tmp_path / "out", overwrite=True)
    with pytest.raises(DestinationError, match="inside"):
        convert(tmp_path / "out", tmp_path / "out/data/copy")
    assert inner.exists()


def test_sizes_may_be_text(example_file, tmp_path):
    convert(example_file, tmp_path / "a.zarr", chunk_bytes="2 KiB", shard_bytes="0")
    data = zarr.open_array(tmp_path / "a.zarr/acquisition/lfp/data", mode="r")
    assert 1024 <= data.chunks[0] * data.chunks[1] * data.dtype.itemsize <= 2048
    assert data.shards is None
