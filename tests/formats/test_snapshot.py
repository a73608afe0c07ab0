"""What every format's snapshot promises, for one file in each of them."""

import pickle

import numpy as np
import pytest

from hdmf_zarr.errors import IncompleteConversionError, ReadOnlyError
from hdmf_zarr.formats.opening import open_snapshot, snapshot_at
from hdmf_zarr.formats.table import FORMATS
from hdmf_zarr.model import paths
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, LinkNode
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.access import Access
from tests.formats.every_format import NAMES, VALUES


@pytest.fixture(params=FORMATS, ids=lambda format: format.name)
def snapshot(request, in_every_format):
    with open_snapshot(in_every_format / NAMES[request.param], Access()) as opened:
        yield opened


def test_the_tree_has_every_node_after_its_parent(snapshot):
    order = list(snapshot.tree)
    assert all(order.index(paths.split(path)[0]) < order.index(path) for path in order[1:])
    assert [(path, type(snapshot.tree[path])) for path in sorted(order)] == [
        ("/", GroupNode),
        ("/group", GroupNode),
        ("/group/data", ArrayNode),
        ("/group/link", LinkNode),
        ("/group/text", ArrayNode),
        ("/references", ArrayNode),
        ("/scalar", ArrayNode),
    ]


def test_a_link_belongs_to_its_group_and_is_no_member(snapshot):
    assert set(snapshot.paths) == set(snapshot.tree) - {"/group/link"}
    assert snapshot.members("/") == ["/group", "/references", "/scalar"]
    assert snapshot.members("/group") == ["/group/data", "/group/text"]
    assert {name: link.target for name, link in snapshot.links("/group").items()} == {"link": Reference("/scalar")}
    assert not snapshot.links("/")


def test_only_an_array_has_a_shape(snapshot):
    asked = ["/group/data", "/scalar", "/group", "/group/link", "/absent"]
    assert list(map(snapshot.shape, asked)) == [VALUES.shape, (), None, None, None]
    assert list(map(snapshot.is_group, asked[:3])) == [False, False, True]


def test_attributes_are_the_callers_to_change(snapshot):
    snapshot.attributes("/group/data")["limits"][0] = 9
    snapshot.attributes("/group/data").clear()
    assert list(snapshot.attributes("/group/data")["limits"]) == [0.5, 1.5]
    assert snapshot.attributes("/group") == {"main": Reference("/group/data")}


def test_a_node_comes_without_the_attributes_that_the_tree_keeps(snapshot):
    node = snapshot.node("/group/data")
    assert (node.attributes, node.dtype, node.layout.chunks) == ({}, VALUES.dtype, (16, 4))
    assert list(snapshot.tree["/group/data"].attributes) == ["limits"]


def test_arrays_are_shared_and_hold_the_values(snapshot):
    array = snapshot.array("/group/data")
    assert array is snapshot.array("/group/data") and snapshot.holder_of(array) is snapshot
    np.testing.assert_array_equal(array.read(np.s_[10:40, 3:6]), VALUES[10:40, 3:6])
    found = [snapshot.node(path).values().tolist() for path in ("/group/text", "/references", "/scalar")]
    assert found == [["é", ""], ["/group", "/scalar"], 2.5]


def test_a_sound_file_has_no_faults_once_all_is_read(snapshot):
    sizes = []
    assert [*snapshot.metadata_faults(), *snapshot.chunk_faults("/group/data", 1, sizes.append)] == []
    assert sum(sizes) == VALUES.nbytes
    np.testing.assert_array_equal(snapshot.second_opinion()["/group/data"].values(), VALUES)


def test_it_opens_again_from_its_address_or_a_pickle(snapshot):
    pickles = map(pickle.dumps, [snapshot, snapshot.part("/group/data")])
    for other in snapshot_at(snapshot.address()), *map(pickle.loads, pickles):
        with other:
            assert (other.format, other.location) == (snapshot.format, snapshot.location)
            np.testing.assert_array_equal(other.node("/group/data").values(), VALUES)


def test_it_cannot_be_changed(snapshot):
    with pytest.raises(ReadOnlyError, match="reading only" if snapshot.format.is_zarr3 else "convert it first"):
        snapshot.editor()


def test_only_a_part_that_lacks_something_is_not_whole(snapshot):
    snapshot.skipped += [(f"/group/{number}", "it is odd") for number in range(7)]
    other = snapshot.with_tree({"/": GroupNode()})
    other.check_whole("/gro")
    with pytest.raises(IncompleteConversionError, match=r"/group/4: it is odd; and 2 more$"):
        other.check_whole("/group")
