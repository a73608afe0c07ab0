import pytest

from hdmf_zarr.places import opening as files
from hdmf_zarr.places.opening import open_place
from hdmf_zarr.places.remote.options import connection_for
from hdmf_zarr.places.urls import parse_url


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


def test_an_option_that_cannot_be_honoured_is_refused_by_name(bucket, monkeypatch):
    def without_s3fs(*arguments):
        raise ImportError("Install s3fs")

    monkeypatch.setattr(files, "filesystem_for", without_s3fs)
    with pytest.raises(ValueError, match=r"s3_additional_kwargs\.ACL"):
        open_place(bucket.url, {"s3_additional_kwargs": {"ACL": "private"}})


def test_options_win_over_what_the_url_holds():
    connection = connection_for(parse_url("s3://k:s%2F@b/a"), {"key": "other", "secret": None})
    assert connection.config == {"access_key_id": "other", "secret_access_key": "s/"}


def test_parameters_join_the_query_and_seconds_become_milliseconds():
    connection = connection_for(parse_url("https://host.example/a?x=1"), {"params": {"y": "a b"}, "timeout": 1.5})
    assert (connection.root, connection.client["read_timeout"]) == ("https://host.example/a?x=1&y=a+b", "1500ms")


@pytest.mark.parametrize("options", [{"retries": "many"}, {"token": "browser"}, {"unheard_of": 1}])
def test_what_has_no_translation_is_noted(options):
    assert connection_for(parse_url("gs://b/a"), options).untranslated == list(options)


@pytest.mark.parametrize(
    ("url", "options", "endpoint"),
    [
        ("abfs://box@lab.dfs.core.windows.net/a", {}, None),
        ("abfs://box@lab.dfs.cloud.example/a", {}, "https://lab.blob.cloud.example"),
        ("az://box@lab.z1.blob.cloud.example:8443/a", {}, "https://lab.z1.blob.cloud.example:8443"),
        ("az://lab.blob.cloud.example/box/a", {}, "https://lab.blob.cloud.example"),
        ("az://box/a", {"account_host": "lab.blob.cloud.example"}, "https://lab.blob.cloud.example"),
        (
            "az://box/a",
            {"connection_string": "accountname=lab; EndpointSuffix=cloud.example;DefaultEndpointsProtocol=http"},
            "http://lab.blob.cloud.example",
        ),
        (
            "az://box/a",
            {"connection_string": "BlobEndpoint=https://own.example;AccountName=lab;EndpointSuffix=cloud.example"},
            "https://own.example",
        ),
    ],
)
def test_azure_is_reached_at_the_host_that_was_named(url, options, endpoint):
    connection = connection_for(parse_url(url), options)
    assert (connection.root, connection.config["account_name"], connection.untranslated) == ("box", "lab", [])
    assert connection.config.get("endpoint") == endpoint
