import json

import numpy as np
import pytest

from hdmf_zarr.model.dtypes import TEXT
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, MemorySource
from hdmf_zarr.model.references import Reference
from hdmf_zarr.model.schema import label_dimensions, newest_versions, spec_location, version_order

DATA = {"name": "data", "shape": [[None], [None, None], [None, 3]], "dims": [["t"], ["t", "any"], ["t", "xyz"]]}
TYPES = [{"data_type_def": "Base", "datasets": [DATA]}, {"neurodata_type_def": "Child", "neurodata_type_inc": "Base"}]
SCHEMA = json.dumps({"groups": TYPES})
CIRCULAR = json.dumps({"groups": [{"data_type_def": "Child", "data_type_inc": "Child"}]})


def labels_of(shape, schema=SCHEMA, labels=None):
    tree = {
        "/": GroupNode({".specloc": "specs"}),
        "/specs/core/1.0": GroupNode(),
        "/specs/core/1.0/types": ArrayNode((), TEXT, MemorySource(np.array(schema, TEXT))),
        "/series": GroupNode({"neurodata_type": "Child"}),
        "/series/data": (shared := ArrayNode(shape, np.dtype("f4"), None, labels=labels)),
    }
    label_dimensions(tree)
    assert shared.labels == labels
    return tree["/series/data"].labels


def test_an_array_gets_the_inherited_labels_that_fit_it_best():
    found = [labels_of(shape) for shape in [(5,), (5, 2), (5, 3), (5, 3, 1)]]
    assert found == [("t",), ("t", "any"), ("t", "xyz"), None]
    assert labels_of((5,), labels=("mine",)) == ("mine",)


@pytest.mark.parametrize("schema", ["not JSON", "[]", '{"groups": 1}', CIRCULAR])
def test_a_schema_that_makes_no_sense_gives_no_labels(schema):
    assert labels_of((5,), schema) is None


def test_versions_sort_by_number_and_releases_after_their_drafts():
    versions = ["unversioned", "2.0b", "2.0.1", "2.9.0", "2.10.0-alpha", "2.10.0"]
    assert sorted(versions[3:] + versions[2::-1], key=version_order) == versions


def test_the_newest_version_of_each_namespace_is_found():
    groups = ["/", "/s", "/s/core", "/s/core/2.10", "/s/core/2.9", "/s/ndx/0.1", "/other/core/3.0"]
    assert newest_versions("/s", groups) == {"core": "/s/core/2.10", "ndx": "/s/ndx/0.1"}


def test_the_schemas_are_named_by_a_path_or_a_reference_but_never_the_root():
    found = [spec_location({".specloc": given}) for given in ("s", Reference("/s"), "/", ".", 1)]
    assert found == ["/s", "/s", None, None, None]
