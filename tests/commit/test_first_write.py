import pytest

from hdmf_zarr.commit.first_write import FirstWrite
from hdmf_zarr.errors import StoreChangedError, StoreLockedError
from hdmf_zarr.places.folder import Folder


def begun(folder):
    transaction = FirstWrite(Folder(str(folder)), None, False)
    transaction.start(b"job", resume=False)
    transaction.write("values/c.0", [b"1"])
    return transaction


def test_a_commit_leaves_only_the_store_and_cannot_be_taken_back(tmp_path):
    (transaction := begun(tmp_path)).commit(b"{}")
    assert not transaction.abort()
    transaction.release()
    assert sorted(key for key, _ in transaction.place.list("")) == ["values/c.0", "zarr.json"]
    with pytest.raises(StoreLockedError, match="created by another writer"):
        begun(tmp_path)


@pytest.mark.parametrize("was_there", [False, True])
def test_an_abort_removes_the_folder_only_if_it_made_it(tmp_path, was_there):
    if was_there:
        (tmp_path / "a").mkdir()
    assert begun(tmp_path / "a").abort()
    assert [path.name for path in tmp_path.rglob("*")] == ["a"] * was_there


def test_a_root_that_has_appeared_meanwhile_stays(tmp_path):
    transaction = begun(tmp_path)
    (tmp_path / "zarr.json").write_text("theirs")
    with pytest.raises(StoreChangedError):
        transaction.commit(b"{}")
    transaction.release()
    assert (tmp_path / "zarr.json").read_text() == "theirs"
