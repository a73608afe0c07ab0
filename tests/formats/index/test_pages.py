import numpy as np
import pytest

from hdmf_zarr import ZarrIO, index_hdf5
from hdmf_zarr.chunks.file_sources import ChunkManifest
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.formats.index import pages
from hdmf_zarr.formats.index.container import Blobs, Container
from hdmf_zarr.places.file import LocalFile
from tests.formats.index.samples import FIRST, rewritten
from tests.indexing.layouts import VALUES, as_index_reads
from tests.support.hdf5 import hdf5_file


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


def test_a_sparse_manifest_comes_back_from_more_pages_than_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ROWS", 3)
    random, blobs, source = np.random.default_rng(0), Blobs(), LocalFile(str(FIRST))
    numbers = np.sort(random.choice(np.arange(5, 400), 130, replace=False))
    manifest = ChunkManifest(numbers, *random.integers(100, size=(3, 130)))
    listed = pages.write_pages(manifest, blobs)
    (tmp_path / "a.index").write_bytes(data := b"".join(blobs.pack({})))
    paged = pages.PagedManifest(Container(LocalFile(str(tmp_path / "a.index")), data), listed, "/x", 400, source)
    assert len(paged) == 130
    np.testing.assert_array_equal(paged.whole().columns(), manifest.columns())
    for wanted in np.arange(400), numbers[7:8], np.arange(5):
        expected = np.array(manifest.columns())[:, np.isin(numbers, wanted)]
        np.testing.assert_array_equal(paged.entries(wanted)[1].columns(), expected)
