import pytest

from hdmf_zarr.errors import StorageError
from hdmf_zarr.places.opening import open_place
from tests.servers.certificates import self_signed
from tests.servers.web import WebServer


def test_a_timeout_is_not_a_missing_key(bucket):
    bucket.front.fail("stall")
    with pytest.raises(StorageError, match="timed out"):
        open_place(bucket.url, {"timeout": 0.05, "retries": 1}).read("key")


@pytest.mark.parametrize("fault", [429, 503, "reset", "short"])
def test_a_passing_fault_is_retried(bucket, fault):
    bucket.put("key", b"0123456789")
    bucket.front.fail(fault, times=2)
    assert open_place(bucket.url).read("key", 2, 6) == b"234567"


def test_no_error_shows_a_credential(bucket):
    options = bucket.options | {"token": "SECRET-TOKEN", "retries": 0}
    for fault in 403, 503, "reset", 302:
        bucket.front.reset()
        bucket.front.fail(fault, body=b"<Error><Token>SECRET-TOKEN</Token></Error>")
        with pytest.raises(StorageError) as raised:
            open_place(bucket.url, options).read("key")
        assert "SECRET" not in str(raised.value)


def test_a_gateway_that_sends_part_of_a_range_is_asked_for_all(bucket):
    bucket.put("key", b"0123456789")
    bucket.front.fail(206, times=1, body=b"23", headers={"content-range": "bytes 2-3/10"})
    assert open_place(bucket.url).read("key", 2, 6) == b"234567"


@pytest.mark.parametrize("is_authority", [False, True])
def test_a_certificate_is_trusted_or_refused_at_once_with_the_cause(bucket, tmp_path, is_authority):
    bucket.put("key", b"data")
    certificate, context = self_signed(tmp_path, is_authority=is_authority)
    with WebServer(upstream=bucket.front.upstream, tls=context) as server:
        with pytest.raises(StorageError, match="certificate is not trusted"):
            open_place(bucket.url, {"endpoint_url": server.url}).read("key")
        assert server.connections == 1
        place = open_place(bucket.url, {"client_kwargs": {"endpoint_url": server.url, "verify": certificate}})
        if is_authority:
            with pytest.raises(StorageError, match="CA:TRUE"):
                place.read("key")
        else:
            assert place.read("key") == b"data"


def test_a_key_that_a_batch_did_not_delete_is_an_error(bucket):
    bucket.put("a/b", b"")
    refusal = (
        b"<DeleteResult><Error><Key>a/b</Key><Code>AccessDenied</Code><Message>No</Message></Error></DeleteResult>"
    )
    bucket.front.fail(200, method="POST", body=refusal)
    with pytest.raises(StorageError, match="AccessDenied"):
        open_place(bucket.url).delete_all("a/")
