import pickle

import numpy as np
import pytest

from hdmf_zarr.errors import SourceError, StorageError, StoreChangedError
from hdmf_zarr.places.opening import open_file, open_place
from hdmf_zarr.places.remote import file as remote_file

DATA = np.random.default_rng(0).bytes(1 << 20)


@pytest.fixture
def served(web, tmp_path):
    (tmp_path / "key").write_bytes(DATA)
    return open_place(web.url)


def test_a_file_is_read_by_merged_ranges_of_one_version(served, web, tmp_path):
    file = pickle.loads(pickle.dumps(open_file(f"{web.url}/key")))
    assert (file.size, bool(file.etag)) == (len(DATA), True)
    web.reset()
    offsets = np.array([1_000_000, 300_000, 310_000, 1_001_000])
    assert list(map(bytes, file.read_ranges(offsets, np.full(4, 50)))) == [DATA[at : at + 50] for at in offsets]
    assert len(web.requests) == 2
    with pytest.raises(SourceError, match="truncated"):
        file.read(len(DATA) - 1, 2)
    for other in DATA[::-1], b"short":
        (tmp_path / "key").write_bytes(other)
        with pytest.raises(StoreChangedError):
            file.read(500_000, 10)
    assert open_file(f"{web.url}/absent") is None


def test_without_ranges_a_file_is_fetched_once_or_refused(served, web, monkeypatch):
    web.honours_ranges = False
    file = open_file(f"{web.url}/key")
    assert [file.read(at, 9) for at in (400_000, 900_000)] == [DATA[400_000:][:9], DATA[900_000:][:9]]
    assert len(web.requests) == 2
    monkeypatch.setattr(remote_file, "MAX_WHOLE_FILE_BYTES", 1000)
    with pytest.raises(StorageError, match="ignores range requests"):
        open_file(f"{web.url}/key")


def test_a_url_that_is_signed_for_get_needs_no_head(served, web, tmp_path):
    web.fail(403, method="HEAD")
    (tmp_path / "empty").touch()
    assert open_file(f"{web.url}/empty").size == 0
    assert served.read("empty", 0, 1) == served.read("key", 5, 0) == b""


def test_the_first_bytes_come_with_the_request_that_opens_it(served, web):
    assert open_file(f"{web.url}/key", head_bytes=100).read(90, 10) == DATA[90:100]
    assert [request.sent_bytes for request in web.requests] == [100]


def test_a_file_that_has_gone_has_changed(served, web, tmp_path):
    file = open_file(f"{web.url}/key")
    (tmp_path / "key").unlink()
    with pytest.raises(StoreChangedError):
        file.read(500_000, 1)
