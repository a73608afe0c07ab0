import os
import sys
from types import SimpleNamespace

import pytest

from hdmf_zarr.commit import lock
from hdmf_zarr.commit.lock import FolderLock
from hdmf_zarr.errors import StoreLockedError


@pytest.fixture(params=["flock", "Windows"], autouse=True)
def system(request, monkeypatch, tmp_path):
    """On Windows, a descriptor locks bytes from its position on, until it is closed."""
    if request.param == "flock":
        return
    held, close = {}, os.close

    def locking(descriptor, mode, count):
        start = os.lseek(descriptor, 0, os.SEEK_CUR)
        wanted = set(range(start, start + count)) if mode else set()
        if any(wanted & taken for taken in held.values()):
            raise PermissionError
        held[descriptor] = wanted

    monkeypatch.setattr(lock, "fcntl", None)
    monkeypatch.setattr(os, "close", lambda descriptor: (held.pop(descriptor, None), close(descriptor)))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(locking=locking, LK_UNLCK=0, LK_NBLCK=2))


def test_those_who_share_keep_out_only_one_who_does_not(tmp_path):
    sharing = [FolderLock(str(tmp_path), is_shared=True) for _ in range(3)]
    for each in sharing:
        with pytest.raises(StoreLockedError):
            FolderLock(str(tmp_path))
        each.release()
    FolderLock(str(tmp_path)).release()


def test_a_creator_keeps_all_out_until_it_shares(tmp_path):
    creator = FolderLock(str(tmp_path))
    with pytest.raises(StoreLockedError):
        FolderLock(str(tmp_path), is_shared=True)
    creator.share()
    FolderLock(str(tmp_path), is_shared=True).release()
    with pytest.raises(StoreLockedError):
        FolderLock(str(tmp_path))
    creator.release()
