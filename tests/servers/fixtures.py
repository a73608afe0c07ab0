"""Fixtures for the servers. ``tests/conftest.py`` makes them known to every test."""

import os
from types import SimpleNamespace

import pytest

from hdmf_zarr.places.remote import retries
from tests.servers.s3 import ACCESS_KEY, SECRET_KEY, Bucket, S3Server
from tests.servers.web import WebServer


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY_SECONDS", 0.001)


@pytest.fixture
def web(tmp_path, quick_retries):
    """A ``WebServer`` for ``tmp_path``: the file ``tmp_path / "a"`` is at ``f"{web.url}/a"``."""
    pytest.importorskip("obstore")
    with WebServer(tmp_path) as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    pytest.importorskip("obstore")
    pytest.importorskip("moto")
    with S3Server() as server:
        yield server


@pytest.fixture
def bucket(s3_server, quick_retries, monkeypatch):
    """An empty ``Bucket``. The ``AWS_*`` variables lead to it too, so no client looks elsewhere for anything."""
    yield from _bucket_on(s3_server, monkeypatch)


@pytest.fixture
def seaweed_bucket(quick_retries, monkeypatch):
    """The same on SeaweedFS, whose conditional puts are atomic."""
    if not (url := os.environ.get("HDMF_ZARR_S3_URL")):
        pytest.skip("needs HDMF_ZARR_S3_URL, the address of what .ci/seaweedfs starts")
    yield from _bucket_on(SimpleNamespace(url=url), monkeypatch)


def _bucket_on(server, monkeypatch):
    made = Bucket(server)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_ENDPOINT_URL": made.front.url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": made.front.url,  # obstore does not know the variable above
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_CONFIG_FILE": os.devnull,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with made.front:
        yield made
