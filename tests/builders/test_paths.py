import pytest
from hdmf.build import DatasetBuilder, GroupBuilder, LinkBuilder, ReferenceBuilder

from hdmf_zarr import ZarrIO
from hdmf_zarr.builders.paths import BuilderPaths, own_path, walk
from hdmf_zarr.builders.reading import StoredBuilders
from hdmf_zarr.model.references import Reference
from tests.builders.nodes import saved


@pytest.fixture
def io(tmp_path):
    with ZarrIO(tmp_path / "store", "w") as io:
        yield io


@pytest.mark.parametrize("wrap", [lambda builder: builder, ReferenceBuilder])
def test_a_builder_in_an_attribute_becomes_a_reference(io, wrap):
    target = DatasetBuilder("target", [1])
    io.write_dataset(io._file, target)
    io.write_attributes(io._file, {"best": wrap(target)})
    assert io._file.attrs["best"] == {"_REFERENCE": {"source": ".", "path": "/target"}}
    root = saved(io)
    assert root.attributes["best"] is root["target"]


def test_a_reference_may_be_written_before_its_target(io):
    target = DatasetBuilder("target", [1])
    io.write_attributes(io._file, {"best": target})
    assert io._file.attrs["best"] == {"_REFERENCE": {"source": ".", "path": "/target"}}


def test_a_builder_is_where_it_was_read_or_else_where_its_parents_are():
    new, read = DatasetBuilder("new", [1]), DatasetBuilder("read", [1])
    read.location = "/far/away"
    root = GroupBuilder("root", groups=[GroupBuilder("a", datasets=[new, read])])
    assert [own_path(builder) for builder in (root, new, read)] == ["/", "/a/new", "/far/away/read"]
    assert [path for _, path in walk(root, "/")] == ["/", "/a", "/a/new", "/a/read"]


def test_a_target_of_another_store_is_external_unless_it_is_being_copied(tmp_path):
    home, other = str(tmp_path / "home"), str(tmp_path / "other")
    left, copied = (DatasetBuilder(name, [1], source=other) for name in ("left", "copied"))
    places = BuilderPaths([(copied, "/here")], {home}, StoredBuilders(), None)
    assert places.reference_to(left) == Reference("/left", other)
    assert places.reference_to(LinkBuilder(copied, "alias")) == Reference("/here")
    assert places.moves == {other: {"/copied": "/here"}}
    with pytest.raises(ValueError, match="5 cannot be the target"):
        places.reference_to(5)
