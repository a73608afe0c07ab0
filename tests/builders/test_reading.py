import shutil

import h5py
import numpy as np
import pytest
import zarr
from hdmf.backends.warnings import BrokenLinkWarning
from hdmf.build import DatasetBuilder, GroupBuilder, LinkBuilder
from hdmf.common import get_manager

from hdmf_zarr import ZarrIO
from hdmf_zarr.builders.reading import StoredBuilders
from tests.support.arrays import stored, write_arrays
from tests.support.hdf5 import converted


def test_builders_are_read_once_and_links_point_into_the_tree(tmp_path):
    data = DatasetBuilder("data", [1, 2])
    root = GroupBuilder("root", datasets=[data], links=[LinkBuilder(data, "alias")], attributes={"best": data})
    with ZarrIO(tmp_path / "store", "w", get_manager()) as io:
        io.write_builder(root, cache_spec=True)
    with ZarrIO(tmp_path / "store", "r") as io:
        root = io.read_builder()
        assert "specifications" in io._file
        assert root is io.read_builder()
        assert (root.name, root.source, list(root.groups), list(root.attributes)) == ("root", io.source, [], ["best"])
        assert root["alias"].builder is root.attributes["best"] is root["data"]


def test_scalars_are_values_and_arrays_are_lazy(tmp_path):
    def fill(file):
        file.update(number=np.int16(3), text="é", rows=np.zeros((2, 3), "f4"), words=["a", "b"])
        file["words"].attrs["nothing"] = h5py.Empty("i4")

    root = converted(tmp_path, fill)
    assert (root["number"].data, type(root["number"].data), root["text"].data) == (3, np.int16, "é")
    assert isinstance(root["rows"].data, zarr.Array)
    assert (root["rows"].dtype, root["rows"].maxshape, root["words"].dtype) == ("f4", (2, 3), "utf8")
    assert root["words"].attributes["nothing"] == h5py.Empty("i4")


def test_references_may_point_ahead_and_in_a_circle(tmp_path):
    def fill(file):
        first, second = file.create_group("a"), file.create_group("z")
        first.attrs["other"], second.attrs["other"], first["scalar"] = second.ref, first.ref, second.ref

    root = converted(tmp_path, fill)
    assert root["a"].attributes["other"] is root["a/scalar"].data.builder is root["z"]
    assert root["z"].attributes["other"] is root["a"]


def test_only_the_link_is_left_out_when_its_target_is_gone(tmp_path):
    store = write_arrays(tmp_path / "store", linked=stored(tmp_path / "raw", [1]), own=[2])
    shutil.rmtree(tmp_path / "raw")
    with ZarrIO(store, "r") as io, pytest.warns(BrokenLinkWarning, match="the link /linked in .* is left out"):
        assert list(io.read_builder().keys()) == ["own"]


def test_a_record_does_not_follow_changes_made_in_place():
    builder, known = GroupBuilder("a", attributes={"names": ["x"]}), StoredBuilders()
    known.record(builder, "/a")
    builder.attributes["names"].append("y")
    assert known.entry(builder).attributes == {"names": ["x"]}
    assert known.builder_at("/a") is builder
    assert known.entry(GroupBuilder("a", attributes={"names": ["x", "y"]})) is None
