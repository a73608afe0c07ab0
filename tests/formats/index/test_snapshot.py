"""Our own format: the first version, laziness, and damage."""

import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr import ZarrIO, index_hdf5, verify
from hdmf_zarr.chunks.file_sources import ChunkManifest
from hdmf_zarr.errors import HdmfZarrError, InvalidStoreError
from hdmf_zarr.formats.index import pages
from hdmf_zarr.formats.index.container import Blobs, Container
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.model.nodes import arrays_of
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import LocalFile
from tests.indexing.layouts import VALUES, as_index_reads
from tests.support.hdf5 import hdf5_file

DATA = Path(__file__).with_name("data")
FIRST = DATA / "version_1.index"


def rewritten(folder, change):
    """A copy of the first version's index, with right checksums around a changed header."""
    container, blobs = Container(LocalFile(str(FIRST)), FIRST.read_bytes()), Blobs()
    blobs.add(container.read(0, container.size))
    header = container.header()
    header["sources"][0]["location"] = str(DATA / "version_1.h5")
    change(header, blobs)
    (folder / "a.index").write_bytes(b"".join(blobs.pack(header)))
    return folder / "a.index"


def test_the_first_version_still_reads():
    assert verify(FIRST, against=DATA / "version_1.h5") == []
    header = Container(LocalFile(str(FIRST)), FIRST.read_bytes()).header()
    assert {entry["kind"] for entry in header["arrays"].values()} == {"inline", "chunks", "contiguous", "hdf5"}
    with ZarrIO(FIRST, "r") as io:
        assert io._file["chunked"][39].tolist() == [117, 118, 119]
        assert io._file["sparse"][[0, 50]].tolist() == [-1, 5]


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


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("/contiguous", {"offset": 10**6}, "past the end"),
        ("/contiguous", {"offset": -1}, "past the end"),
        ("/contiguous", {"source": 5}, "/contiguous"),
        ("/contiguous", {"kind": "magic"}, "where its values are"),
        ("/chunked", {"chunks": [0, 3]}, "do not go with"),
        ("/chunked", {"pages": [[0, 5, 10**9, 5]]}, "past the end"),
        ("/chunked", {"pages": [[0, 10**12, 0, 5]]}, "do not go with"),
        ("/chunked", {"filters": [{"name": "numcodecs.pickle"}]}, "unknown codecs"),
        ("/text", {"blobs": []}, "do not go with"),
    ],
)
def test_a_header_that_lies_is_refused_on_opening(tmp_path, path, fields, cause):
    index = rewritten(tmp_path, lambda header, _: header["arrays"][path].update(fields))
    with pytest.raises(InvalidStoreError, match=cause):
        ZarrIO(index, "r")


@pytest.mark.parametrize("path", ["/../x", "/..", "x", "/chunked/x", "/zarr.json"])
def test_a_path_that_would_leave_a_store_is_refused(tmp_path, path):
    index = rewritten(tmp_path, lambda header, _: header["nodes"].update({path: header["nodes"]["/group"]}))
    with pytest.raises(InvalidStoreError, match="damaged"):
        ZarrIO(index, "r")


def test_a_chunk_past_the_end_of_the_source_is_an_error(tmp_path):
    def change(header, blobs):
        far = ChunkManifest(*np.array([[0], [10**9], [20], [0]]))
        header["arrays"]["/chunked"]["pages"] = pages.write_pages(far, blobs)

    with pytest.raises(InvalidStoreError, match=r"/chunked.*past the end of .*version_1\.h5"):
        as_index_reads(rewritten(tmp_path, change))


def test_a_manifest_loads_a_page_at_a_time_and_only_when_read(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ROWS", 50)
    source = hdf5_file(tmp_path / "a.h5", lambda file: file.create_dataset("x", data=VALUES, chunks=(1, 11)))
    index_hdf5(source, tmp_path / "a.index")
    loaded, decode = [], pages.PagedManifest._decode
    monkeypatch.setattr(pages.PagedManifest, "_decode", lambda *a: loaded.append(a[1]) or decode(*a))
    with ZarrIO(tmp_path / "a.index", "r") as io:
        array = io.read_builder()["x"].data
        assert not loaded
        np.testing.assert_array_equal(array[100], VALUES[100])
        assert loaded == [22]
        np.testing.assert_array_equal(array[:], VALUES)
        np.testing.assert_array_equal(array[::-7, 3], VALUES[::-7, 3])


def test_sources_can_be_sent_to_workers():
    with open_snapshot(FIRST, Access()) as source:
        for _, node in arrays_of(source.tree):
            expected, region = node.values(), tuple(slice(0, length) for length in node.shape)
            for sent in node.source, node.source.narrowed(region):
                assert pickle.loads(pickle.dumps(sent)).read(region).tolist() == expected.tolist()


@given(st.data())
def test_no_header_gives_anything_but_one_of_our_errors(tmp_path_factory, data):
    def change(header, _):
        holder, key = header, data.draw(st.sampled_from(sorted(header)))
        while isinstance(holder[key], dict | list) and holder[key] and data.draw(st.integers(0, 5)):
            holder = holder[key]
            key = data.draw(st.sampled_from(sorted(holder) if isinstance(holder, dict) else range(len(holder))))
        holder[key] = data.draw(st.sampled_from([None, -1, 2**70, 1.5, "x", [], {}, [[]]]))

    try:
        assert verify(rewritten(tmp_path_factory.mktemp("header"), change)) is not None
    except HdmfZarrError as error:
        assert "a.index" in str(error)
