import pytest

from hdmf_zarr.samples import ChunkBatchSampler, SessionBatchSampler, ShardedBatchSampler
from tests.samples.recordings import windows, write_stores


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return windows(write_stores(tmp_path_factory.mktemp("samplers")), "raw", duration=0.3)


@pytest.mark.parametrize("kind", [ShardedBatchSampler, SessionBatchSampler, ChunkBatchSampler])
@pytest.mark.parametrize(("batch_size", "world_size"), [(4, 1), (5, 3), (3, 5), (9, 5), (64, 7), (1, 2)])
def test_each_sample_comes_once_and_ranks_take_as_many_steps(reader, keys_read, kind, batch_size, world_size):
    samplers = [kind(reader, batch_size, rank=rank, world_size=world_size) for rank in range(world_size)]
    orders = []
    keys_read.clear()
    for epoch in 0, 1, 0:
        ranks = [sampler.set_epoch(epoch) or list(sampler) for sampler in samplers]
        batches = [batch for rank in ranks for batch in rank]
        orders.append([index for batch in batches for index in batch])
        assert sorted(orders[-1]) == list(range(46))
        assert {*map(len, ranks)} == {*map(len, samplers)} == {len(ranks[0])}
        assert all(0 < len(batch) <= batch_size for batch in batches)
        assert kind is not SessionBatchSampler or all(max(batch) < 20 or min(batch) >= 20 for batch in batches)
    assert orders[0] == orders[2] != orders[1] and not keys_read


def test_fewer_samples_than_ranks():
    assert [list(ShardedBatchSampler("ab", 4, shuffle=False, rank=rank, world_size=3)) for rank in range(3)] == [
        [[0]],
        [[1]],
        [],
    ]


@pytest.mark.parametrize("arguments", [{"rank": 2, "world_size": 2}, {"rank": 0}, {"seed": -1}])
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        ShardedBatchSampler("ab", 1, **arguments)


def test_the_epoch_reaches_a_reader_within_torchs_datasets(torch, reader):
    data, jittered = torch.utils.data, windows(reader.sessions, "raw", duration=0.3, jitter=0.1)
    starts = [jittered.set_epoch(epoch) or jittered[3][1]["start_time"] for epoch in range(3)]
    sampler = ShardedBatchSampler(data.StackDataset(a=data.ConcatDataset([data.Subset(jittered, [3])])), 1)
    assert [sampler.set_epoch(epoch) or sampler.reader[0]["a"][1]["start_time"] for epoch in range(3)] == starts
    assert len(set(starts)) == 3
