import json
import pickle

import pytest

from hdmf_zarr.errors import ForbiddenLocationError
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import absolute_source, canonical, join_location, relative_source, split_location
from hdmf_zarr.places.remote.options import connection_for
from hdmf_zarr.places.urls import parse_url


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("S3://bucket/a b/c?d#e/", "s3://bucket/a b/c?d#e"),
        ("s3://key:SECRET@bucket/a", "s3://bucket/a"),
        ("https://me:SECRET@Host.example/a/../b/?X-Amz-Signature=SECRET#top", "https://host.example/b"),
        ("https://host.example/get?token=SECRET&id=5", "https://host.example/get?id=5"),
        ("https://host.example/a/%2E%2e\\b", "https://host.example/b"),
        ("abfs://box@account.dfs.example/a?sv=1&sig=SECRET", "abfs://box@account.dfs.example/a"),
        ("simplecache::https://me:SECRET@host.example/a?key=SECRET", "simplecache::https://host.example/a"),
    ],
)
def test_a_location_has_one_spelling_and_no_credentials(given, expected):
    location = canonical(given)
    assert location == canonical(str(location)) == expected
    assert "SECRET" not in repr(location) + json.dumps(location)
    assert ("SECRET" in pickle.loads(pickle.dumps(location)).revealed()) == ("SECRET" in given)


def test_neighbours_keep_the_credentials_and_links_do_not():
    store = canonical("https://host.example/a/b.zarr?sig=SECRET")
    folder, name = split_location(store)
    assert join_location(folder, name).revealed() == store.revealed()
    assert absolute_source("../c.zarr", store).revealed() == "https://host.example/a/c.zarr"
    assert absolute_source("../../../../c", "s3://bucket/a") == "s3://bucket/c"
    assert relative_source("s3://bucket/a/c#1.zarr", "s3://bucket/a/b.zarr") == "../c#1.zarr"


@pytest.mark.parametrize(
    ("holder", "target"),
    [
        ("s3://bucket/a", "/data/private"),
        ("s3://bucket/a", "file:///data/private"),
        ("s3://bucket/a", "s3://other/a"),
        ("s3://bucket/a", "/data/shared/../private"),
        ("s3://bucket/a", "/data/shared-not"),
        ("https://host.example/a", "http://host.example/a"),
        ("https://host.example/a", "https://host.example:8443/a"),
        ("https://host.example/a", "https://host.example@other.example/a"),
        ("https://host.example/a", "https://other.example\\@host.example/a"),
        ("https://host.example/a", "https://other.example/shared/%2e%2e/private"),
        ("simplecache::s3://bucket/a", "simplecache::file:///data/private"),
        ("ftp://host.example/a", "ftp://host.example/a::file:///data/private"),
        ("store://anything", "/data/private"),
    ],
)
def test_a_remote_store_reaches_only_what_is_allowed(holder, target):
    with pytest.raises(ForbiddenLocationError, match="allowed_locations"):
        Access.of(None, ["/data/shared", "https://other.example/shared"]).onward(holder, target)


def test_credentials_go_on_to_the_same_service_only():
    access = Access.of({"secret": "SECRET"}, ["s3://other", "https://other.example"])
    assert "SECRET" not in repr(access)
    assert access.onward("s3://bucket/a", "s3://bucket/b").storage_options
    assert access.onward("s3://bucket/a", "s3://other/b").storage_options
    assert access.onward("s3://bucket/a", "https://other.example/b").storage_options is None
    assert access.onward("https://host.example/a", "https://other.example/b").storage_options is None


@pytest.mark.parametrize(
    ("url", "options", "config"),
    [
        ("s3://b/a", {"anon": True, "default_fill_cache": False}, {"skip_signature": True}),
        (
            "s3://b/a",
            {"requester_pays": True, "token": "t", "client_kwargs": {"region_name": "r", "aws_access_key_id": "k"}},
            {"request_payer": True, "session_token": "t", "region": "r", "access_key_id": "k"},
        ),
        ("gs://b/a", {"token": "anon", "project": "p"}, {"skip_signature": True}),
        ("gs://b/a", {"token": "key.json"}, {"application_credentials": "key.json"}),
        (
            "az://b/a",
            {"connection_string": "AccountName=n;AccountKey=k==;"},
            {"account_name": "n", "account_key": "k=="},
        ),
        ("https://host.example/a", {"key": "k", "secret": "s"}, {}),
    ],
)
def test_options_are_translated(url, options, config):
    connection = connection_for(parse_url(url), options)
    assert (connection.config, connection.untranslated) == (config, [])
