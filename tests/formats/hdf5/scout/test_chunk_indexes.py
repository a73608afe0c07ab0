import h5py
import numpy as np
import pytest

from hdmf_zarr.formats.hdf5.scout.chunk_indexes import ChunkFinder
from hdmf_zarr.formats.hdf5.scout.headers import Storage, read_header
from hdmf_zarr.formats.hdf5.scout.waves import Trip
from tests.formats.hdf5.far import FarFile, Watched

SHAPE = (1200, 6)


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(
    ("storage", "libver", "options"),
    [
        (Storage.BTREE1, "earliest", {}),
        (Storage.SINGLE_CHUNK, "latest", {"chunks": SHAPE}),
        (Storage.FIXED_ARRAY, "latest", {"maxshape": (1200, 9)}),
        (Storage.EXTENSIBLE_ARRAY, "latest", {"maxshape": (1200, None)}),
        (Storage.BTREE2, "latest", {"maxshape": (None, None)}),
    ],
)
def test_it_finds_the_chunks_where_hdf5_does(tmp_path, storage, libver, options, compression):
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        dataset = file.create_dataset("a", SHAPE, "i4", compression=compression, **{"chunks": (1, 2)} | options)
        dataset[5:] = np.arange(6)
        file.flush()
        address, chunks = h5py.h5o.get_info(dataset.id).addr, dataset.chunks
        wanted = [(row, column) for row in range(0, SHAPE[0] // chunks[0], 7) for column in range(6 // chunks[1])]
        raw = {at: dataset.id.read_direct_chunk(np.multiply(at, chunks))[1] for at in wanted if at[0] or chunks[0] > 1}
    content = (tmp_path / "a.h5").read_bytes()
    trip = Trip(Watched(FarFile(content)), 0, 0)
    described = trip.follow(read_header(trip, address)).dataset()
    assert (described.storage, described.shape, described.chunks) == (storage, SHAPE, chunks)
    found = trip.follow(ChunkFinder(trip, described, 64).find(wanted))
    assert {at: content[start : start + size] for at, (start, size) in found.items()} == raw
