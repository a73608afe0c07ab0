import numpy as np
import pytest
from hdmf.backends.hdf5 import H5DataIO
from numpy.testing import assert_array_equal
from pynwb import TimeSeries

import hdmf_zarr
from hdmf_zarr.samples import ChunkBatchSampler, ShardedBatchSampler
from tests.samples.recordings import new_file, save, windows

DATA = np.random.default_rng(0).integers(-(2**15), 2**15, (128_000, 32), "i2")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    nwb, folder = new_file(), tmp_path_factory.mktemp("fetching")
    data = H5DataIO(DATA, chunks=(2000, 32), compression="gzip", compression_opts=1)
    nwb.add_acquisition(TimeSeries(name="x", data=data, unit="V", rate=1000.0))
    save(nwb, folder / "a.nwb")
    nwb = new_file()
    nwb.add_acquisition(TimeSeries(name="x", data=DATA, unit="V", rate=1000.0))
    return save(nwb, folder / "plain.nwb").parent


@pytest.fixture(autouse=True)
def no_memory():
    before = hdmf_zarr.set_cache_size(0)
    yield
    hdmf_zarr.set_cache_size(before)


def reader_on(web, folder, name, **arguments):
    web.root = folder
    return windows(f"{web.url}/{name}", "x", duration=0.7, dtype=None, **arguments)


def share_fetched(web, batches):
    web.reset()
    for batch in batches:
        for fields, metadata in batch:
            assert_array_equal(fields["x"], DATA[700 * metadata["index"] :][:700])
    return sum(request.sent_bytes for request in web.requests) / DATA.nbytes


@pytest.mark.parametrize("name", ["a.zarr", "a.nwb"])
def test_a_batch_fetches_each_chunk_once_and_all_together(web, folder, name):
    reader = reader_on(web, folder, name)
    reader[-1]
    web.latency = 0.05
    assert share_fetched(web, map(reader.__getitems__, [[57, 30, 56, 31, 30, 90, 91, 58, 120]])) < 7.1 / 64
    assert web.round_trips <= 3
    requests = [(request.path, request.headers.get("range")) for request in web.requests]
    assert len(set(requests)) == len(requests)


@pytest.mark.filterwarnings("ignore:.*(multi-threaded|This DataLoader will create)")
@pytest.mark.parametrize("name", ["a.zarr", "plain.nwb"])
def test_workers_fetch_an_epoch_once(torch, web, folder, tmp_path, name):
    reader = reader_on(web, folder, name, cache=tmp_path)
    web.latency = 0.02
    loader = torch.utils.data.DataLoader(
        reader, batch_sampler=ShardedBatchSampler(reader, 48), num_workers=3, collate_fn=list
    )
    assert share_fetched(web, loader) < 1.1
    assert share_fetched(web, loader) < 0.001


def test_a_batch_fetches_the_index_of_a_shard_once(web, folder):
    hdmf_zarr.convert(folder / "a.nwb", folder / "sharded.zarr", shard_bytes=4 << 20)
    hdmf_zarr.set_cache_size(1 << 16)
    reader = reader_on(web, folder, "sharded.zarr")
    web.latency = 0.05
    share_fetched(web, map(reader.__getitems__, [range(0, 180, 20)]))
    chunks = [(request.path, request.headers["range"]) for request in web.requests if "/x/data/c" in request.path]
    assert len(set(chunks)) == len(chunks) == 9 + 2


@pytest.mark.parametrize("has_cache", [False, True])
def test_a_batch_of_contiguous_data_reads_nothing_ahead(web, folder, tmp_path, has_cache):
    hdmf_zarr.set_cache_size(1 << 28)
    reader = reader_on(web, folder, "plain.nwb", cache=tmp_path if has_cache else None)
    reader[0]
    assert share_fetched(web, map(reader.__getitems__, [range(20, 80)])) < 63 / 182


def test_a_moving_set_of_chunks_for_a_cache_that_is_too_small(web, folder, tmp_path):
    reader = reader_on(web, folder, "a.zarr", cache=hdmf_zarr.DiskCache(tmp_path, DATA.nbytes // 4))
    batches = list(ChunkBatchSampler(reader, 4))
    assert share_fetched(web, map(reader.__getitems__, batches)) < 1.15
    assert np.median(np.abs(np.diff(np.concatenate(batches)))) > 2
    assert share_fetched(web, map(reader.__getitems__, ShardedBatchSampler(reader, 4))) > 2
