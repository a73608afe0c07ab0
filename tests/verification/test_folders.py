import shutil

import pytest

from hdmf_zarr import convert, verify
from hdmf_zarr.cli import main
from hdmf_zarr.errors import HdmfZarrWarning, SourceError
from tests.servers.files import small_file
from tests.support.archive import linking_file, raw_file


@pytest.fixture
def folders(tmp_path):
    for seed, name in enumerate("abcde"):
        small_file(tmp_path / f"in/sub/{name}.nwb", seed)
    convert(tmp_path / "in", tmp_path / "out")
    return tmp_path / "out", tmp_path / "in"


def test_each_fault_names_its_store_and_stops_nothing(folders, capsys):
    out, source = folders
    assert verify(out) == verify(out, source) == []
    (out / "sub/a.nwb.zarr/zarr.json").unlink()
    small_file(source / "sub/b.nwb", seed=9)
    shutil.rmtree(out / "sub/c.nwb.zarr")
    (source / "sub/d.nwb").unlink()
    assert [fault.store for fault in verify(out)] == [str(out / "sub/a.nwb.zarr")]
    faults = list({fault.store: fault for fault in verify(out, source)}.values())
    assert [fault.store for fault in faults] == [str(out / f"sub/{name}.nwb.zarr") for name in "abcd"]
    assert all(
        word in fault.problem for word, fault in zip(("damaged", "differ", "missing", "no source"), faults, strict=True)
    )
    assert main(["verify", str(out), "--against", str(source)]) == 1
    assert capsys.readouterr().out.endswith("1 whole, 4 with faults\n")


def test_folders_that_are_one_or_nested_or_of_hdf5_files(folders):
    out, source = folders
    convert(out, out.parent / "back", to="hdf5")
    assert verify(out.parent / "back", out) == []
    convert(source, source / "stores")
    assert verify(source / "stores", source) == []
    shutil.rmtree(source / "stores")
    convert(source, source)
    assert verify(source, source) == []


def test_a_folder_needs_stores_and_a_folder_to_compare_with(folders, tmp_path):
    with pytest.raises(ValueError, match="no folder"):
        verify(folders[0], folders[1] / "sub/a.nwb")
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/a.txt").touch()
    with pytest.raises(SourceError, match="holds none"):
        verify(tmp_path / "texts")


def test_a_store_that_still_needs_the_folder_of_sources_is_a_fault(tmp_path):
    raw, old, new = (tmp_path / name for name in ("raw", "old", "new"))
    linking_file(raw / "b.nwb", raw_file(raw / "a.nwb"))
    convert(raw, old)
    convert(old, old / "inside")
    assert verify(old / "inside", old) == []
    shutil.rmtree(old / "inside")
    shutil.copy(raw / "a.nwb", old)
    with pytest.warns(HdmfZarrWarning, match="passed over"):
        convert(old, new)
    (fault,) = verify(new, old)
    assert fault.path == "/acquisition/raw" and f"still leads to {old / 'a.nwb.zarr'}" in fault.problem
