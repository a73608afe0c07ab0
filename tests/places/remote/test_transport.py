import gzip
import pickle
import traceback

import numpy as np
import pytest

from hdmf_zarr.errors import StorageError
from hdmf_zarr.places.opening import open_file, open_place
from tests.servers.web import WebServer

DATA = np.random.default_rng(0).bytes(1 << 20)
SPANS = [(0, None), (0, 1), (3, 5), (7, None), (8, 99), (10, 1), (99, None), (-4, None), (-99, None), (-4, 2), (2, 0)]


@pytest.fixture
def served(web, tmp_path):
    (tmp_path / "key").write_bytes(DATA)
    return open_place(web.url)


def test_a_timeout_is_not_a_missing_key(served, web):
    web.fail("stall")
    with pytest.raises(StorageError, match="timed out"):
        open_place(web.url, {"timeout": 0.05, "retries": 1}).read("key")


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


def test_a_key_that_a_batch_did_not_delete_is_an_error(bucket):
    bucket.put("a/b", b"")
    refusal = (
        b"<DeleteResult><Error><Key>a/b</Key><Code>AccessDenied</Code><Message>No</Message></Error></DeleteResult>"
    )
    bucket.front.fail(200, method="POST", body=refusal)
    with pytest.raises(StorageError, match="AccessDenied"):
        open_place(bucket.url).delete_all("a/")
