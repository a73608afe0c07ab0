import pytest

from hdmf_zarr.errors import NotFoundError, StorageError
from hdmf_zarr.places import opening as files
from hdmf_zarr.places.opening import open_place
from hdmf_zarr.places.remote import service
from hdmf_zarr.places.remote.retries import RequestError
from hdmf_zarr.places.urls import parse_url


def test_a_missing_bucket_is_not_a_missing_key(bucket):
    with pytest.raises(StorageError, match="NoSuchBucket"):
        open_place("s3://absent-bucket/a").read("key")
    with pytest.raises(NotFoundError, match="NoSuchBucket"):
        open_place("s3://absent-bucket/a").write("key", [])


def test_a_request_that_cannot_be_repeated_is_made_once(web):
    web.fail(503)
    with pytest.raises(RequestError, match=f"cannot fetch {web.url}/key: .*503"):
        files.service_for(parse_url(web.url), None).call("fetch", "key", "get", "key", None, can_repeat=False)
    assert len(web.requests) == 1


def test_only_the_statuses_named_are_passed_over():
    with service.unless(404):
        raise RequestError.of("missing", 404)
    with pytest.raises(RequestError, match="refused"), service.unless(404):
        raise RequestError.of("refused", 403)
