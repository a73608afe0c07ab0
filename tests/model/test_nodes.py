import numpy as np
import pytest

from hdmf_zarr.model.dtypes import REFERENCE
from hdmf_zarr.model.nodes import (
    ArrayNode,
    GroupNode,
    LinkNode,
    MemorySource,
    ScalarSource,
    external_references,
    resolve,
)
from hdmf_zarr.model.references import Reference

TREE = {
    "/": GroupNode(),
    "/a": GroupNode(),
    "/a/b": GroupNode(),
    "/near": LinkNode(Reference("/a")),
    "/twice": LinkNode(Reference("/near/b")),
    "/far": LinkNode(Reference("/x", "/other.zarr")),
    "/loop": LinkNode(Reference("/loop/on")),
}


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("/near/b", Reference("/a/b")),
        ("/twice", Reference("/a/b")),
        ("/far/y", Reference("/x/y", "/other.zarr")),
        ("/near/absent", None),
        ("/loop", None),
    ],
)
def test_links_are_followed_along_a_path(path, target):
    assert resolve(TREE, path) == target


def test_retargeting_changes_what_is_read_and_not_the_source():
    values = np.array(["/a", "", "/b", "/a"], REFERENCE)
    node, far = ArrayNode(values.shape, REFERENCE, MemorySource(values)), Reference("/a", "/other.zarr")
    assert (node.references(), external_references(node)) == ({"/a", "/b"}, [])
    node.retarget(lambda reference: far if reference.path == "/a" else reference)
    assert node.values().tolist() == [far.to_element(), "", "/b", far.to_element()]
    assert external_references(node) == [far]
    assert values.tolist() == ["/a", "", "/b", "/a"]


def test_a_reserved_array_has_nothing_to_scan():
    node = ArrayNode((3,), REFERENCE, None)
    assert (list(node.scan()), node.references()) == ([], set())


def test_a_scalar_may_be_stored_as_one_element():
    node = ArrayNode((), np.dtype(int), ScalarSource(MemorySource(np.array([7])), (1,)))
    assert [(region, values.tolist()) for region, values in node.scan()] == [((), 7)]
