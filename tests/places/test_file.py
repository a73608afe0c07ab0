import os
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr.errors import SourceError, StoreChangedError
from hdmf_zarr.places import file as files
from hdmf_zarr.places.file import LocalFile, read_ranges

DATA = bytes(range(256))


def reads_for(spans, gap):
    reads = []

    def read(offset, size):
        reads.append((offset, size))
        return DATA[offset : offset + size]

    found = read_ranges(read, *np.array(spans, "u8").reshape(-1, 2).T, gap=gap)
    return list(map(bytes, found)), reads


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 50))), st.integers(0, 20))
def test_ranges_in_any_order_and_overlap_get_their_own_bytes(spans, gap):
    assert reads_for(spans, gap)[0] == [DATA[offset : offset + size] for offset, size in spans]


def test_neighbours_are_read_together_up_to_a_limit(monkeypatch):
    assert reads_for([(15, 5), (0, 10), (26, 4)], gap=5)[1] == [(0, 20), (26, 4)]
    monkeypatch.setattr(files, "MAX_MERGED_BYTES", 20)
    assert reads_for([(0, 10), (10, 10), (20, 10)], gap=5)[1] == [(0, 20), (20, 10)]


@pytest.mark.parametrize("has_pread", [True, False])
def test_a_read_is_whole_or_an_error(tmp_path, monkeypatch, has_pread):
    if not has_pread:
        monkeypatch.delattr(os, "pread", raising=False)
    (tmp_path / "a").write_bytes(DATA)
    file = LocalFile(str(tmp_path / "a"))
    assert (file.read(250, 6), file.read(1, 2)) == (DATA[250:], DATA[1:3])
    with pytest.raises(SourceError, match="ends before byte 257"):
        file.read(250, 7)


def test_a_pickle_opens_only_the_same_version(tmp_path):
    (tmp_path / "a").write_bytes(DATA)
    pickled = pickle.dumps(LocalFile(str(tmp_path / "a")))
    assert pickle.loads(pickled).read(0, 256) == DATA
    os.utime(tmp_path / "a", (0, 0))
    with pytest.raises(StoreChangedError):
        pickle.loads(pickled)
