import pickle
import shutil

import numpy as np
import pytest
import zarr

from hdmf_zarr.errors import InvalidStoreError, StoreChangedError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.zarr3.snapshot import open_single_array
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.opening import open_place


@pytest.fixture
def root(tmp_path):
    group = zarr.open_group(tmp_path, mode="w")
    for name in "ab":
        group.create_array(name, data=np.arange(6), chunks=(2,))
    return group


@pytest.fixture
def snapshot(root, tmp_path):
    return open_snapshot(tmp_path, Access())


def test_it_and_its_pickle_keep_their_revision_when_an_array_grows(root, snapshot):
    sent = pickle.dumps(snapshot)
    root["a"].append(np.arange(6, 20))
    for each in snapshot, pickle.loads(sent):
        assert each.node("/a").values().tolist() == list(range(6))


@pytest.mark.parametrize(
    "change",
    [
        lambda root: root["a"].resize((4,)),
        lambda root: root.create_array("a", data=np.ones(6), chunks=(2,), overwrite=True),
        lambda root: shutil.rmtree(root.store.root / "a"),
    ],
    ids=["shrunk", "replaced", "removed"],
)
def test_only_the_array_that_another_writer_changed_is_refused(root, snapshot, change):
    change(root)
    with pytest.raises(StoreChangedError, match="/a in"):
        snapshot.node("/a").values()
    assert snapshot.node("/b").values().tolist() == list(range(6))


def test_checking_goes_on_past_a_damaged_chunk(snapshot, tmp_path):
    for name in "02":
        (tmp_path / "a/c" / name).write_bytes(b"oops")
    sizes = []
    assert [fault.split()[1] for fault in snapshot.chunk_faults("/a", 1, sizes.append)] == ["c/0", "c/2"]
    assert sizes == [16, 16, 16]


def test_a_single_array_opens_without_a_root(root, tmp_path):
    (tmp_path / "zarr.json").unlink()
    assert open_single_array(open_place(tmp_path, None), "/a").node("/a").values().tolist() == list(range(6))
    with pytest.raises(InvalidStoreError, match="no Zarr v3 array at /c"):
        open_single_array(open_place(tmp_path, None), "/c")
