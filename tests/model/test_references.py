import numpy as np
import pytest

from hdmf_zarr.model.dtypes import REFERENCE, TEXT, ragged
from hdmf_zarr.model.references import Reference, distinct_references, map_references


@pytest.mark.parametrize(
    ("reference", "element"),
    [
        (Reference("/{a}"), "/{a}"),
        (Reference("/a", "../b.zarr"), '{"source":"../b.zarr","path":"/a"}'),
        (Reference("/a", region=[[0, 2]]), '{"source":".","path":"/a","region":[[0,2]]}'),
    ],
)
def test_an_element_is_a_path_where_that_is_enough(reference, element):
    assert (reference.to_element(), Reference.from_element(element)) == (element, reference)


def test_other_spellings_mean_the_same():
    assert Reference.from_json({"path": "a//b/", "source": None, "object_id": "x"}) == Reference("/a/b")
    assert Reference.from_element("./a/b") == Reference("/a/b")


@pytest.mark.parametrize("fields", [None, "/a", {}, {"path": 1}, {"path": "/a", "source": 1}])
def test_a_malformed_reference_is_refused(fields):
    with pytest.raises(ValueError, match="malformed reference"):
        Reference.from_json(fields)


def test_references_are_translated_at_any_depth_and_text_is_not():
    dtype = np.dtype([("text", TEXT), ("pair", REFERENCE, (2,)), ("many", ragged(REFERENCE))])
    rows = np.array([("/t", ["/a", ""], np.array(["/b", "/a"], REFERENCE))], dtype)
    (row,) = map_references(rows, dtype, str.upper)
    assert (row["text"], row["pair"].tolist(), row["many"].tolist()) == ("/t", ["/A", ""], ["/B", "/A"])
    assert sorted(distinct_references(rows, dtype)) == ["/a", "/b"]


def test_each_distinct_element_is_translated_once():
    asked = []
    map_references(np.array(["/a", "/b"] * 5, REFERENCE), REFERENCE, asked.append)
    assert sorted(asked) == ["/a", "/b"]
