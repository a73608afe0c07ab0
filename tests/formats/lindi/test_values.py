import json

import numpy as np
import pytest

from hdmf_zarr.formats.lindi.values import InexpressibleError, LindiEncoder, Values
from hdmf_zarr.model.dtypes import REFERENCE, TEXT
from hdmf_zarr.model.nodes import GroupNode
from tests.formats.lindi.indexes import GROUP, lindi, reference, root_of, zarray


def test_links_references_rows_and_attributes(tmp_path):
    fields = [["n", "int32"], ["name", "<REFERENCE>"], ["to", "<REFERENCE>"]]
    refs = {
        "g/.zgroup": GROUP,
        "g/.zattrs": {"object_id": "id", "limits": ["-Infinity", 1], "gain": "NaN", "names": ["a", "NaN"]},
        "link/.zgroup": GROUP,
        "link/.zattrs": {"_SOFT_LINK": {"path": "/g"}},
        "rows/.zarray": zarray([3], [2], "|O"),
        "rows/.zattrs": {"_COMPOUND_DTYPE": fields, "owner": reference("/g", "id")},
        "rows/0": json.dumps([[1, "é", reference("/g")], [2, "", reference("/g")], "|O", [2]]),
        "rows/1": json.dumps([[3, "c", reference("/word")], 0, "|O", [2]]),
        "word/.zarray": zarray([1], dtype="<U2", fill_value=""),
        "word/.zattrs": {"_SCALAR": True},
        "word/0": "h\0\0\0i\0\0\0",
    }
    root = root_of(lindi(tmp_path, refs))
    group = root["g"]
    assert root.links["link"].builder is root["rows"].attributes["owner"] is group
    assert [tuple(row) for row in root["rows"].data[:]] == [(1, "é", group), (2, "", group), (3, "c", root["word"])]
    assert root["word"].data == "hi"
    assert (group.attributes["limits"].tolist(), list(group.attributes["names"])) == ([-np.inf, 1], ["a", "NaN"])
    assert np.isnan(group.attributes["gain"])


ENCODER = LindiEncoder({"/": GroupNode({"object_id": "root"}), "/g": GroupNode({"object_id": "id"})})


@pytest.mark.parametrize(
    ("stored", "dtype"), [([[1, 2]], "i8"), ([1, 0.5], "f8"), ([True], "?"), (["a"], "O"), ([2**64 - 1], "u8")]
)
def test_a_list_of_one_kind_is_an_array(stored, dtype):
    found = Values({}).attributes({"x": stored}, {})["x"]
    assert (found.dtype, found.tolist()) == (dtype, stored)


@pytest.mark.parametrize("stored", [[], [1, "a"], [[1], [2, 3]], [2**70], {"a": 1}])
def test_json_that_no_array_holds_stays_as_it_is(stored):
    assert Values({}).attributes({"x": stored, "_SCALAR": True}, {}) == {"x": stored}


def test_rows_come_back_from_json_and_their_references_carry_ids():
    rows = np.array([(1, "é", "/g"), (2, "", "")], [("n", "i2"), ("text", TEXT), ("to", REFERENCE)])
    stored = json.loads(json.dumps(ENCODER.elements(rows, rows.dtype)))
    assert stored[0][2]["_REFERENCE"] == {"source": ".", "path": "/g", "object_id": "id", "source_object_id": "root"}
    assert Values({"/g": "id"}).elements(np.fromiter(stored, object), rows.dtype).tolist() == rows.tolist()


def test_text_that_json_cannot_hold_is_refused():
    with pytest.raises(InexpressibleError, match="not UTF-8"):
        ENCODER.elements(np.array([b"\xff"], TEXT), TEXT)
