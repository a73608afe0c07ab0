import base64
import json

import numpy as np
import pytest

from hdmf_zarr.errors import CompatibilityWarning, UnsupportedDataError
from hdmf_zarr.model.attributes import (
    LINKS,
    RESERVED,
    NoValue,
    decode_attributes,
    encode_attributes,
    references_in,
    same_value,
    update_attributes,
)
from hdmf_zarr.model.dtypes import REFERENCE
from hdmf_zarr.model.references import Reference


def through_json(**attributes):
    return decode_attributes(json.loads(json.dumps(encode_attributes(attributes, "/"), allow_nan=False)))


@pytest.mark.parametrize(
    "value",
    [
        *("é", "a\0", b"\xff", True, 2**70, [1, "a"], {"a": [0.5]}, Reference("/a"), NoValue(np.dtype("i2"))),
        *(np.float32(0.1), np.uint64(2**64 - 1), np.complex64(1j), np.eye(2, dtype=">i2"), np.zeros((0, 3), "f4")),
    ],
    ids=repr,
)
def test_a_value_comes_back_with_its_type(value):
    assert repr(through_json(x=value)["x"]) == repr(value)


def test_what_would_mislead_other_readers_is_only_in_the_note():
    attributes = {LINKS: "mine", "resolution": np.nan}
    assert list(encode_attributes(attributes, "/")) == [RESERVED]
    np.testing.assert_equal(through_json(**attributes), attributes)


def test_what_cannot_be_stored_plainly_is_named():
    with pytest.warns(CompatibilityWarning, match="'x' of / is not finite"):
        assert through_json(x=-np.inf) == {"x": -np.inf}
    with pytest.raises(UnsupportedDataError, match="'x' of /"):
        through_json(x=object())


@pytest.mark.parametrize("value", [300, "text", [1, 2]])
def test_another_writers_value_wins_over_a_stale_note(value):
    assert decode_attributes(encode_attributes({"x": np.int8(1)}, "/") | {"x": value}) == {"x": value}


def test_an_update_leaves_the_rest_and_no_stale_note():
    stored = encode_attributes({"a": np.int8(1), "b": np.int8(2), "c": "kept"}, "/") | {LINKS: []}
    assert update_attributes(stored, {"a": 5}, {"b", LINKS}, "/") == {"a": 5, "c": "kept", LINKS: []}


def test_references_are_found_in_arrays_and_not_in_text():
    attributes = through_json(one=Reference("/a"), many=np.array(["/b", ""], REFERENCE), text="/c")
    assert references_in(attributes) == [Reference("/a"), Reference("/b")]


def test_values_are_compared_whatever_their_types():
    assert all(same_value(*pair) for pair in [((1, 2), np.array([1, 2])), (b"a", "a"), (np.nan, np.float32("nan"))])
    assert not any(same_value(*pair) for pair in [(np.nan, "NaN"), ([1], 1), (np.zeros((0, 2)), np.zeros((0, 3)))])


@pytest.mark.skipif(np.finfo(np.longdouble).nmant != 63, reason="needs a long double with padding")
def test_the_padding_of_a_long_double_counts_for_nothing():
    clean = np.longdouble(1) / 3
    padded = np.frombuffer(clean.tobytes()[:10].ljust(clean.itemsize, b"\7"), np.longdouble).reshape(())
    stored = encode_attributes({"third": padded}, "/")
    assert stored == encode_attributes({"third": clean}, "/")
    assert decode_attributes(stored | {"third": base64.b64encode(padded.tobytes()).decode()})["third"] == clean
    assert not same_value(clean, stored["third"])
