import numpy as np
import pytest

from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.formats.zarr3.catalog import Catalog
from hdmf_zarr.formats.zarr3.snapshot import StoreSnapshot
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, LinkNode, MemorySource
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.plan.planner import Changes, plan_changes

ARRAY = ArrayNode((3,), np.dtype("i8"), MemorySource(np.arange(3)))
LINK = LinkNode(Reference("/"))


def stored(tree):
    place = Folder("/store")
    return StoreSnapshot(place, Catalog(place, plan_changes(Changes(tree), place.location).documents))


@pytest.mark.parametrize("child", [GroupNode(), ARRAY, LINK])
@pytest.mark.parametrize("parent", [{}, {"/a": ARRAY}, {"/a": LINK}])
def test_a_node_needs_a_group_to_be_in(parent, child):
    holders = {"/": GroupNode(), **parent}
    with pytest.raises(UnsupportedDataError, match="cannot store /a/b: /a is not a group"):
        plan_changes(Changes(holders | {"/a/b": child}), "/store")
    with pytest.raises(UnsupportedDataError, match="cannot store /a/b: /a is not a group"):
        plan_changes(Changes({"/a/b": child}), "/store", stored(holders))
