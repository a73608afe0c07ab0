import json
import pickle

import pytest

from hdmf_zarr.places.locations import absolute_source, canonical, join_location, relative_source, split_location


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("S3://bucket/a b/c?d#e/", "s3://bucket/a b/c?d#e"),
        ("s3://key:SECRET@bucket/a", "s3://bucket/a"),
        ("https://me:SECRET@Host.example/a/../b/?X-Amz-Signature=SECRET#top", "https://host.example/b"),
        ("https://host.example/get?token=SECRET&id=5", "https://host.example/get?id=5"),
        ("https://host.example/a/%2E%2e\\b", "https://host.example/b"),
        ("abfs://box@account.dfs.example/a?sv=1&sig=SECRET", "abfs://box@account.dfs.example/a"),
        ("az://account.blob.example/box/a", "az://box@account.blob.example/a"),
        ("az://box/a?sig=SECRET&versionid=1", "az://box/a?versionid=1"),
        ("zip://a.zarr::https://me:SECRET@host.example/a.zip?key=SECRET", "zip://a.zarr::https://host.example/a.zip"),
        ("zip://a::simplecache::s3://key:SECRET@bucket/a.zip", "zip://a::simplecache::s3://bucket/a.zip"),
        ("https://host.example/a::s3://b", "https://host.example/a::s3://b"),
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
