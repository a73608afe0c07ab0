"""Both ways of listing chunks give one manifest, and it is right."""

import io

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.formats.hdf5 import chunks
from hdmf_zarr.model import grid


class WithoutChunkIter:
    """A dataset's id as an h5py built on an old HDF5 has it."""

    def __init__(self, dataset_id):
        for name in "get_num_chunks", "get_chunk_info", "get_space", "read_direct_chunk":
            setattr(self, name, getattr(dataset_id, name))


def listed(dataset_id, dataset):
    return chunks.list_chunks(dataset_id, dataset.name, dataset.shape, dataset.chunks)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize(
    "maxshape", [None, (None, 20, 9), (30, None, 9), (30, 20, None), (None, None, 9), (45, 33, 20), (45, None, 20)]
)
def test_both_routes_give_the_chunks_that_hdf5_reads(tmp_path, monkeypatch, libver, maxshape):
    monkeypatch.setattr(chunks, "_BATCH_CHUNKS", 7)
    values = np.arange(30 * 20 * 9).reshape(30, 20, 9)
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        dataset = file.create_dataset("x", values.shape, "i8", chunks=(4, 6, 5), maxshape=maxshape, compression="gzip")
        for rows in slice(20, 30), slice(0, 8):
            dataset[rows, 6:] = values[rows, 6:]
        dataset.id.write_direct_chunk((12, 0, 0), bytes(960), filter_mask=1)
    with h5py.File(tmp_path / "a.h5") as file:
        dataset, content = file["x"], (tmp_path / "a.h5").read_bytes()
        fast, slow = listed(dataset.id, dataset), listed(WithoutChunkIter(dataset.id), dataset)
        assert len(fast) == 5 * 3 * 2 + 1
        np.testing.assert_array_equal(fast.columns(), slow.columns())
        corners = grid.unflatten(fast.numbers, (8, 4, 2)) * dataset.chunks
        for corner, offset, size, mask in zip(corners, *fast.columns()[1:], strict=True):
            assert dataset.id.read_direct_chunk(tuple(corner)) == (mask, content[offset : offset + size])


@given(st.sampled_from(["earliest", "latest"]), st.data())
def test_any_chunks_of_a_dataset_that_can_grow(libver, data):
    shape = data.draw(st.lists(st.integers(1, 4), min_size=2, max_size=4))
    maxshape = [length + data.draw(st.integers(0, 2)) for length in shape]
    maxshape[data.draw(st.integers(0, len(shape) - 1))] = None
    written = sorted(data.draw(st.sets(st.integers(0, int(np.prod(shape)) - 1), max_size=4)))
    with h5py.File(content := io.BytesIO(), "w", libver=libver) as file:
        dataset = file.create_dataset("x", shape, "u1", chunks=(1,) * len(shape), maxshape=tuple(maxshape))
        for number in written:
            dataset[np.unravel_index(number, shape)] = number
        file.flush()
        manifest = listed(dataset.id, dataset)
    assert manifest.numbers.tolist() == [content.getvalue()[offset] for offset in manifest.offsets] == written


def test_the_slow_route_warns_only_of_many_chunks(tmp_path, monkeypatch, recwarn):
    monkeypatch.setattr(chunks, "MANY_CHUNKS", 10)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        few, many = (file.create_dataset(f"x{count}", data=np.arange(count), chunks=(1,)) for count in (10, 11))
        assert [len(listed(WithoutChunkIter(few.id), few)), len(listed(many.id, many)), len(recwarn)] == [10, 11, 0]
        with pytest.warns(HdmfZarrWarning, match=r"11 chunks of /x11.*HDF5 1\.12\.3"):
            listed(WithoutChunkIter(many.id), many)
