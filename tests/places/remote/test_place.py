"""Keys behind a URL, with the faults that networks have."""

import pickle

import numpy as np
import pytest
import zarr

from hdmf_zarr import convert, index_hdf5
from hdmf_zarr.errors import HdmfZarrError, ReadOnlyError, SourceError, StorageError
from hdmf_zarr.formats.zarr3.catalog import read_catalog
from hdmf_zarr.places.opening import open_file, open_place
from hdmf_zarr.places.remote import place as remote
from hdmf_zarr.runtime.threads import run_parallel
from tests.servers.files import holds_noise, small_file

DATA = np.random.default_rng(0).bytes(1 << 20)
SPANS = [(0, None), (0, 1), (3, 5), (7, None), (8, 99), (10, 1), (99, None), (-4, None), (-99, None), (-4, 2), (2, 0)]


@pytest.fixture
def served(web, tmp_path):
    (tmp_path / "key").write_bytes(DATA)
    return open_place(web.url)


@pytest.mark.parametrize("kind", ["http", "http without ranges", "s3", "gs", "az"])
def test_reads_are_those_of_a_disk(kind, web, tmp_path, request):
    (tmp_path / "box/store").mkdir(parents=True)
    keys = {"a": b"0123456789", "empty": b"", "odd %41#?é +": b"0123456789"}
    for key, data in keys.items():
        (tmp_path / "box/store" / key).write_bytes(data)
    web.honours_ranges = kind != "http without ranges"
    url, options = {
        "gs": ("gs://box/store", {"token": "anon", "endpoint_url": web.url}),
        "az": ("az://box/store", {"anon": True, "account_name": "account", "endpoint": web.url}),
    }.get(kind, (f"{web.url}/box/store", None))
    if kind == "s3":
        url = request.getfixturevalue("bucket").put("store", tmp_path / "box/store")
    storage, disk = pickle.loads(pickle.dumps(open_place(url, options))), open_place(tmp_path / "box/store")
    for key in [*keys, "absent"]:
        assert [storage.read(key, *span) for span in SPANS] == [disk.read(key, *span) for span in SPANS]


def test_a_web_server_is_only_read(served):
    with pytest.raises(ReadOnlyError):
        served.write("key", [b""])


def test_writing_listing_and_deleting(bucket):
    storage = open_place(f"{bucket.url}/a b/store", bucket.options)
    bucket.put("a b/store-not/x", b"")
    for key in "x", "g/é%41", "g/h/y":
        storage.write(key, [b"ab", memoryview(b"c")])
    storage.promote("x", "g/z")
    storage.promote("absent", "g/z")
    assert sorted(storage.list("g/")) == [("g/h/y", 3), ("g/z", 3), ("g/é%41", 3)]
    assert storage.folders("") == {"g"}
    storage.delete("absent")
    storage.delete_all("g/")
    assert bucket.keys() == ["a b/store-not/x", "a b/store/x"]


@pytest.mark.parametrize("old", [b"old", b"longer", None])
def test_a_copy_that_fails_inside_a_200_is_made_good(bucket, old):
    storage = open_place(f"{bucket.url}/store")
    if old:
        storage.write("target", [old])
    storage.write("source", [b"new"])
    bucket.front.fail(200, method="PUT", times=1, body=b"<Error><Code>ServiceUnavailable</Code></Error>")
    storage.promote("source", "target")
    assert bucket.get("store/target") == b"new"


def test_only_what_is_too_large_for_the_service_to_copy_is_fetched(bucket, monkeypatch):
    monkeypatch.setattr(remote, "_MAX_REQUEST_BYTES", len(DATA) - 1)
    storage = open_place(f"{bucket.url}/store")
    for name, data in ("small", DATA[1:]), ("large", DATA):
        storage.write(name, [data])
        storage.promote(name, f"{name} copy")
        assert bucket.get(f"store/{name} copy") == data
    copied = [request.path for request in bucket.front.requests if "x-amz-copy-source" in request.headers]
    assert copied == [f"/{bucket.name}/store/small copy"]
    assert bucket.front.paths("GET") == [f"/{bucket.name}/store/large"]


def test_parts_grow_so_that_there_are_not_too_many(bucket, monkeypatch):
    monkeypatch.setattr(remote, "_MAX_PARTS", 2)
    open_place(bucket.url).write_large("large", [DATA] * 17, 17 << 20)
    assert len(bucket.front.paths("PUT")) == 2
    assert bucket.get("large") == DATA * 17


def test_a_name_may_be_that_of_an_error(bucket):
    storage = open_place(bucket.url)
    storage.write("SlowDown/c.0", [DATA] * 9)
    storage.promote("SlowDown/c.0", "InternalError")
    storage.delete_all("SlowDown/")
    assert (bucket.keys(), bucket.get("InternalError")) == (["InternalError"], DATA * 9)


def test_a_listing_of_over_a_thousand_keys(bucket):
    keys = [f"{number:04}" for number in range(1010)]
    run_parallel(lambda key: bucket.put(f"store/{key}", b""), keys, 4)
    storage = open_place(f"{bucket.url}/store")
    bucket.front.fail(503, times=2, after=2)
    assert [key for key, _ in storage.list("")] == keys
    assert sorted(storage.children("")[1]) == keys
    storage.delete_all("")
    assert bucket.keys() == []


def test_a_large_object_streams_from_a_bucket_and_appears_whole_or_not_at_all(bucket):
    storage = open_place(bucket.url)
    storage.write("piece", [DATA])

    def pieces(error=None):
        yield from (storage.read("piece") for _ in range(17))
        if error:
            raise error

    with pytest.raises(SourceError, match="mine"):
        storage.write("large", pieces(SourceError("mine")))
    assert bucket.keys() == ["piece"]
    bucket.front.fail(503, method="PUT", times=1, after=1)
    storage.write("large", pieces())
    assert open_file(f"{bucket.url}/large").read(0, 17 << 20) == DATA * 17


def test_a_journal_that_does_not_come_is_not_taken_for_none(web, tmp_path):
    zarr.create_group(tmp_path)
    web.fail(503, "commit")
    with pytest.raises(StorageError, match="503"):
        read_catalog(open_place(web.url))


@pytest.mark.parametrize("refusal", [400, 405, 501])
def test_a_service_without_batched_deletes_is_asked_for_one_once(bucket, tmp_path, refusal):
    bucket.front.fail(refusal, method="POST", body=b"<Error><Code>NotImplemented</Code></Error>")
    for seed, rows in enumerate([450, 400]):
        convert(small_file(tmp_path / "a.nwb", seed, rows), f"{bucket.url}/a", overwrite=True, shard_bytes=0)
    assert holds_noise(f"{bucket.url}/a", seed=1)
    assert [key for key in bucket.keys("a") if ".hdmf-zarr" in key or "c.8.0" in key] == []
    assert len(bucket.front.paths("POST")) == 1
    bucket.front.fail(403, method="DELETE")
    with pytest.raises(StorageError, match="403"):
        open_place(bucket.url).delete_all("a/")


@pytest.mark.parametrize("name", ["a.nwb", "a.zarr.zip", "blob"])
def test_a_version_of_an_object_is_read_and_never_written(bucket, tmp_path, name):
    source = small_file(tmp_path / "a.nwb", rows=4000)
    if name.endswith(".zip"):
        convert(source, source := tmp_path / name)
    url = f"{bucket.url}/{name}?versionId={bucket.put_version(name, source.read_bytes())}"
    bucket.put(name, b"a later version")
    convert(url, tmp_path / "out", storage_options={"version_aware": True})
    assert holds_noise(tmp_path / "out", rows=4000)
    if name == "a.nwb":
        index_hdf5(url, tmp_path / "a.index")
        assert holds_noise(tmp_path / "a.index", rows=4000)
    with pytest.raises(HdmfZarrError):
        convert(tmp_path / "out", url, overwrite=True)
    assert bucket.keys() == [name]
    assert bucket.get(name) == b"a later version"


@pytest.mark.parametrize(
    ("url", "options", "query"),
    [
        ("gs://box/key?generation=7", {"token": "anon"}, "generation=7"),
        ("az://box/key?versionid=7", {"anon": True, "account_name": "lab"}, "versionid=7"),
    ],
)
def test_other_services_are_told_the_version(web, tmp_path, url, options, query):
    (tmp_path / "box").mkdir()
    (tmp_path / "box/key").write_bytes(DATA)
    file = open_file(url, options | {"endpoint_url" if url.startswith("gs") else "endpoint": web.url})
    assert file.read(900_000, 5) == DATA[900_000:][:5]
    assert [request.query for request in web.requests] == [query] * 2
