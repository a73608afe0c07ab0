import os
import traceback

import numpy as np
import pytest

from hdmf_zarr.errors import StorageError
from hdmf_zarr.places.opening import open_file, open_place
from hdmf_zarr.places.remote import retries
from tests.servers.certificates import self_signed
from tests.servers.web import WebServer

DATA = np.random.default_rng(0).bytes(1 << 20)


@pytest.fixture
def served(web, tmp_path):
    (tmp_path / "key").write_bytes(DATA)
    return open_place(web.url)


def test_a_timeout_is_not_a_missing_key(served, web):
    web.fail("stall")
    with pytest.raises(StorageError, match="timed out"):
        open_place(web.url, {"timeout": 0.05, "retries": 1}).read("key")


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


def test_no_credential_follows_a_redirect_to_another_server(web, served, tmp_path):
    url = web.url.replace("//", "//me:SECRET@") + "/download?token=SECRET"
    options = {"headers": {"X-Api-Key": "SECRET", "Cookie": "SECRET"}, "params": {"key": "SECRET"}}
    with WebServer(tmp_path) as other:
        web.fail(307, "download", headers={"location": "/moved"})
        web.fail(302, "moved", headers={"location": f"{other.url}/key"})
        assert open_file(url, options).read(600_000, 4) == DATA[600_000:][:4]
        assert [request.headers["x-api-key"] for request in web.requests] == ["SECRET"] * 2
        assert [request.query for request in other.requests] == [""] * 2
        names = {name for request in other.requests for name in request.headers}
        assert names == {"host", "range", "accept", "accept-encoding", "user-agent"}


@pytest.mark.parametrize(("target", "cause"), [("/key", "more than 10 times"), ("file:///key", "not a URL of a web")])
def test_a_redirect_that_leads_nowhere_is_an_error(web, served, target, cause):
    web.fail(302, headers={"location": target})
    with pytest.raises(StorageError, match=cause):
        served.read("key")


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("wait", ["7", "Sun, 06 Nov 1994 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"])
def test_retry_after_is_waited_for(web, served, monkeypatch, status, wait):
    delays = []
    monkeypatch.setattr(retries, "time", type("Clock", (), {"sleep": delays.append}))
    monkeypatch.setattr(web.RequestHandlerClass, "date_time_string", lambda *_: "Sun, 06 Nov 1994 08:49:30 GMT")
    web.fail(status, times=1, headers={"retry-after": wait})
    assert served.read("key", 0, 4) == DATA[:4]
    assert delays == [pytest.approx(7.001, abs=0.001)]


def test_too_long_a_wait_is_an_error_at_once(web, served):
    web.fail(429, headers={"retry-after": "86400"})
    with pytest.raises(StorageError, match="wait for 86400 s"):
        served.read("key")


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
@pytest.mark.parametrize("is_authority", [False, True])
def test_a_certificate_is_trusted_on_request_and_otherwise_refused_at_once(served, tmp_path, monkeypatch, is_authority):
    certificate, context = self_signed(tmp_path, is_authority=is_authority)
    with WebServer(tmp_path, tls=context) as server:
        for trust in certificate, False:
            assert open_place(server.url, {"ssl": trust}).read("key") == DATA
        server.connections = 0
        with pytest.raises(StorageError, match=r"certificate is not trusted: self.signed"):
            open_file(f"{server.url}/key")
        assert server.connections == 1
        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        assert open_file(f"{server.url}/key").size == len(DATA)


def test_a_certificate_for_another_host_is_refused(served, tmp_path):
    certificate, context = self_signed(tmp_path, names="DNS:other.example")
    with WebServer(tmp_path, tls=context) as server, pytest.raises(StorageError, match="not valid for"):
        open_place(server.url, {"ssl": certificate}).read("key")


@pytest.mark.parametrize(("excluded", "is_proxied"), [("", True), ("127.0.0.1", False), ("a, 127.0.0.0/8", False)])
def test_the_proxy_of_the_environment_is_used(web, served, tmp_path, monkeypatch, excluded, is_proxied):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with WebServer(tmp_path) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:pass@"))
        monkeypatch.setenv("no_proxy", excluded)
        assert served.read("key", 0, 4) == DATA[:4]
        assert [request.headers["proxy-authorization"] for request in proxy.requests] == is_proxied * [
            "Basic bWU6cGFzcw=="
        ]
        assert len(web.requests) == (not is_proxied)


def test_a_connection_serves_many_requests_and_places(served, web):
    web.fail(404, "absent", body=b"a page that says so")
    for key in "key", "absent", "key":
        open_place(web.url).read(key, 0, 4)
        open_place(web.url).read(key)
    assert web.connections == 1
