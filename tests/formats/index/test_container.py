import pickle
import struct

import pytest

from hdmf_zarr import ZarrIO
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.formats.index.container import Blobs, Container
from hdmf_zarr.places.file import LocalFile
from tests.formats.index.samples import DATA, FIRST
from tests.indexing.layouts import as_index_reads


def test_a_later_version_is_refused(tmp_path):
    data = FIRST.read_bytes()
    (tmp_path / "a.index").write_bytes(data[:8] + struct.pack("<I", 2) + data[12:])
    with pytest.raises(InvalidStoreError, match="format version 2"):
        ZarrIO(tmp_path / "a.index", "r")


def test_any_flipped_or_missing_byte_is_an_error(tmp_path):
    data, index = FIRST.read_bytes(), tmp_path / "a.index"
    for position in [*range(0, 48, 3), *range(48, len(data), 23), len(data) - 1]:
        for damaged in data[:position], data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :]:
            index.write_bytes(damaged)
            with pytest.raises(InvalidStoreError, match=r"a\.index"):
                as_index_reads(index, index_source=DATA / "version_1.h5")


@pytest.fixture
def container(tmp_path):
    blobs = Blobs()
    data = b"".join(blobs.pack({"places": [blobs.add(b"eager", is_eager=True), blobs.add(b"late")]}))
    (tmp_path / "a.index").write_bytes(data)
    return Container(LocalFile(str(tmp_path / "a.index")), data[:40])


def test_blobs_are_where_the_header_says_also_after_a_pickle(container):
    places = container.header()["places"]
    for each in container, pickle.loads(pickle.dumps(container)):
        assert [bytes(each.read(*place)) for place in places] == [b"eager", b"late"]


def test_only_eager_blobs_are_read_on_opening(container, monkeypatch):
    monkeypatch.setattr(LocalFile, "read", lambda *_: b"from the file")
    assert [container.read(0, 5), container.read(5, 4)] == [b"eager", b"from the file"]


@pytest.mark.parametrize("place", [[5, 5], [-1, 2], [0, -1], [2**63 - 1, 2**63 - 1]])
def test_a_place_outside_the_blobs_is_refused(container, place):
    with pytest.raises(ValueError, match="past the end"):
        container.places([[5, 4], place])
