import errno
import os
from pathlib import Path

import pytest

from hdmf_zarr.errors import DestinationError
from hdmf_zarr.places.atomic_file import atomic_file
from tests.support.files import snapshot


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_file_of_the_longest_name_appears_only_at_the_end(tmp_path, overwrite):
    path = tmp_path / "new" / ("a" * 255)
    with atomic_file(str(path), overwrite=overwrite) as draft:
        Path(draft).write_bytes(b"new")
        assert not path.exists()
    assert snapshot(path.parent) == {path.name: b"new"}


def test_an_interruption_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_file(str(tmp_path / "a"), overwrite=True) as draft:
        Path(draft).write_bytes(b"new")
        raise KeyboardInterrupt
    assert snapshot(tmp_path) == {"a": b"old"}


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(DestinationError, match="overwrite"), atomic_file(str(tmp_path / "a"), overwrite=False) as draft:
        Path(draft).write_bytes(b"mine")
        (tmp_path / "a").write_bytes(b"theirs")
    assert snapshot(tmp_path) == {"a": b"theirs"}


def test_a_disk_needs_no_hard_links(tmp_path, monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, "no hard links")

    monkeypatch.setattr(os, "link", refuse)
    with atomic_file(str(tmp_path / "a"), overwrite=False) as draft:
        Path(draft).write_bytes(b"new")
    assert snapshot(tmp_path) == {"a": b"new"}
