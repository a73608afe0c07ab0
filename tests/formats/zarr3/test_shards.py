import numpy as np
import pytest
import zarr

from hdmf_zarr.formats.zarr3.shards import ShardFormat

CHUNKS = {3: b"\5\6", 0: b"\1\2"}
VALUES = [[1, 2, 0, 0], [0, 0, 5, 6]]


@pytest.mark.parametrize("where", ["start", "end"])
def test_zarr_and_we_read_each_others_shards(tmp_path, where):
    shards = {"shape": (2, 4), "index_location": where}
    array = zarr.create_array(tmp_path, shape=(2, 4), dtype="u1", chunks=(1, 2), shards=shards, compressors=None)
    array[:] = np.array(VALUES)
    sharding, path = ShardFormat((2, 2), index_first=where == "start"), tmp_path / "c/0/0"
    assert sharding.unpack(path.read_bytes()) == CHUNKS
    path.write_bytes(b"".join(sharding.pack(CHUNKS.items())))
    assert array[:].tolist() == VALUES


def test_a_shard_without_chunks_is_its_index():
    sharding = ShardFormat((3,))
    shard = b"".join(sharding.pack([]))
    assert (len(shard), sharding.unpack(shard)) == (3 * 16 + 4, {})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda shard: shard[:10], "shorter than its index"),
        (lambda shard: shard[:-1], "past its end"),
        (lambda shard: b"\1" + shard[1:], "checksum"),
    ],
)
def test_damage_is_an_error(damage, cause):
    sharding = ShardFormat((2, 2), index_first=True)
    with pytest.raises(ValueError, match=cause):
        sharding.unpack(damage(b"".join(sharding.pack(CHUNKS.items()))))
