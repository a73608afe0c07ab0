import json

import h5py
import numpy as np
import pytest

from hdmf_zarr.model.dtypes import REFERENCE, Kind, describe, from_description, holds, kind_of, logical_dtype, ragged


@pytest.mark.parametrize(
    ("given", "kind", "description"),
    [
        (">i2", Kind.NUMBER, ">i2"),
        ("U3", Kind.TEXT, "text"),
        ("V3", Kind.OPAQUE, "|V3"),
        (("<f4", (2,)), Kind.SUBARRAY, {"array": "<f4", "shape": [2]}),
        ([("a", "S2")], Kind.COMPOUND, {"fields": [["a", {"fixed": "bytes", "width": 2}]]}),
        (h5py.string_dtype("ascii"), Kind.TEXT, "bytes"),
        (h5py.string_dtype("utf-8", 5), Kind.TEXT, {"fixed": "text", "width": 5}),
        (h5py.ref_dtype, Kind.REFERENCE, "reference"),
        (h5py.regionref_dtype, Kind.REFERENCE, "region"),
        (h5py.vlen_dtype("<u2"), Kind.RAGGED, {"ragged": "<u2"}),
        (h5py.enum_dtype({"on": 1}, "i1"), Kind.NUMBER, {"enum": {"on": 1}, "base": "|i1"}),
    ],
)
def test_the_types_of_numpy_and_h5py_are_described_and_come_back(given, kind, description):
    dtype = logical_dtype(np.dtype(given))
    again = from_description(json.loads(json.dumps(describe(dtype))))
    assert (again, kind_of(again), describe(again)) == (dtype, kind, description)


def test_a_compound_loses_its_padding():
    assert logical_dtype(np.dtype("u1,f8", align=True)) == np.dtype("u1,f8")


def test_a_kind_is_found_at_any_depth():
    dtype = np.dtype([("n", "i4"), ("targets", ragged(REFERENCE), (2,))])
    assert {kind for kind in Kind if not holds(dtype, kind)} == {Kind.TEXT, Kind.OPAQUE}


@pytest.mark.parametrize("description", ["|O", "<i4,O", "int32", None, {"fixed": "text"}, {"ragged": "|O"}])
def test_an_unknown_description_is_refused(description):
    with pytest.raises(ValueError, match="unknown element type"):
        from_description(description)
