import numpy as np
import pytest
import zarr

from hdmf_zarr.errors import DamagedChunkError
from hdmf_zarr.formats.zarr3.copying import chunk_copier, copy_chunks
from hdmf_zarr.formats.zarr3.snapshot import open_single_array
from hdmf_zarr.model.nodes import MemorySource
from hdmf_zarr.places.opening import open_place


def source_in(folder, chunks=(4,), **options):
    zarr.create_array(folder, name="a", shape=(12,), dtype="i4", chunks=chunks, **options)[:8] = np.arange(8)
    return open_single_array(open_place(folder, None), "/a").stored("/a")


def test_chunks_come_as_they_are_stored_and_an_absent_one_as_none(tmp_path):
    source = source_in(tmp_path)
    found = copy_chunks(source, "/a", (12,), np.array([[1], [2], [0]]), chunk_copier(source, source.metadata))
    assert found == [(tmp_path / "a/c/1").read_bytes(), None, (tmp_path / "a/c/0").read_bytes()]


@pytest.mark.parametrize("options", [{"chunks": (6,)}, {"compressors": zarr.codecs.GzipCodec()}])
def test_other_chunks_or_codecs_have_to_be_made_from_values(tmp_path, options):
    source, target = source_in(tmp_path / "source"), source_in(tmp_path / "target", **options)
    assert chunk_copier(source, target.metadata) is None
    assert copy_chunks(source, "/a", (12,), np.array([[0], [1]]), None) == [None, None]


def test_values_in_memory_have_no_chunks_to_copy(tmp_path):
    assert chunk_copier(MemorySource(np.arange(12, dtype="i4")), source_in(tmp_path).metadata) is None


def test_the_chunk_that_cannot_be_copied_is_named(tmp_path):
    source = source_in(tmp_path, compressors=[zarr.codecs.ZstdCodec(), zarr.codecs.Crc32cCodec()])
    (tmp_path / "a/c/1").write_bytes(b"not a chunk")
    with pytest.raises(DamagedChunkError, match="chunk c/1 of /a"):
        copy_chunks(source, "/a", (12,), np.array([[0], [1]]), chunk_copier(source, source.metadata))
