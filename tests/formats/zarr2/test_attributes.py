import json

import numpy as np

from hdmf_zarr import ZarrIO
from hdmf_zarr.formats.zarr2.attributes import pointers_in
from tests.formats.zarr2.stores import (
    JSON,
    array,
    edit,
    group,
    objects,
    pointer,
    tree_of,
)


def test_attributes(store):
    plain = {"text": "é", "flag": True, "count": 2**70, "names": ["a"], "empty": [], "nested": {"a": [1]}}
    reference = {"zarr_dtype": "object", "value": pointer("/a")}
    own = {"zarr_dtype": "int64", "_ARRAY_DIMENSIONS": ["time"], "one": reference, "many": [reference]}
    array(store / "a", np.arange(2), plain | own | {"limits": [-np.inf, 1.5], "resolution": np.nan})
    with ZarrIO(store, "r") as io:
        builder = io.read_builder()["a"]
    found = dict(builder.attributes)
    assert found.pop("one") is builder and found.pop("many")[0] is builder
    assert np.isnan(found.pop("resolution")) and found.pop("limits").tolist() == [-np.inf, 1.5]
    assert (found, builder.dimension_labels) == (plain, ("time",))


def test_an_attribute_that_the_schema_declares_unsigned_is_unsigned(store):
    declared = {"small": "uint8", "large": "uint8", "many": "uint", "negative": "uint8", "signed": "int32"}
    schema = {"groups": [{"data_type_def": "T", "attributes": [{"name": n, "dtype": t} for n, t in declared.items()]}]}
    edit(store / ".zattrs", **{".specloc": "specifications"})
    folder = group(group(group(store / "specifications") / "space") / "1.0")
    array(folder / "types", objects(json.dumps(schema)), {"zarr_dtype": "scalar"}, filters=[JSON])
    group(store / "g", data_type="T", small=1, large=300, many=[1, 2], negative=-1, signed=1)
    found = tree_of(store)["/g"].attributes
    assert [np.asarray(found[name]).dtype for name in declared] == ["u1", "u2", "u4", "i8", "i8"]
    assert (found["large"], found["many"].tolist()) == (300, [1, 2])


def test_only_well_formed_pointers_are_found_in_either_spelling():
    attributes = {
        "old": {"zarr_dtype": "object", "value": pointer("/a")},
        "new": {"_REFERENCE": pointer("/b")},
        "broken": {"zarr_dtype": "object", "value": 3},
        "plain": pointer("/not"),
        "zarr_link": [None, pointer("/c", name="c")],
    }
    assert [fields["path"] for fields in pointers_in(attributes)] == ["/a", "/b", "/c"]
