import json

import numpy as np
import pytest
import zarr
from hdmf.build import DatasetBuilder, GroupBuilder, LinkBuilder, ReferenceBuilder
from hdmf.data_utils import DataChunkIterator

from hdmf_zarr import NWBZarrIO, ZarrIO
from hdmf_zarr.utils import ZarrReference
from tests.support.arrays import write_arrays


@pytest.fixture
def io(tmp_path):
    with ZarrIO(tmp_path / "store", "w") as io:
        yield io


def saved(io):
    io.close()
    return ZarrIO(io.path, "r").read_builder()


def test_a_group_is_written_with_all_below_it(io):
    inner = GroupBuilder("inner", datasets=[DatasetBuilder("data", [1, 2])], attributes={"a": 1})
    group = io.write_group(io._file, GroupBuilder("outer", groups=[inner]))
    assert isinstance(group, zarr.Group)
    assert (group.name, group["inner"].attrs["a"]) == ("/outer", 1)
    assert [ZarrIO.get_zarr_parent_path(node) for node in (io._file, group, group["inner/data"])] == [
        "/",
        "/",
        "/outer/inner",
    ]
    assert saved(io)["outer/inner/data"].data[:].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("data", "dtype", "expected"),
    [
        (10, None, 10),
        ("é", None, "é"),
        (b"bytes", None, "bytes"),
        ([], "int32", []),
        (range(3), "uint8", [0, 1, 2]),
        ([["a"], ["b"]], None, [["a"], ["b"]]),
        ([(1, "a")], [{"name": "n", "dtype": np.int32}, {"name": "s", "dtype": str}], [(1, "a")]),
        (DataChunkIterator(iter(range(3))), None, [0, 1, 2]),
    ],
)
def test_a_dataset_is_written_once(io, data, dtype, expected):
    builder = DatasetBuilder("data", data, dtype=dtype, attributes={"unit": "V"})
    array = io.write_dataset(io._file, builder)
    assert (array[...].tolist(), array.attrs["unit"]) == (expected, "V")
    assert io.write_dataset(io._file, builder) is None
    io.close()
    assert np.asarray(zarr.open_array(f"{io.path}/data")[...]).tolist() == expected


@pytest.mark.parametrize("name", ["a/b", "..", "zarr.json"])
def test_a_name_that_would_break_the_store_is_refused(io, name):
    with pytest.raises(ValueError, match="cannot store the name"):
        io.write_dataset(io._file, DatasetBuilder(name, [1]))
    io.write_dataset(io._file, DatasetBuilder("fine", [1]))
    assert list(saved(io).datasets) == ["fine"]


def test_another_builder_does_not_replace_what_is_there(io):
    io.write_dataset(io._file, DatasetBuilder("data", [1]))
    with pytest.raises(FileExistsError, match="/data"):
        io.write_dataset(io._file, DatasetBuilder("data", [2]))
    del io._file["data"]
    io.write_dataset(io._file, DatasetBuilder("data", [3]))
    assert saved(io)["data"].data[:].tolist() == [3]


def test_force_data(io):
    assert io.write_dataset(io._file, DatasetBuilder("data", [1]), force_data=[7, 8])[:].tolist() == [7, 8]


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


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([1, 2], (1, 2)),
        ({"a", "b", "c"}, tuple({"a", "b", "c"})),
        (np.arange(2.0), (0.0, 1.0)),
        ([b"a"], ("a",)),
        (b"text", "text"),
        (np.int8(3), 3),
        (np.bool_(True), True),
        (np.float32(0.5), 0.5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_attributes_become_plain_values(io, value, expected):
    io.write_attributes(io._file, {"value": value})
    found = io._file.attrs["value"]
    assert (found, type(found)) == (expected, type(expected))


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


def test_an_attribute_that_cannot_be_stored_is_a_type_error(io):
    with pytest.raises(TypeError, match="'odd'"):
        io.write_attributes(io._file, {"odd": object()})


def test_a_node_of_another_store_is_written_there(io, tmp_path):
    other = zarr.open_group(tmp_path / "other", mode="w")
    io.write_attributes(other, {"a": 1})
    assert io.write_dataset(other, DatasetBuilder("data", [1, 2]))[:].tolist() == [1, 2]
    assert other.attrs["a"] == zarr.open_group(tmp_path / "other").attrs["a"] == 1
    assert other["data"][:].tolist() == [1, 2]
    assert (list(io._file), dict(io._file.attrs)) == ([], {})


def test_what_is_written_and_where(io):
    inner = GroupBuilder("inner")
    root = GroupBuilder("root", groups=[GroupBuilder("outer", groups=[inner])])
    assert (io.get_written(inner), io.get_builder_exists_on_disk(inner)) == (False, False)
    assert io.get_builder_disk_path(inner) == f"{io.path}/outer/inner"
    assert io.get_builder_disk_path(inner, "elsewhere") == "elsewhere/outer/inner"
    io.write_builder(root)
    assert all([io.get_written(inner), io.get_written(inner, check_on_disk=True), io.get_builder_exists_on_disk(inner)])
    del io._file["outer/inner"]
    assert (io.get_written(inner), io.get_written(inner, check_on_disk=True)) == (True, False)


def test_nodes_lead_to_what_was_read_from_them(example_store):
    with NWBZarrIO(example_store, "r") as io:
        nodes = [io._file["acquisition/lfp"], zarr.open_group(example_store, mode="r")["acquisition/lfp"]]
        with pytest.raises(ValueError, match="/acquisition/lfp has not been built"):
            io.get_container(nodes[0])
        nwbfile = io.read()
        for node in nodes:
            assert io.get_builder(node) is io.read_builder()["acquisition/lfp"]
            assert io.get_container(node) is nwbfile.acquisition["lfp"]
        assert io.get_written(io.get_builder(nwbfile.acquisition["lfp"].data))


@pytest.mark.parametrize(
    "reference",
    [
        "/units/id",
        "units/id",
        np.array("/units/id"),
        {"source": ".", "path": "/units/id"},
        json.dumps({"source": ".", "path": "/units/id"}),
        ZarrReference("../example.nwb.zarr", "/units/id", object_id="from 0.13"),
    ],
    ids=repr,
)
def test_resolve_ref(example_store, reference):
    with ZarrIO(example_store, "r") as io:
        assert io.resolve_ref(reference) == ("id", io._file["units/id"])


def test_resolve_ref_of_the_root_and_of_nothing(example_store):
    with ZarrIO(example_store, "r") as io:
        assert io.resolve_ref(ZarrReference(".")) == io.resolve_ref("/") == ("root", io._file)
        with pytest.raises(ValueError, match=f"Found bad link to object /nothing in file {example_store}"):
            io.resolve_ref("/nothing")
