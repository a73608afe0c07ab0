"""``cache=`` on files and stores in buckets and on web servers."""

import math
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import zarr

from hdmf_zarr import DiskCache, IndexStore, NWBZarrIO, ZarrIO, convert, index_hdf5, open_nwb, verify
from hdmf_zarr.cli import main
from hdmf_zarr.errors import NotFoundError, StorageError, StoreChangedError
from hdmf_zarr.places.opening import open_file, open_place
from hdmf_zarr.samples import NWBWindowReader, ZarrReader
from tests.servers.files import holds_noise, noise, small_file
from tests.servers.web import WebServer

DATA = np.random.default_rng(0).bytes(3 << 20)
ROWS = 8000
NAMES = ["a.nwb", "blob", "a.zarr", "plain.zarr", "a.zarr.zip", "a.index"]


@pytest.fixture
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def publish(folder, name, seed=0):
    source = small_file(folder / "a.nwb", seed, ROWS)
    if name == "blob":
        shutil.copy(source, folder / name)
    elif name == "a.index":
        index_hdf5(source, folder / name, overwrite=True)
    elif name == "plain.zarr":
        zarr.create_group(folder / name, zarr_format=2, overwrite=True)["data"] = noise(seed, ROWS)
        zarr.consolidate_metadata(folder / name)
    elif name != "a.nwb":
        convert(source, folder / name, overwrite=True, shard_bytes=400_000)


def sent(server):
    count = sum(request.sent_bytes for request in server.requests if request.sent_bytes > 1)
    server.reset()
    return count


JOBS = {
    "convert": lambda url, out, cache: convert(f"{url}/a.nwb", out, cache=cache),
    "index": lambda url, out, cache: index_hdf5(f"{url}/a.nwb", out, cache=cache),
    "verify": lambda url, out, cache: verify(f"{url}/a.zarr", f"{url}/a.nwb", cache=cache),
    "index store": lambda url, out, cache: zarr.open_group(IndexStore(f"{url}/a.index", cache=cache), mode="r")["data"][
        :
    ],
    "info": lambda url, out, cache: main(["info", f"{url}/a.nwb", "--cache", str(cache)]),
}


@pytest.mark.parametrize("job", JOBS)
def test_every_job_takes_a_cache(web, tmp_path, cache, job):
    convert(small_file(tmp_path / "a.nwb"), tmp_path / "a.zarr")
    index_hdf5(tmp_path / "a.nwb", tmp_path / "a.index")
    JOBS[job](web.url, tmp_path / "first", cache)
    assert sent(web) > 30_000
    JOBS[job](web.url, tmp_path / "second", cache)
    assert sent(web) < 1000


@pytest.mark.parametrize("name", NAMES)
def test_bytes_are_fetched_once_and_again_when_they_change(web, tmp_path, cache, name):
    for seed in range(2):
        publish(tmp_path, name, seed)
        assert holds_noise(f"{web.url}/{name}", seed, ROWS, cache=cache)
        assert sent(web) > 500_000
        assert holds_noise(f"{web.url}/{name}", seed, ROWS, cache=cache)
        # Both ends of a zip file are asked for at once.
        assert 1 <= len(web.requests) <= {"a.nwb": 1, "blob": 1, "a.zarr.zip": 2}.get(name, math.inf)
        assert sent(web) == 0
    shutil.rmtree(path) if (path := tmp_path / name).is_dir() else path.unlink()
    with pytest.raises(NotFoundError):
        holds_noise(f"{web.url}/{name}", cache=cache)


@pytest.mark.parametrize("name", ["a.nwb", "a.zarr"])
def test_a_bucket_is_cached_without_its_credentials(bucket, tmp_path, cache, name):
    publish(tmp_path, name)
    url, options = bucket.put(name, tmp_path / name), bucket.options | {"token": "SECRET-TOKEN"}
    for is_known in False, True:
        assert holds_noise(url, rows=ROWS, storage_options=options, cache=cache)
        assert (sent(bucket.front) < 2000) == is_known  # a 404 has a body
    everything = b"".join(bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in cache.rglob("*"))
    assert not any(word.encode() in everything for word in ("SECRET", "dummy", bucket.name))


def test_a_new_signature_finds_the_same_entries_and_another_query_does_not(web, tmp_path, cache):
    (tmp_path / "key").write_bytes(DATA)
    for query, is_known in ("n=1&Signature=SECRET", False), ("n=1&Signature=other", True), ("n=2", False):
        assert open_file(f"{web.url}/key?{query}", {"cache": cache}).read(0, 4) == DATA[:4]
        assert (sent(web) == 0) == is_known
    assert not any(b"SECRET" in path.read_bytes() for path in cache.rglob("*") if path.is_file())
    web.fail(403)
    with pytest.raises(StorageError, match="403"):
        open_file(f"{web.url}/key?n=2", {"cache": cache})


def test_a_redirect_that_has_moved_is_another_version(web, tmp_path, cache):
    for name in "one", "two":
        (tmp_path / name).write_text(name)
        os.utime(tmp_path / name, (1000, 1000))
        web.reset()
        web.fail(302, "latest", headers={"location": name})
        assert open_file(f"{web.url}/latest", {"cache": cache}).read(0, 3) == name.encode()


@pytest.mark.parametrize("lack", ["sends_etags", "honours_ranges"])
def test_a_plain_server_is_cached_where_that_is_safe(web, tmp_path, cache, lack):
    setattr(web, lack, False)
    for data in b"young", b"other":  # within one second
        (tmp_path / "key").write_bytes(data)
        assert open_place(web.url, {"cache": cache}).read("key") == data
    os.utime(tmp_path / "key", (1000, 1000))
    assert open_place(web.url, {"cache": cache}).read("key") == b"other"
    web.rewrite = lambda request, status, headers, body: (status, headers, bytes(len(body)))
    assert open_place(web.url, {"cache": cache}).read("key") == b"other"


def test_only_what_is_lacking_is_fetched_and_versions_are_never_mixed(web, tmp_path, cache):
    (tmp_path / "key").write_bytes(DATA)
    file = open_file(f"{web.url}/key", {"cache": cache}, head_bytes=10)
    for start, stop, lacking in (1000, 2_000_000, 1_999_000), (5, 1500, 990), (500, 2_500_000, 500_000):
        web.reset()
        assert file.read(start, stop - start) == DATA[start:stop]
        assert [request.sent_bytes for request in web.requests] == [lacking]
    (tmp_path / "key").write_bytes(DATA[::-1])
    with pytest.raises(StoreChangedError):
        file.read(2_400_000, 200_000)
    assert open_file(f"{web.url}/key", {"cache": cache}).read(0, len(DATA)) == DATA[::-1]


@pytest.mark.parametrize("name", ["a.nwb", "a.zarr"])
def test_damaged_entries_are_fetched_again(web, tmp_path, cache, name):
    publish(tmp_path, name)
    assert holds_noise(f"{web.url}/{name}", rows=ROWS, cache=cache)
    for least in 1000, 0:
        for path in cache.rglob("*"):
            if path.is_file() and len(data := bytearray(path.read_bytes())) > least:
                data[len(data) // 2] ^= 1
                path.write_bytes(data)
        for is_mended in False, True:
            web.reset()
            assert holds_noise(f"{web.url}/{name}", rows=ROWS, cache=cache)
            assert (sent(web) == 0) == is_mended


def test_a_file_larger_than_the_bound_reads(web, tmp_path, cache):
    (tmp_path / "key").write_bytes(DATA)
    for _ in range(2):
        assert open_file(f"{web.url}/key", {"cache": DiskCache(cache, 2_000_000)}).read(0, len(DATA)) == DATA
        assert 0 < sum(path.stat().st_size for path in cache.rglob("*") if path.is_file()) <= 2_000_000


def test_what_was_learnt_of_a_file_is_kept_by_its_version(web, tmp_path, cache):
    (tmp_path / "key").write_bytes(b"one")
    for options in None, {"cache": cache}:
        open_file(f"{web.url}/key", options).remember("chunks", b"learnt")
        file = pickle.loads(pickle.dumps(open_file(f"{web.url}/key", options)))
        assert (file.recall("chunks"), file.recall("other")) == (options and b"learnt", None)
    (tmp_path / "key").write_bytes(b"other")
    assert open_file(f"{web.url}/key", options).recall("chunks") is None


def test_a_chunk_that_other_software_has_changed_is_not_served_stale(web, tmp_path, cache):
    publish(tmp_path, "a.zarr")
    with ZarrIO(f"{web.url}/a.zarr", "r", cache=cache) as io:
        assert np.array_equal(io.read_builder()["data"].data[:50], noise(rows=ROWS)[:50])
    zarr.open_array(tmp_path / "a.zarr/data", mode="r+")[:50] = 1
    with io, pytest.warns(match="other software"):
        io.open()
        assert (io.read_builder()["data"].data[:50] == 1).all()


def test_writers_see_their_own_changes_and_those_of_others(bucket, example_store, cache):
    url = bucket.put("a.zarr", example_store)
    for number, given in enumerate([cache, None, cache]):
        with NWBZarrIO(url, "r+", cache=given) as io:
            data = io.read().acquisition["lfp"].data
            assert number == 0 or (data[0] == number - 1).all()
            data[0] = number
        with NWBZarrIO(url, "r", cache=cache) as io:
            assert (io.read().acquisition["lfp"].data[0] == number).all()


def test_it_goes_along_to_another_host_without_the_credentials(web, tmp_path, cache):
    small_file(tmp_path / "a.nwb", rows=ROWS)
    with WebServer(tmp_path) as other:
        index_hdf5(f"{other.url}/a.nwb", tmp_path / "a.index")
        access = {"storage_options": {"headers": {"X-Token": "t"}}, "allowed_locations": [other.url], "cache": cache}
        for is_known in False, True:
            assert holds_noise(f"{web.url}/a.index", rows=ROWS, **access)
            assert not any("x-token" in request.headers for request in other.requests)
            assert (sent(other) == 0) == is_known


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", ["a.zarr", "a.index"])
def test_workers_fill_it_for_each_other(web, tmp_path, cache, name):
    publish(tmp_path, name)
    with ZarrIO(f"{web.url}/{name}", "r", cache=cache) as io:
        data = io.read_builder()["data"].data
        program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)[:4000].sum())"
        total = subprocess.run([sys.executable, "-c", program], input=pickle.dumps(data), capture_output=True).stdout
        assert int(total) == noise(rows=ROWS)[:4000].sum()
        if hasattr(os, "fork"):
            child = multiprocessing.get_context("fork").Process(target=lambda: data[4000:])
            child.start()
            child.join(60)
            web.reset()
            assert np.array_equal(data[:], noise(rows=ROWS))
            assert sent(web) == 0


def test_another_process_opens_an_hdf5_file_in_one_request(web, example_file, cache):
    shutil.copy(example_file, web.root)
    url = f"{web.url}/{example_file.name}"
    with open_nwb(url, cache=cache) as io:
        total = io.read().acquisition["lfp"].data[:100].sum()
    web.reset()
    opening = f"hdmf_zarr.open_nwb({url!r}, cache={str(cache)!r})"
    program = f"import hdmf_zarr; io = {opening}; print(io.read().acquisition['lfp'].data[:100].sum())"
    assert float(subprocess.run([sys.executable, "-c", program], capture_output=True).stdout) == total
    assert [request.sent_bytes for request in web.requests] == [1]


def test_a_second_epoch_of_windows_fetches_nothing(web, example_store, cache):
    options = {"series": ["lfp"], "duration": 1.0, "output": "numpy"}
    local = NWBWindowReader(example_store, **options)
    reader = NWBWindowReader(f"{web.url}/{example_store.name}", cache=cache, **options)
    for seed in range(2):
        web.reset()
        worker = pickle.loads(pickle.dumps(reader))
        for number in np.random.default_rng(seed).permutation(len(local)).tolist():
            assert np.array_equal(worker[number][0]["lfp"], local[number][0]["lfp"])
        assert (sent(web) == 0) == bool(seed)


def test_a_second_epoch_of_samples_fetches_nothing(bucket, tmp_path, cache):
    for seed in range(3):
        zarr.create_group(tmp_path / f"{seed}.zarr")["x"] = noise(seed)
    url = bucket.put("samples", tmp_path)
    reader = ZarrReader(url, output="numpy", cache=cache)
    for is_known in False, True:
        bucket.front.reset()
        worker = pickle.loads(pickle.dumps(reader))
        assert all(np.array_equal(worker[seed][0]["x"], noise(seed)) for seed in range(3))
        assert (sent(bucket.front) < 20_000) == is_known
