import pickle
import shutil
import zipfile

import numpy as np
import pytest
import zarr
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, convert, verify
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrError, InvalidStoreError
from hdmf_zarr.places.opening import open_place
from tests.servers.files import holds_noise, noise, small_file, values_at
from tests.support.files import snapshot
from tests.support.oracle import assert_same_contents


@pytest.fixture
def zipped(tmp_path):
    convert(small_file(tmp_path / "a.nwb"), tmp_path / "a.zarr.zip", shard_bytes=20_000)
    return tmp_path / "a.zarr.zip"


def test_a_zipped_store_is_the_plain_one_and_opens_by_path(example_file, example_store, tmp_path):
    convert(example_file, tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == snapshot(example_store)
    with NWBZarrIO(tmp_path / "a.zip", "r") as io, NWBHDF5IO(example_file, "r") as original:
        assert_same_contents(io, original)
        data = io.read().acquisition["lfp"].data
        assert np.array_equal(pickle.loads(pickle.dumps(data))[:], data[:])


def test_zarr_reads_it(zipped):
    with zarr.storage.ZipStore(zipped) as store:
        assert np.array_equal(zarr.open_group(store, mode="r")["data"][:], noise())
        assert holds_noise(store)


def test_a_zip_store_object_can_be_written(tmp_path):
    with zarr.storage.ZipStore(tmp_path / "a.zip", mode="w") as store:
        convert(small_file(tmp_path / "a.nwb"), store)
    assert holds_noise(tmp_path / "a.zip")


def test_a_folder_that_was_zipped_by_hand_opens(tmp_path):
    convert(small_file(tmp_path / "a.nwb"), tmp_path / "a.zarr", shard_bytes=20_000)
    shutil.make_archive(tmp_path / "deflated", "zip", tmp_path, "a.zarr")
    assert verify(tmp_path / "deflated.zip", tmp_path / "a.nwb") == []


@pytest.mark.parametrize(("prefix", "separator"), [("", "\\"), ("a.zarr\\", "\\"), ("./", "/"), ("./a.zarr/", "/")])
def test_names_as_other_tools_spell_them(tmp_path, prefix, separator):
    zarr.create_group(tmp_path / "a.zarr")["data"] = noise()
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(f"{prefix}data{separator}", b"")
        for key, data in snapshot(tmp_path / "a.zarr").items():
            archive.writestr(prefix + key.replace("/", separator), data)
    assert holds_noise(tmp_path / "a.zip")


def test_zip_files_in_a_bucket_and_on_the_web(zipped, bucket, web, tmp_path):
    convert(f"{web.url}/{zipped.name}", f"{bucket.url}/b.zip")
    assert bucket.keys() == ["b.zip"]
    assert holds_noise(f"{bucket.url}/b.zip")
    assert holds_noise(bucket.put("no-suffix", zipped))


@pytest.mark.parametrize("mode", ["r+", "a", "w"])
def test_it_is_never_changed_in_place(zipped, mode):
    before = zipped.read_bytes()
    with pytest.raises(HdmfZarrError, match="zipped store is only read"):
        NWBZarrIO(zipped, mode)
    assert zipped.read_bytes() == before


def test_damage_is_an_error_and_never_a_value(zipped):
    whole, rng = zipped.read_bytes(), np.random.default_rng(0)
    zipped.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InvalidStoreError, match="not a whole zip file"):
        values_at(zipped)
    errors = 0
    for position in [*rng.integers(0, len(whole), 40), *rng.integers(len(whole) - 500, len(whole), 160)]:
        damaged = bytearray(whole)
        damaged[position] ^= 1 << rng.integers(8)
        zipped.write_bytes(damaged)
        try:
            assert holds_noise(zipped)
        except HdmfZarrError:
            errors += 1
    assert errors > 40


def test_names_that_climb_out_and_sizes_that_lie(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "zarr.json", "../outside", "/absolute":
            archive.writestr(name, bytes(1 << 20))
        archive.filelist[0].file_size = 10
    storage = open_place(tmp_path / "a.zip")
    assert list(storage.list("")) == [("zarr.json", 10)]
    with pytest.raises(DamagedChunkError):
        storage.read("zarr.json")
