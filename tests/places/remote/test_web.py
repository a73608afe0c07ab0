"""What RFC 9110 lets a server send, for single files and for stores."""

import gzip
import pickle
import re

import numpy as np
import pytest

from hdmf_zarr import ZarrIO, convert, index_hdf5
from hdmf_zarr.errors import StorageError, StoreChangedError
from hdmf_zarr.places.opening import open_file, open_place
from tests.servers.files import holds_noise, noise, small_file
from tests.servers.web import WebServer

DATA = np.random.default_rng(0).bytes(1 << 20)
SPANS = [(0, None), (0, 1), (3, 5), (7, None), (8, 99), (10, 1), (99, None), (-4, None), (-99, None), (-4, 2), (2, 0)]
ROWS = 8000


@pytest.fixture
def served(web, tmp_path):
    (tmp_path / "key").write_bytes(DATA)
    return open_place(web.url)


@pytest.fixture
def session(tmp_path):
    """As HDF5 of several requests, and as a store with shards."""
    convert(small_file(tmp_path / "a.nwb", rows=ROWS), tmp_path / "a.zarr", shard_bytes=400_000)


def test_what_a_server_compresses_is_unpacked(served, web):
    """A file that is stored with Content-Encoding comes so whatever is asked for, and ranges count its packed bytes."""
    assert served.read("key", 0, 1) == DATA[:1]
    assert web.requests[0].headers["accept-encoding"] == "identity"
    text = b"0123456789" * 100
    (web.root / "packed").write_bytes(gzip.compress(text))
    web.encodings = {"/packed": "gzip", "/key": "aws-chunked"}
    for start, size in *SPANS, (900, 5):
        assert served.read("packed", start, size) == text[start:][:size]
    file = pickle.loads(pickle.dumps(open_file(f"{web.url}/packed")))
    assert (file.size, file.read(995, 5)) == (1000, b"56789")
    assert served.read("key", 5, 5) == DATA[5:10]
    assert web.requests[-1].sent_bytes == 5
    for coding in "gzip", "br":
        web.encodings = {"/key": coding}
        with pytest.raises(StorageError, match=f"Content-Encoding {coding}"):
            served.read("key")


def partial(most, *, from_end=False, tells_size=True):
    def rewrite(request, status, headers, body):
        if status != 206:
            return status, headers, body
        start, last, size = map(int, re.findall(r"\d+", headers["content-range"]))
        part = body[-most:] if from_end else body[:most]
        start = last + 1 - len(part) if from_end else start
        span = f"bytes {start}-{start + len(part) - 1}/{size if tells_size else '*'}"
        return status, headers | {"content-range": span}, part

    return rewrite


def with_headers(added):
    return lambda request, status, headers, body: (status, headers | added, body)


def chunked(request, status, headers, body):
    piece = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
    return status, headers | {"transfer-encoding": "chunked"}, piece + b"0\r\n\r\n"


def without_suffixes(request, *reply):
    is_suffix = request.headers.get("range", "").startswith("bytes=-")
    return (416, {}, b"") if is_suffix else partial(1 << 30, tells_size=False)(request, *reply)


@pytest.mark.parametrize("name", ["a.nwb", "a.zarr"])
@pytest.mark.parametrize(
    "rewrite",
    [
        pytest.param(partial(50_000), id="short"),
        pytest.param(partial(50_000, from_end=True), id="late"),
        pytest.param(partial(1 << 30, tells_size=False), id="no-size"),
        pytest.param(partial(50_000, tells_size=False), id="short-no-size"),
        pytest.param(without_suffixes, id="no-size-no-suffix"),
        pytest.param(chunked, id="chunked"),
        pytest.param(with_headers({"last-modified": "yesterday"}), id="no-date"),
        pytest.param(with_headers({"content-disposition": 'attachment; filename="müller.nwb"'}), id="latin-1"),
    ],
)
def test_every_valid_reply_gives_the_values(web, session, name, rewrite):
    web.rewrite = rewrite
    assert holds_noise(f"{web.url}/{name}", rows=ROWS)


@pytest.mark.parametrize("tells_size", [True, False])
@pytest.mark.parametrize("from_end", [True, False])
def test_every_span_is_completed(web, tmp_path, from_end, tells_size):
    (tmp_path / "key").write_bytes(text := b"0123456789")
    web.rewrite, place = partial(3, from_end=from_end, tells_size=tells_size), open_place(web.url)
    assert [place.read("key", *span) for span in SPANS] == [text[start:][:size] for start, size in SPANS]


def test_a_size_that_is_not_told_is_asked_for_once(served, web):
    web.rewrite = partial(1 << 30, tells_size=False)
    file = open_file(f"{web.url}/key")
    assert (file.size, file.read(500_000, 4), len(web.requests)) == (len(DATA), DATA[500_000:][:4], 3)


def test_parts_of_two_versions_are_never_joined(served, web):
    file = open_file(f"{web.url}/key")

    def replacing(*reply):
        if len(web.requests) == 2:
            (web.root / "key").write_bytes(DATA[::-1] + b"more")
        return partial(10)(*reply)

    web.rewrite = replacing
    with pytest.raises(StoreChangedError):
        file.read(500_000, 30)


def test_a_range_that_was_not_asked_for_is_never_taken(served, web):
    web.rewrite = with_headers({"content-range": f"bytes 0-3/{len(DATA)}"})
    assert served.read("key", 500, 4) == DATA[500:504]


def test_a_reply_whose_end_cannot_be_told_is_refused(served, web):
    web.sends_lengths = False
    assert served.read("key", 5, 4) == DATA[5:9]
    with pytest.raises(StorageError, match="Content-Length"):
        served.read("key")


@pytest.mark.parametrize(
    "date", ["Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"]
)
def test_all_three_dates_are_understood(served, web, date):
    web.rewrite = with_headers({"last-modified": date})
    served.read("key")
    assert served.last_modified("key") == 784111777


def test_a_key_does_not_leave_its_place(served, web):
    with pytest.raises(StorageError, match="has no URL"):
        open_place(f"{web.url}/store").read("../key")
    assert not web.requests


@pytest.fixture
def archive(web, session, tmp_path):
    """A server like DANDI's, which redirects to signed URLs on ``web``. Those last while ``signature`` does."""

    def redirect(request, *reply):
        name = "a.nwb" if request.path == "/download/" else request.path.removeprefix("/store/")
        name = name if name == "a.nwb" or name == request.path else f"a.zarr/{name}"
        if name == request.path:
            return 404, {}, b""
        return 302, {"location": f"{web.url}/{name}?signature={api.signature}"}, b"see there"

    web.rewrite = lambda request, *reply: reply if request.query == f"signature={api.signature}" else (403, {}, b"")
    with WebServer(tmp_path / "nothing") as api:
        api.signature, api.rewrite = "SECRET-1", redirect
        yield api


def test_the_final_slash_of_a_file_is_sent_stored_and_pickled(archive, tmp_path):
    url = f"{archive.url}/download/"
    assert holds_noise(pickle.loads(pickle.dumps(open_place(f"{url}?token=1"))), rows=ROWS)
    assert (
        pickle.loads(pickle.dumps(open_file(url))).read(500_000, 4) == (tmp_path / "a.nwb").read_bytes()[500_000:][:4]
    )
    for name in "a.index", "a.lindi.json":
        index_hdf5(url, tmp_path / name)
        assert holds_noise(tmp_path / name, rows=ROWS)
        assert b"SECRET" not in (tmp_path / name).read_bytes()
    assert "/download" not in archive.paths()


@pytest.mark.parametrize("name", ["a.nwb/", "a.zarr/"])
def test_a_slash_too_many_does_no_harm(web, session, name):
    web.rewrite = lambda request, *reply: (404, {}, b"") if re.search("//|/$", request.path) else reply
    assert holds_noise(f"{web.url}/{name}", rows=ROWS)


@pytest.mark.parametrize("kind", ["file", "store"])
def test_a_redirect_is_resolved_once_and_again_when_it_expires(archive, web, tmp_path, kind):
    index_hdf5(f"{archive.url}/download/", tmp_path / "a.index")
    expected = noise(rows=ROWS)
    with ZarrIO(str(tmp_path / "a.index") if kind == "file" else f"{archive.url}/store", "r") as io:
        data = io.read_builder()["data"].data
        assert np.array_equal(data[4000], expected[4000])
        for first, requests in (4100, 0), (6100, 1):
            archive.reset()
            for row in range(first, first + 1500, 300):
                assert np.array_equal(data[row], expected[row])
            assert len(archive.requests) == requests
            archive.signature = "SECRET-2"


def test_a_redirect_is_resolved_anew_for_each_opening(served, web):
    (web.root / "other").write_bytes(b"other")
    for name, start in ("key", DATA[:3]), ("other", b"oth"):
        web.reset()
        web.fail(302, "latest", headers={"location": name})
        assert open_file(f"{web.url}/latest").read(0, 3) == served.read("latest", 0, 3) == start
        served.close()
