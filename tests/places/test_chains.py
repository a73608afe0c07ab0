"""fsspec's chained URLs."""

import shutil

import pytest
import zarr

from hdmf_zarr import convert, verify
from tests.servers.files import holds_noise, small_file


@pytest.fixture
def session(tmp_path):
    for name in "a.zarr", "a.zarr.zip":
        convert(small_file(tmp_path / "a.nwb"), tmp_path / name, shard_bytes=100_000)


@pytest.mark.parametrize("name", ["a.nwb", "a.zarr", "a.zarr.zip"])
@pytest.mark.parametrize("link", ["simplecache", "filecache", "blockcache"])
def test_a_caching_link_keeps_what_a_web_server_sends(web, session, tmp_path, link, name):
    options = {link: {"cache_storage": str(tmp_path / "cache")}, "http": {"headers": {"X-Token": "t"}}}
    convert(f"{link}::{web.url}/{name}", tmp_path / "out", storage_options=options)
    assert holds_noise(tmp_path / "out")
    web.reset()
    assert holds_noise(f"{link}::{web.url}/{name}", storage_options=options)
    assert {(request.sent_bytes <= 1, request.headers["x-token"]) for request in web.requests} == {(True, "t")}
    assert holds_noise(f"{link}::{web.url}/{name}")


@pytest.mark.parametrize("is_nested", [True, False])
def test_a_bucket_behind_one_is_written_and_never_stale(bucket, tmp_path, is_nested):
    url, storage = f"simplecache::{bucket.url}/a.zarr", {"cache_storage": [str(tmp_path / "cache")]}
    own = bucket.options | {"token": "a-session"}
    options = {"s3": own, "simplecache": storage} if is_nested else storage | {"target_options": own}
    for seed in range(2):
        convert(small_file(tmp_path / "a.nwb", seed), url, storage_options=options, overwrite=True, shard_bytes=100_000)
        assert holds_noise(url, seed, storage_options=options)
    assert verify(url, storage_options=options) == []
    assert all(request.headers["x-amz-security-token"] == "a-session" for request in bucket.front.requests)


@pytest.mark.parametrize("name", ["a.nwb", "a.zarr"])
@pytest.mark.parametrize("links", ["zip://{}::", "tar://{}::", "zip://{}::simplecache::", "simplecache::zip://{}::"])
def test_other_chains_go_through_fsspec(web, session, tmp_path, tmp_path_factory, links, name):
    pytest.importorskip("aiohttp")
    kind = "tar" if "tar" in links else "zip"
    shutil.move(shutil.make_archive(tmp_path_factory.mktemp("made") / "all", kind, tmp_path, name), tmp_path)
    assert holds_noise(f"{links.format(name)}{web.url}/all.{kind}?token=SECRET", cache=tmp_path / "cache")
    assert {request.query for request in web.requests} == {"token=SECRET"}


def test_a_zarr_store_over_such_a_link_reads_shards(bucket, session, tmp_path):
    pytest.importorskip("s3fs")
    options = {"s3": bucket.options | {"asynchronous": True}, "simplecache": {"cache_storage": str(tmp_path / "cache")}}
    url = f"simplecache::{bucket.put('a.zarr', tmp_path / 'a.zarr')}"
    assert holds_noise(zarr.storage.FsspecStore.from_url(url, options, read_only=True))
