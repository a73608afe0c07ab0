import h5py
import pytest

from hdmf_zarr.formats.links import BrokenLinkError, LinkResolver
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.access import Access
from tests.support.hdf5 import hdf5_file

SOFT = {"one": "/group", "two": "/one", "loop": "/loop", "dangling": "/gone"}


@pytest.fixture
def home(tmp_path):
    def fill(file):
        file["group/data"] = 1
        file.update({name: h5py.SoftLink(target) for name, target in SOFT.items()})
        file.update(far=h5py.ExternalLink("b.h5", "/there"), lost=h5py.ExternalLink("lost.h5", "/"))

    hdf5_file(tmp_path / "b.h5", lambda file: file.update({"there/x": 2, "there/back": h5py.ExternalLink("a.h5", "/")}))
    with open_snapshot(hdf5_file(tmp_path / "a.h5", fill), Access()) as snapshot:
        yield snapshot


@pytest.mark.parametrize("path", ["/group/data", "/two/data", "/far/x", "/far/back/one/data"])
def test_a_path_leads_where_it_does_in_h5py(home, path):
    snapshot, found = LinkResolver(home).follow(Reference(path), home)
    with h5py.File(home.location) as file:
        assert snapshot.node(found).values() == file[path][()]


def test_each_file_is_opened_once(home):
    resolver = LinkResolver(home)
    other = resolver.follow(Reference("/far"), home)[0]
    assert resolver.follow(Reference("/there", other.location), home) == (other, "/there")
    assert resolver.follow(Reference("/there/back"), other) == (home, "/")
    assert (resolver.snapshot_at(other.location), resolver.snapshot_at(None)) == (other, home)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/loop", "form a loop"),
        ("/dangling", "nothing at /gone"),
        ("/group/data/x", "nothing at"),
        ("/lost", "lost.h5"),
    ],
)
def test_a_path_that_leads_nowhere_says_why(home, path, cause):
    with pytest.raises(BrokenLinkError, match=cause):
        LinkResolver(home).follow(Reference(path), home)
