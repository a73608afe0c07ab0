import multiprocessing
import os

import numpy as np
import pytest

from hdmf_zarr.errors import StorageError
from hdmf_zarr.places.opening import open_place
from hdmf_zarr.places.remote import relay

DATA = np.random.default_rng(0).bytes(1 << 20)


@pytest.fixture
def served(bucket):
    bucket.put("key", DATA)
    return open_place(bucket.url)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", ["bucket", "web"])
def test_a_forked_child_reads_and_its_parent_goes_on(served, bucket, web, kind):
    if kind == "web":
        (web.root / "key").write_bytes(DATA)
        served = open_place(web.url)
    assert served.read("key") == DATA
    for server in web, bucket.front:
        server.fail(403, "secret")

    def in_child():
        assert served.read_many(["key", "absent"] * 4) == [DATA, None] * 4
        with pytest.raises(StorageError, match="403"):
            served.read("secret")
        assert (relay._ThisProcess.relay is None) == (kind == "web")

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0
    assert served.read("key", 1, 2) == DATA[1:3]


def test_a_relay_that_has_ended_is_replaced(served, monkeypatch):
    monkeypatch.setattr(relay._ThisProcess, "needs_relay", True)
    monkeypatch.setattr(relay._ThisProcess, "relay", None)
    for start in 0, 5:
        assert served.read("key", start, 5) == DATA[start : start + 5]
        process = relay._ThisProcess.relay._process
        process.kill()
        process.wait()
