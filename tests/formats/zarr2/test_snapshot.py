import json
import warnings
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr import ZarrIO, convert, verify
from hdmf_zarr.errors import HdmfZarrError, HdmfZarrWarning, IncompleteConversionError, SourceError
from hdmf_zarr.model.nodes import arrays_of
from tests.formats.zarr2.stores import (
    JSON,
    PICKLE,
    UTF8,
    array,
    edit,
    group,
    objects,
    pointer,
    put,
    tree_and_skipped,
    tree_of,
)


def read_with_warning(store, match):
    with pytest.warns(HdmfZarrWarning, match=match):
        return tree_and_skipped(store)


@pytest.mark.parametrize(
    "changes",
    [
        {"shape": [-1]},
        {"shape": [2**63]},
        {"shape": [1] * 100, "chunks": [1] * 100},
        {"shape": "3"},
        {"chunks": [0]},
        {"chunks": [2**40]},
        {"chunks": [1, 1]},
        {"dtype": "<i3"},
        {"dtype": "|S0"},
        {"dtype": "<U99999999"},
        {"dtype": "i4,O"},
        {"dtype": [["a", "<i4", [2**40]]]},
        {"dtype": [["a", "<i4"], ["a", "<i4"]]},
        {"dtype": "|O"},
        {"fill_value": "many"},
        {"order": "K"},
        {"dimension_separator": "/../"},
        {"filters": {"id": "zlib"}},
        {"filters": [PICKLE]},
        {"compressor": PICKLE},
        {"compressor": {"id": "wrapper", "inner": PICKLE}},
        {"zarr_format": 3},
    ],
    ids=str,
)
def test_an_absurd_array_is_left_out_and_stops_a_conversion(store, changes):
    array(store / "sound", np.arange(3))
    edit(array(store / "a", np.arange(3)) / ".zarray", **changes)
    tree, skipped = read_with_warning(store, "cannot read /a in")
    assert (list(tree), [path for path, _ in skipped]) == (["/", "/sound"], ["/a"])
    with pytest.warns(HdmfZarrWarning), pytest.raises(IncompleteConversionError, match="/a: "):
        convert(store, store.parent / "new.zarr")
    assert not (store.parent / "new.zarr").exists()
    assert [fault.path for fault in verify(store)] == ["/a"]


@pytest.mark.parametrize("name", [".zarray", ".zattrs"])
@pytest.mark.parametrize("data", [b"", b"[]", b'{"a": 1', b"\xff\xfe\xfd", b"[" * 100_000], ids=range(5))
def test_a_document_that_is_not_a_json_object(store, name, data):
    (array(store / "a", np.arange(3)) / name).write_bytes(data)
    assert list(read_with_warning(store, f"/a in .* its {name} is not")[0]) == ["/"]


@pytest.mark.parametrize(
    "attributes",
    [
        {"zarr_link": 3},
        {"zarr_link": [{"name": "x"}]},
        {"zarr_link": [pointer("/", name="../x")]},
        {"zarr_link": [pointer("/", "a\0b", name="x")]},
        {"x": {"zarr_dtype": "object", "value": None}},
        {"x": json.loads("[" * 200 + "]" * 200)},
        {"x": "\ud800"},
    ],
    ids=range(7),
)
def test_a_malformed_link_or_attribute_is_left_out_alone(store, attributes):
    group(store / "g", kept=1, **attributes)
    tree, skipped = read_with_warning(store, "cannot read /g")
    assert (list(tree), tree["/g"].attributes, len(skipped)) == (["/", "/g"], {"kept": 1}, 1)


def test_data_in_a_codec_that_is_not_installed_is_an_error_to_read(store):
    edit(array(store / "a", np.arange(3)) / ".zarray", compressor={"id": "not-installed"})
    tree, skipped = read_with_warning(store, "needs the codec 'not-installed'")
    assert (tree["/a"].shape, len(skipped)) == ((3,), 1)
    with pytest.raises(SourceError, match=r"/a in .*'not-installed'"):
        tree["/a"].values()


def test_a_damaged_compound_with_text_does_not_keep_the_store_from_opening(store):
    array(store / "a", objects([1]), {"zarr_dtype": [{"name": "label", "dtype": "str_"}]}, filters=[JSON])
    with pytest.warns(HdmfZarrWarning, match="chunk 0 of /a"), ZarrIO(store, "r") as io:
        assert not io.read_builder().datasets


def test_a_real_node_hides_a_link_of_its_name(store):
    array(store / "a", np.arange(3))
    edit(store / ".zattrs", zarr_link=[pointer("/", name="a")])
    assert tree_of(store)["/a"].shape == (3,)


WORDS = [
    *[
        "|O",
        "<i4",
        ">f8",
        "<U2",
        "|S3",
        "|V4",
        "<M8[s]",
        "<m8[s]",
        "<f16",
        "|b1",
        "<c8",
        "NaN",
        "AAAA",
        "",
        ".",
        "/",
        "F",
    ],
    *["object", "scalar", "str_", "int32", "pickle", "json2", "vlen-utf8", "vlen-array", "zlib", "delta", "shuffle"],
    *["id", "name", "path", "source", "dtype", "value", "zarr_dtype", "_REFERENCE", "_HDMF_ZARR", "/ints", "x://["],
]
ANY_JSON = st.recursive(
    st.sampled_from([None, True, 0, 1, 2, -1, 2**31, 2**64, 10**400, 0.5, float("nan"), *WORDS]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=4,
)


def _places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _small_store(store):
    reference = {"zarr_dtype": "object", "value": pointer("/ints", source_object_id="id")}
    group(store, object_id="id", zarr_link=[pointer("/ints", name="link")], table=reference, **{".specloc": "x"})
    array(store / "ints", np.arange(4, dtype="i4"), {"_ARRAY_DIMENSIONS": ["x"], "unit": "V"}, chunks=(3,))
    array(store / "text", objects("a"), {"zarr_dtype": "scalar"}, filters=[UTF8])
    array(
        store / "rows", np.zeros(2, [("a", "i4"), ("b", "U2")]), fill_value=None, filters=[{"id": "zlib", "level": 1}]
    )
    declared = [{"name": "a", "dtype": "int32"}, {"name": "b", "dtype": "object"}]
    array(store / "mixed", objects([1, pointer("/ints")]), {"zarr_dtype": declared}, filters=[JSON], compressor=None)
    return [*sorted(store.rglob(".za*")), store / "mixed" / "0"]


@given(st.data())
def test_mangled_metadata_gives_only_our_own_errors(tmp_path_factory, data):
    store = tmp_path_factory.mktemp("mangled") / "old.zarr"
    path = data.draw(st.sampled_from(_small_store(store)))
    document = json.loads(path.read_text()) or {"x": 0}
    for _ in range(data.draw(st.integers(1, 2))):
        places = list(_places(document))
        holder, key = places[data.draw(st.integers(0, len(places) - 1))]
        holder[key] = data.draw(ANY_JSON)
    put(path, document)
    with warnings.catch_warnings(action="ignore"):
        # One bad entry must not keep the others from being read.
        with ZarrIO(store, "r") as io:
            snapshot = io._opened("read")
            with suppress(HdmfZarrError):
                io.read_builder()
        if all(np.prod(node.shape) * node.dtype.itemsize < 10**6 for _, node in arrays_of(snapshot.tree)):
            with suppress(HdmfZarrError):
                convert(store, store.parent / "new.zarr")
