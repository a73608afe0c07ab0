import numpy as np
import pytest
import zarr
from hdmf.build import DatasetBuilder, GroupBuilder, LinkBuilder

from hdmf_zarr import NWBZarrIO, ZarrIO
from hdmf_zarr.errors import DestinationError
from tests.builders.nodes import saved
from tests.edit.editing import edit
from tests.support.arrays import stored, write_arrays
from tests.support.files import blank_nwbfile, series, snapshot


@pytest.fixture
def io(tmp_path):
    with ZarrIO(tmp_path / "store", "w") as io:
        yield io


def test_another_builder_does_not_replace_what_is_there(io):
    io.write_dataset(io._file, DatasetBuilder("data", [1]))
    with pytest.raises(FileExistsError, match="/data"):
        io.write_dataset(io._file, DatasetBuilder("data", [2]))
    del io._file["data"]
    io.write_dataset(io._file, DatasetBuilder("data", [3]))
    assert saved(io)["data"].data[:].tolist() == [3]


def test_links(io, tmp_path):
    raw = ZarrIO(write_arrays(tmp_path / "raw", data=[5]), "r").read_builder()["data"]
    own = DatasetBuilder("own", [1])
    io.write_dataset(io._file, own)
    io.write_link(io._file, LinkBuilder(own, "soft"))
    io.write_link(io._file, LinkBuilder(raw, "external"))
    assert io.write_dataset(io._file, DatasetBuilder("linked", raw.data)) is None
    assert {link["name"]: (link["source"], link["path"]) for link in io._file.attrs["_LINKS"]} == {
        "soft": (".", "/own"),
        "external": ("../raw", "/data"),
        "linked": ("../raw", "/data"),
    }
    assert saved(io)["external"].builder.data[0] == 5


@pytest.mark.parametrize("link_data", [True, False])
def test_link_data_chooses_between_a_link_and_a_copy(tmp_path, link_data):
    with ZarrIO(tmp_path / "store", "w") as io:
        io.write_builder(
            GroupBuilder("root", datasets=[DatasetBuilder("x", stored(tmp_path / "raw", [4, 5]))]), link_data
        )
    root = ZarrIO(tmp_path / "store", "r").read_builder()
    assert ("x" in root.links) == link_data
    assert getattr(root["x"], "builder", root["x"]).data[:].tolist() == [4, 5]


def test_an_array_that_stands_alone_is_copied(tmp_path):
    array = zarr.create_array(tmp_path / "array", data=np.arange(3))
    assert stored(tmp_path / "store", array)[:].tolist() == [0, 1, 2]


def test_a_container_takes_the_place_of_another(example_store):
    def change(nwb):
        nwb.acquisition.pop("speed")
        nwb.add_acquisition(series("speed"))

    speed = edit(example_store, change).acquisition["speed"]
    assert (speed.data[:].tolist(), speed.timestamps) == ([1, 2, 3], None)


def test_another_file_is_not_mixed_in(example_store):
    before = snapshot(example_store)
    with pytest.raises(DestinationError, match="already has other content"), NWBZarrIO(example_store, "a") as io:
        io.write(blank_nwbfile())
    assert snapshot(example_store) == before
