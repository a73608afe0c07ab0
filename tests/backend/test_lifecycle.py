import gc
import shutil

import pytest
import zarr
from hdmf.backends.errors import UnsupportedOperation
from hdmf.build import DatasetBuilder, GroupBuilder
from zarr.storage import LocalStore

from hdmf_zarr import ZarrIO
from tests.support.arrays import write_arrays
from tests.support.files import snapshot


@pytest.fixture
def store(tmp_path):
    return write_arrays(tmp_path / "store", old=[1, 2])


def add(io, name):
    io.write_builder(GroupBuilder("root", datasets=[DatasetBuilder(name, [3])]))


def names(store):
    return sorted(zarr.open_group(store, mode="r"))


def test_opening_and_closing_can_be_repeated(store):
    io = ZarrIO(store, "r")
    root, array = io._file, io.read_builder()["old"].data
    io.open()
    assert (io.is_open(), io.is_remote(), io.mode, io._ZarrIO__mode) == (True, False, "r", "r")
    assert io._file is io._ZarrIO__file is root
    io.close()
    io.close()
    assert (io.is_open(), io._file, array[:].tolist()) == (False, None, [1, 2])
    with pytest.raises(UnsupportedOperation, match="closed"):
        io.read_builder()
    io.open()
    assert "old" in io._file
    io.close()


@pytest.mark.parametrize("mode", ["w", "w-", "x", "a"])
def test_opening_again_does_not_replace(tmp_path, mode):
    with ZarrIO(tmp_path / "store", mode) as io:
        add(io, "first")
        io.close()
        io.open()
        add(io, "second")
    assert names(tmp_path / "store") == ["first", "second"]


@pytest.mark.parametrize(("mode", "expected"), [("w", ["new"]), ("a", ["new", "old"]), ("r+", ["new", "old"])])
def test_modes_that_change_a_store(store, mode, expected):
    with ZarrIO(store, mode) as io:
        add(io, "new")
    assert names(store) == expected


@pytest.mark.parametrize(
    ("mode", "error"),
    [
        ("r", UnsupportedOperation),
        ("r-", UnsupportedOperation),
        ("w-", FileExistsError),
        ("x", FileExistsError),
        ("rw", ValueError),
    ],
)
def test_modes_that_do_not(store, mode, error):
    before = snapshot(store)
    with pytest.raises(error), ZarrIO(store, mode) as io:
        add(io, "new")
    assert snapshot(store) == before


@pytest.mark.parametrize("mode", ["r", "r-", "r+"])
def test_modes_that_need_a_store(tmp_path, mode):
    with pytest.raises(FileNotFoundError, match="nothing"):
        ZarrIO(tmp_path / "nothing", mode)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", ["r+", "a", "w"])
def test_a_read_only_store_object_is_respected(store, mode):
    with pytest.raises(ValueError, match="read-only"):
        ZarrIO(LocalStore(store, read_only=True), mode)


def test_a_file_is_replaced_only_by_force_and_a_foreign_folder_never(tmp_path):
    (tmp_path / "file").write_text("notes")
    with pytest.raises(FileExistsError, match="force_overwrite"):
        ZarrIO(tmp_path / "file", "w")
    with pytest.raises(FileExistsError, match="never replaced"):
        ZarrIO(tmp_path, "w", force_overwrite=True)
    assert (tmp_path / "file").read_text() == "notes"
    with ZarrIO(tmp_path / "file", "w", force_overwrite=True) as io:
        add(io, "new")
    assert names(tmp_path / "file") == ["new"]


def test_an_io_that_is_dropped_warns_and_loses_nothing(store):
    io = ZarrIO(store, "r+")
    io._file["old"][0] = 9
    with pytest.warns(ResourceWarning, match="not closed"):
        del io
        gc.collect()
    assert ZarrIO(store, "r")._file["old"][:].tolist() == [9, 2]


@pytest.mark.parametrize("is_dropped", [True, False])
@pytest.mark.parametrize("is_saved", [True, False])
def test_a_path_is_free_again_once_its_store_is_deleted(tmp_path, is_dropped, is_saved):
    """Test suites often leave an IO open, delete its folder, and use the same path for the next test."""
    first = ZarrIO(tmp_path / "store", "w")
    add(first, "old") if is_saved else first.write_dataset(first._file, DatasetBuilder("old", [1]))
    shutil.rmtree(tmp_path / "store")
    if is_dropped:
        first = None
    with ZarrIO(tmp_path / "store", "w") as io:
        add(io, "new")
    if first is not None:
        first.close()
    assert names(tmp_path / "store") == ["new"]
