from hdmf_zarr.edit.direct import DirectChanges
from hdmf_zarr.model.nodes import GroupNode
from hdmf_zarr.plan.planner import Changes


def test_direct_edits_of_attributes_join_those_of_builders_which_win():
    before = {"kept": 0, "direct": 0, "built": 0, "both": 0, "deleted": 0}
    stored = {"kept": 0, "direct": 1, "built": 0, "both": 1, "added": 1}
    changes = Changes({"/": GroupNode(), "/new": GroupNode(before | {"built": 2, "both": 2})})
    DirectChanges(attributes_before={"/old": before}).apply(changes, {"/old": GroupNode(stored)}, {"/old": "/new"})
    assert changes.tree["/new"].attributes == {"kept": 0, "direct": 1, "built": 2, "both": 2, "added": 1}


def test_nodes_follow_their_parent_or_go_with_it():
    store = {path: GroupNode() for path in ("/", "/a", "/a/added", "/a/added/inner", "/b", "/b/added")}
    changes = Changes({path: GroupNode() for path in ("/", "/moved", "/moved/deleted")})
    direct = DirectChanges(added={"/a/added", "/b/added"}, replaced={"/a/deleted"})
    direct.apply(changes, store, {"/a": "/moved", "/b": None})
    assert sorted(changes.tree) == ["/", "/moved", "/moved/added", "/moved/added/inner"]
