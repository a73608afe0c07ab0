import os
import stat

import pytest

from hdmf_zarr.commit.folder_swap import FolderSwap, is_mount_point
from hdmf_zarr.errors import StoreChangedError
from hdmf_zarr.places.folder import Folder


@pytest.fixture
def swap(example_store):
    transaction = FolderSwap(Folder(str(example_store)), (example_store / "zarr.json").read_bytes(), True)
    transaction.start(b"job", resume=False)
    transaction.write("values/c.0", [b"1"])
    yield transaction
    transaction.release()
    if transaction.lock:
        transaction.lock.release()


def test_the_new_store_gets_the_old_ones_place_and_permissions(swap, example_store):
    example_store.chmod(0o750)
    swap.commit(b"{}")
    assert not swap.abort()
    swap.release()
    assert sorted(os.listdir(example_store)) == ["values", "zarr.json"]
    assert os.listdir(example_store.parent) == [example_store.name]
    assert stat.S_IMODE(example_store.stat().st_mode) == 0o750


def test_a_store_that_has_changed_meanwhile_stays(swap, example_store):
    (example_store / "zarr.json").write_bytes(root := swap.base + b" ")
    with pytest.raises(StoreChangedError):
        swap.commit(b"{}")
    assert swap.abort()
    swap.release()
    assert ((example_store / "zarr.json").read_bytes(), os.listdir(example_store.parent)) == (
        root,
        [example_store.name],
    )


def test_mount_points(tmp_path):
    assert is_mount_point("/")
    assert not is_mount_point(str(tmp_path))
