"""Keys and files behind a URL, with the faults that networks have."""

import gzip
import multiprocessing
import os
import pickle
import traceback

import numpy as np
import pytest
import zarr

from hdmf_zarr.errors import NotFoundError, ReadOnlyError, SourceError, StorageError, StoreChangedError
from hdmf_zarr.formats.zarr3.catalog import read_catalog
from hdmf_zarr.places import opening as files
from hdmf_zarr.places.opening import open_file, open_place
from hdmf_zarr.places.remote import file as remote_file
from hdmf_zarr.places.remote import place as remote
from hdmf_zarr.places.remote import retries, service
from hdmf_zarr.runtime.threads import run_parallel
from tests.servers.web import WebServer

DATA = np.random.default_rng(0).bytes(1 << 20)
TRANSIENT = [429, 500, 503, "reset", "short"]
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


@pytest.mark.parametrize("fault", TRANSIENT)
def test_a_passing_fault_is_retried_and_a_lasting_one_names_the_url(served, web, fault, monkeypatch):
    web.fail(fault, times=3)
    assert served.read("key", 5, 100) == DATA[5:105]
    web.reset()
    web.fail(fault)
    delays = []
    monkeypatch.setattr(retries, "time", type("Clock", (), {"sleep": delays.append}))
    with pytest.raises(StorageError, match=f"cannot read {web.url}/key: "):
        served.read("key")
    assert len(delays) == retries.RETRIES
    assert delays == sorted(delays)
    assert delays[-1] > 10 * delays[0]


@pytest.mark.parametrize("fault", [401, 403])
def test_a_refusal_is_final_and_is_not_a_missing_key(served, web, fault):
    web.fail(fault)
    with pytest.raises(StorageError, match=str(fault)):
        served.read("key")
    assert len(web.requests) == 1


def test_a_timeout_is_not_a_missing_key(served, web):
    web.fail("stall")
    with pytest.raises(StorageError, match="timed out"):
        open_place(web.url, {"timeout": 0.05, "retries": 1}).read("key")


def test_a_file_is_read_by_merged_ranges_of_one_version(served, web, tmp_path):
    file = pickle.loads(pickle.dumps(open_file(f"{web.url}/key")))
    assert (file.size, bool(file.etag)) == (len(DATA), True)
    web.reset()
    offsets = np.array([1_000_000, 300_000, 310_000, 1_001_000])
    assert list(map(bytes, file.read_ranges(offsets, np.full(4, 50)))) == [DATA[at : at + 50] for at in offsets]
    assert len(web.requests) == 2
    with pytest.raises(SourceError, match="truncated"):
        file.read(len(DATA) - 1, 2)
    for other in DATA[::-1], b"short":
        (tmp_path / "key").write_bytes(other)
        with pytest.raises(StoreChangedError):
            file.read(500_000, 10)
    assert open_file(f"{web.url}/absent") is None


def test_without_ranges_a_file_is_fetched_once_or_refused(served, web, monkeypatch):
    web.honours_ranges = False
    file = open_file(f"{web.url}/key")
    assert [file.read(at, 9) for at in (400_000, 900_000)] == [DATA[400_000:][:9], DATA[900_000:][:9]]
    assert len(web.requests) == 2
    monkeypatch.setattr(remote_file, "MAX_WHOLE_FILE_BYTES", 1000)
    with pytest.raises(StorageError, match="ignores range requests"):
        open_file(f"{web.url}/key")


def test_what_a_server_compresses_is_unpacked(served, web):
    """A file that is stored with Content-Encoding comes so whatever is asked for, and ranges count its packed bytes."""
    assert served.read("key", 0, 1) == DATA[:1]
    assert web.requests[0].headers["accept-encoding"] == "identity"
    text = b"0123456789" * 100
    (web.root / "packed").write_bytes(gzip.compress(text))
    web.encodings = {"/packed": "gzip", "/key": "aws-chunked"}
    for start, size in *SPANS, (900, 5):
        assert served.read("packed", start, size) == text[start:][:size]
    file = pickle.loads(pickle.dumps(open_file(f"{web.url}/packed")))
    assert (file.size, file.read(995, 5)) == (1000, b"56789")
    assert served.read("key", 5, 5) == DATA[5:10]
    assert web.requests[-1].sent_bytes == 5
    for coding in "gzip", "br":
        web.encodings = {"/key": coding}
        with pytest.raises(StorageError, match=f"Content-Encoding {coding}"):
            served.read("key")


def test_a_url_that_is_signed_for_get_needs_no_head(served, web, tmp_path):
    web.fail(403, method="HEAD")
    (tmp_path / "empty").touch()
    assert open_file(f"{web.url}/empty").size == 0
    assert served.read("empty", 0, 1) == served.read("key", 5, 0) == b""


def test_a_web_server_is_only_read(served):
    with pytest.raises(ReadOnlyError):
        served.write("key", [b""])


def test_credentials_reach_the_server_and_no_error(web, served):
    url = web.url.replace("//", "//me:SECRET-1@") + "?signature=SECRET-2"
    storage = open_place(url, {"client_kwargs": {"headers": {"X-Token": "SECRET-3"}}})
    assert storage.read("key", 0, 4) == DATA[:4]
    (request,) = web.requests
    assert (request.query, request.headers["x-token"]) == ("signature=SECRET-2", "SECRET-3")
    assert request.headers["authorization"] == "Basic bWU6U0VDUkVULTE="
    for fault in 403, 503, "reset", "short", 302:
        web.reset()
        web.fail(fault, body=b"<Error><Token>SECRET-3</Token></Error>")
        with pytest.raises(StorageError) as raised:
            storage.read("key")
        assert "SECRET" not in "".join(traceback.format_exception(raised.value)) + repr(vars(storage))


def test_a_redirect_is_followed_without_the_password(web, served, tmp_path):
    with WebServer(tmp_path) as other:
        web.fail(302, headers={"location": f"{other.url}/key"})
        assert open_file(f"{web.url}/download", {"auth": ("me", "SECRET")}).read(600_000, 4) == DATA[600_000:][:4]
        assert not any("authorization" in request.headers for request in other.requests)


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


def test_a_key_that_a_batch_did_not_delete_is_an_error(bucket):
    bucket.put("a/b", b"")
    refusal = (
        b"<DeleteResult><Error><Key>a/b</Key><Code>AccessDenied</Code><Message>No</Message></Error></DeleteResult>"
    )
    bucket.front.fail(200, method="POST", body=refusal)
    with pytest.raises(StorageError, match="AccessDenied"):
        open_place(bucket.url).delete_all("a/")


def test_an_upload_is_retried_through_faults_of_several_kinds(bucket):
    bucket.front.fail(503, method="PUT", times=1)
    bucket.front.fail(400, method="PUT", times=1, body=b"<Error><Code>RequestTimeout</Code></Error>")
    open_place(bucket.url).write("a", [b"a"])
    assert bucket.get("a") == b"a"


def test_a_listing_of_over_a_thousand_keys(bucket):
    keys = [f"{number:04}" for number in range(1010)]
    run_parallel(lambda key: bucket.put(f"store/{key}", b""), keys, 4)
    storage = open_place(f"{bucket.url}/store")
    bucket.front.fail(503, times=2, after=2)
    assert [key for key, _ in storage.list("")] == keys
    assert sorted(storage.children("")[1]) == keys
    storage.delete_all("")
    assert bucket.keys() == []


@pytest.mark.parametrize("fault", [429, 503, "reset"])
def test_uploads_are_retried(bucket, fault):
    storage = open_place(bucket.url)
    bucket.front.fail(fault, method="PUT", times=2)
    storage.write("a", iter([DATA]))
    assert bucket.get("a") == DATA
    bucket.front.fail(fault, method="PUT")
    with pytest.raises(StorageError, match=f"cannot write {bucket.url}/b: "):
        storage.write("b", [DATA])
    assert len(bucket.front.paths("PUT")) == 3 + 1 + retries.RETRIES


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


def test_a_missing_bucket_is_not_a_missing_key(bucket):
    with pytest.raises(StorageError, match="NoSuchBucket"):
        open_place("s3://absent-bucket/a").read("key")
    with pytest.raises(NotFoundError, match="NoSuchBucket"):
        open_place("s3://absent-bucket/a").write("key", [])


def test_an_option_that_cannot_be_honoured_is_refused_by_name(bucket, monkeypatch):
    def without_s3fs(*arguments):
        raise ImportError("Install s3fs")

    monkeypatch.setattr(files, "filesystem_for", without_s3fs)
    with pytest.raises(ValueError, match=r"s3_additional_kwargs\.ACL"):
        open_place(bucket.url, {"s3_additional_kwargs": {"ACL": "private"}})


def test_without_obstore_the_error_names_the_extra(web, monkeypatch):
    monkeypatch.setattr(service, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="`remote`"):
        open_place(web.url)


def test_other_schemes_go_through_fsspec(tmp_path):
    url = f"memory://{tmp_path.name}"
    open_place(url).write("a/b", [b"0123456789"])
    assert open_place(url).read("a/b", -4) == open_file(f"{url}/a/b").read(6, 4) == b"6789"
    assert open_file(f"{url}/a") is None


def test_a_zarr_store_on_a_network_is_not_taken_for_a_path(web):
    from obstore.store import HTTPStore

    store = zarr.storage.ObjectStore(HTTPStore(f"{web.url}/a?key=SECRET"), read_only=True)
    storage = open_place(zarr.storage.WrapperStore(store))
    assert storage.traits.is_remote
    assert storage.location.startswith("store://")
    assert "SECRET" not in storage.location


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_reads_and_its_parent_goes_on(served, web):
    assert served.read("key") == DATA
    web.fail(403, "secret")

    def in_child():
        assert served.read_many(["key", "absent"] * 4) == [DATA, None] * 4
        with pytest.raises(StorageError, match="403"):
            served.read("secret")

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0
    assert served.read("key", 1, 2) == DATA[1:3]


def test_a_journal_that_does_not_come_is_not_taken_for_none(web, tmp_path):
    zarr.create_group(tmp_path)
    web.fail(503, "commit")
    with pytest.raises(StorageError, match="503"):
        read_catalog(open_place(web.url))
