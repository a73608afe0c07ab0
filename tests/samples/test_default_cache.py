import gc
import pickle
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from hdmf_zarr.samples import ZarrReader, default_cache
from tests.samples.groups import chunks_among, write_group


@pytest.fixture
def memory(monkeypatch):
    """Gives a process that has no default cache yet the memory for one of this size."""
    monkeypatch.setattr(default_cache, "_shared", weakref.WeakValueDictionary())
    for name in default_cache._RANK_COUNTS:
        monkeypatch.delenv(name, raising=False)
    return lambda nbytes: monkeypatch.setattr(default_cache, "usable_memory", lambda: 8 * nbytes)


@pytest.fixture
def loads(keys_read):
    def count(reader):
        keys_read.clear()
        assert all((fields["x"] == 1).all() for fields, _ in reader)
        return len(chunks_among(keys_read))

    return count


@pytest.fixture
def folder(tmp_path):
    """Three chunks of 80 kB."""
    for name in "abc":
        write_group(tmp_path / f"{name}.zarr", {"x": np.ones((10, 1000))})
    return tmp_path


def test_it_is_divided_among_ranks_and_workers(memory, monkeypatch):
    memory(1200)
    assert default_cache.default_bytes() == 1200
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setenv("SLURM_NTASKS_PER_NODE", "")
    assert default_cache.default_bytes() == 600
    in_a_worker = SimpleNamespace(get_worker_info=lambda: SimpleNamespace(num_workers=3))
    monkeypatch.setitem(sys.modules, "torch.utils.data", in_a_worker)
    assert default_cache.default_bytes() == 200


def test_each_process_sizes_it_for_itself(memory, folder, loads):
    memory(1000)
    with ZarrReader(folder, output="numpy") as reader:
        assert [loads(reader), loads(reader)] == [3, 3]
    memory(300_000)
    gc.collect()
    copy = pickle.loads(pickle.dumps(reader))
    assert [loads(copy), loads(copy)] == [3, 0]


def test_readers_share_it_until_the_last_is_closed(memory, folder, loads):
    memory(300_000)
    first, second = ZarrReader(folder, output="numpy"), ZarrReader(folder, output="numpy")
    assert [loads(first), loads(second)] == [3, 0]
    first.close()
    second.close()
    assert loads(second) == 3


@pytest.mark.parametrize(("limit", "again"), [(0, 3), (239_000, 3), (242_000, 0)])
def test_an_explicit_limit_is_exact(memory, folder, loads, limit, again):
    memory(1000 if again == 0 else 10**9)
    reader = ZarrReader(folder, output="numpy", cache_bytes_limit=limit, read_ahead=0)
    assert [loads(reader), loads(reader)] == [3, again]


def test_chunks_outlast_the_handles_of_their_sample(folder, loads):
    reader = ZarrReader(folder, output="numpy", max_open_samples=1)
    assert [loads(reader), loads(reader)] == [3, 0]


@pytest.mark.parametrize("max_open_samples", [0, 1])
def test_the_same_chunk_under_another_document_is_decoded_again(read, tmp_path, max_open_samples):
    write_group(tmp_path / "a.zarr", {"x": np.full((10, 1000), -1, "i4")})
    reader = read(tmp_path, dtype=None, max_open_samples=max_open_samples)
    assert reader[0][0]["x"][0, 0] == -1
    document = tmp_path / "a.zarr/x/zarr.json"
    document.write_text(document.read_text().replace("int32", "uint32"))
    assert reader[0][0]["x"][0, 0] == read(tmp_path, dtype=None)[0][0]["x"][0, 0] == 2**32 - 1
