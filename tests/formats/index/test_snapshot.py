"""Our own format: the first version, laziness, and damage."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr import ZarrIO, verify
from hdmf_zarr.errors import HdmfZarrError, InvalidStoreError
from hdmf_zarr.formats.index.container import Container
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.model.nodes import arrays_of
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import LocalFile
from tests.formats.index.samples import DATA, FIRST, rewritten


def test_the_first_version_still_reads():
    assert verify(FIRST, against=DATA / "version_1.h5") == []
    header = Container(LocalFile(str(FIRST)), FIRST.read_bytes()).header()
    assert {entry["kind"] for entry in header["arrays"].values()} == {"inline", "chunks", "contiguous", "hdf5"}
    with ZarrIO(FIRST, "r") as io:
        assert io._file["chunked"][39].tolist() == [117, 118, 119]
        assert io._file["sparse"][[0, 50]].tolist() == [-1, 5]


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
