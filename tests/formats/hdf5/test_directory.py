import h5py
import pytest

from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.places.access import Access


@pytest.fixture
def directory(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", track_order=True) as file:
        file["z/values"], file["m/other/values"], file["type"] = [1], [2], h5py.string_dtype()
        file["a/twin"], file["a/up"], file["soft"] = file["z/values"], file["/"], h5py.SoftLink("/z")
    with open_snapshot(tmp_path / "a.h5", Access()) as snapshot:
        yield snapshot.file.directory


def test_an_object_has_only_its_first_path_whichever_is_asked_for_first(directory):
    assert "/z/values" not in directory
    assert list(directory) == ["/", "/a", "/a/twin", "/m", "/m/other", "/m/other/values", "/z"]
    assert directory.path_at(directory["/a/twin"].address, "/z/values") == "/a/twin"


def test_one_path_opens_only_the_groups_that_lead_to_it(directory):
    assert not directory["/m/other/values"].is_group
    assert set(directory._links) == {"/", "/m", "/m/other"}


@pytest.mark.parametrize("path", ["/soft", "/soft/values", "/type", "m", "/m/", "/m//other", "/m/other/values/x", 3])
def test_what_is_no_node(directory, path):
    assert path not in directory
