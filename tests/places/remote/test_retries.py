import random

import numpy as np
import pytest

from hdmf_zarr.errors import StorageError
from hdmf_zarr.places.opening import open_place
from hdmf_zarr.places.remote import retries
from hdmf_zarr.places.remote.retries import RequestError, retrying

DATA = np.random.default_rng(0).bytes(1 << 20)
TRANSIENT = [429, 500, 503, "reset", "short"]


@pytest.fixture
def served(web, tmp_path):
    (tmp_path / "key").write_bytes(DATA)
    return open_place(web.url)


@pytest.mark.parametrize("fault", TRANSIENT)
def test_a_passing_fault_is_retried_and_a_lasting_one_names_the_url(served, web, fault, monkeypatch):
    web.fail(fault, times=3)
    assert served.read("key", 5, 100) == DATA[5:105]
    web.reset()
    web.fail(fault)
    delays = []
    monkeypatch.setattr(retries, "time", type("Clock", (), {"sleep": delays.append}))
    with pytest.raises(StorageError, match=f"cannot read {web.url}/key: "):
        served.read("key")
    assert len(delays) == retries.RETRIES
    assert delays == sorted(delays)
    assert delays[-1] > 10 * delays[0]


@pytest.mark.parametrize("fault", [401, 403])
def test_a_refusal_is_final_and_is_not_a_missing_key(served, web, fault):
    web.fail(fault)
    with pytest.raises(StorageError, match=str(fault)):
        served.read("key")
    assert len(web.requests) == 1


def test_an_upload_is_retried_through_faults_of_several_kinds(bucket):
    bucket.front.fail(503, method="PUT", times=1)
    bucket.front.fail(400, method="PUT", times=1, body=b"<Error><Code>RequestTimeout</Code></Error>")
    open_place(bucket.url).write("a", [b"a"])
    assert bucket.get("a") == b"a"


@pytest.mark.parametrize("fault", [429, 503, "reset"])
def test_uploads_are_retried(bucket, fault):
    storage = open_place(bucket.url)
    bucket.front.fail(fault, method="PUT", times=2)
    storage.write("a", iter([DATA]))
    assert bucket.get("a") == DATA
    bucket.front.fail(fault, method="PUT")
    with pytest.raises(StorageError, match=f"cannot write {bucket.url}/b: "):
        storage.write("b", [DATA])
    assert len(bucket.front.paths("PUT")) == 3 + 1 + retries.RETRIES


def test_delays_have_a_ceiling_and_leave_the_seeded_generator_alone(monkeypatch):
    def request():
        raise RequestError.of("busy", 503, is_transient=True)

    delays, state = [], random.getstate()
    monkeypatch.setattr(retries, "time", type("Clock", (), {"sleep": delays.append}))
    with pytest.raises(RequestError, match="busy"):
        retrying(request, 30)
    assert retries.MAX_DELAY_SECONDS / 2 <= delays[-1] <= max(delays) <= retries.MAX_DELAY_SECONDS
    assert random.getstate() == state
