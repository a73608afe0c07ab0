import os

import pytest

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.formats.finding import Found, find_sources, matching
from hdmf_zarr.places.folder import Folder

FILES = ["a.NWB", "notes.txt", "._a.nwb", ".trash/b.nwb", "day[1]/b.nwb", "day[1]/old/.zgroup", "new/zarr.json"]


@pytest.fixture
def folder(tmp_path):
    for name in (*FILES, "new/inner.nwb"):
        (tmp_path / "all" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "all" / name).write_text("{}")
    return (tmp_path / "all").resolve()


def test_files_and_stores_are_found_but_nothing_hidden_or_within_a_store(folder):
    found = [Found("a.NWB", 2), Found("day[1]/b.nwb", 2), Found("day[1]/old", zarr_format=2)]
    assert find_sources(Folder(str(folder)), (".nwb",), zarr3=False) == found
    assert find_sources(Folder(str(folder)), (".nwb",), zarr3=True) == [*found, Found("new", zarr_format=3)]


def test_a_link_to_a_folder_is_reported_only_if_it_hides_something(folder):
    (folder.parent / "elsewhere").mkdir()
    for name, target in {"out": "../elsewhere", "up": "..", "twin": "day[1]"}.items():
        (folder / name).symlink_to(target)
    with pytest.warns(HdmfZarrWarning, match="/out is passed over") as caught:
        assert len(find_sources(Folder(str(folder)), (".nwb",), zarr3=False)) == 3
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("pattern", "found"),
    [("*/*.nwb", ["day[1]/b.nwb", "new/inner.nwb"]), ("**/*.nwb", ["day[1]/b.nwb"]), ("day[1]/o*/", ["day[1]/old"])],
)
def test_patterns(folder, pattern, found):
    def names(prefix):
        return [name for name in os.listdir(folder / prefix) if name[0] != "."]

    def folders(prefix):
        return [name for name in names(prefix) if (folder / prefix / name).is_dir()]

    assert matching(pattern, folders, lambda name: name != "new", names) == found
