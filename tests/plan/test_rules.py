import numpy as np
import pytest

from hdmf_zarr.errors import RuleError
from hdmf_zarr.model.nodes import ArrayNode, GroupNode
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.rules import Matcher, Rule, apply_rules


def array(*shape):
    return ArrayNode(shape, np.dtype("u1"), None)


TREE = {
    "/": GroupNode(),
    "/a": GroupNode(),
    "/a/s[1]": GroupNode({"neurodata_type": "Series"}),
    "/a/s[1]/data": array(1000, 10),
    "/a/s[1]/times": array(1000),
    "/ab": array(5),
}


@pytest.mark.parametrize(
    ("conditions", "arrays", "objects"),
    [
        ({"path": "/a"}, ["data", "times"], ["/a"]),
        ({"path": "a/*/"}, ["data", "times"], ["/a/s[1]"]),
        ({"path": "/a/**"}, ["data", "times"], ["/a/s[1]"]),
        ({"path": "/a/s[1]/t*"}, ["times"], ["/a/s[1]/times"]),
        ({"path": "**/times"}, ["times"], ["/a/s[1]/times"]),
        ({"path": "*/times"}, [], []),
        ({"type": "Series", "path": "/a"}, ["data", "times"], ["/a/s[1]"]),
        ({"type": "Series", "max_bytes": 1000}, ["times"], []),
        ({"min_bytes": 1001}, ["data"], ["/a/s[1]"]),
    ],
)
def test_what_conditions_take(conditions, arrays, objects):
    assert [path.rpartition("/")[2] for path in Matcher(TREE).arrays(Rule(**conditions))] == arrays
    assert Matcher(TREE).objects(Rule(**conditions)) == objects


def test_each_setting_comes_from_the_first_rule_that_has_it():
    rules = Rule(path="**/data", compression="none"), Rule(type="Series", compression="lz4", shard_bytes=0)
    found = apply_rules(TREE, rules, LayoutOptions("gzip", 9, 100)).options
    assert found == {
        "/a/s[1]/data": LayoutOptions("none", None, 100, 0),
        "/a/s[1]/times": LayoutOptions("lz4", None, 100, 0),
    }


def test_shapes_go_to_arrays_of_their_rank_and_are_cut_to_them():
    found = apply_rules(TREE, [Rule(chunks=(300, 64), shards=(3000, -1))], LayoutOptions())
    layout = found.tree["/a/s[1]/data"].layout
    assert (list(found.options), layout.chunks, layout.shards) == (["/a/s[1]/data"], (300, 10), (1200, 10))
    with pytest.raises(RuleError, match="no whole number of chunks"):
        apply_rules(TREE, [Rule(chunks=(300, 5), shards=(500, 5))], LayoutOptions())
