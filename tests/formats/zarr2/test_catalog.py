import json
import shutil

import numpy as np
import pytest
from zarr.storage import ZipStore

from hdmf_zarr import NWBZarrIO, convert, verify
from hdmf_zarr.errors import HdmfZarrWarning, IncompleteConversionError, InvalidStoreError, StorageError
from hdmf_zarr.places.opening import open_place
from tests.formats.zarr2.stores import array, consolidate, edit, group, tree_and_skipped, tree_of
from tests.support.files import open_nwb
from tests.support.oracle import assert_same_contents


def test_a_local_store_is_read_as_it_now_is(store):
    array(store / "grown", np.arange(2))
    group(store / "changed", value=1)
    consolidate(store)
    array(store / "grown", np.arange(5), chunks=(2,))
    group(store / "changed", value=2)
    group(store / "added")
    tree = tree_of(store)
    assert (tree["/grown"].shape, tree["/changed"].attributes, "/added" in tree) == ((5,), {"value": 2}, True)


def test_the_copy_stands_in_for_documents_that_are_gone(store):
    array(store / "a", np.arange(3), {"unit": "V"})
    consolidate(store)
    for name in (".zarray", ".zattrs"):
        (store / "a" / name).unlink()
    node = tree_of(store)["/a"]
    assert (node.values().tolist(), node.attributes) == ([0, 1, 2], {"unit": "V"})


def test_a_node_that_is_gone_is_reported_unless_the_copy_is_ignored(store):
    array(store / "a", np.arange(3))
    consolidate(store)
    shutil.rmtree(store / "a")
    with pytest.warns(HdmfZarrWarning, match="/a in .* gone"):
        tree, skipped = tree_and_skipped(store)
    assert (list(tree), [path for path, _ in skipped]) == (["/"], ["/a"])
    assert list(tree_of(store, use_consolidated=False)) == ["/"]


@pytest.mark.parametrize("text", ["", "[]", '{"metadata": 3}', '{"metadata": {".zgroup": {}, "../x/.zgroup": {}}}'])
def test_a_broken_copy_matters_only_where_it_is_needed(store, web, text):
    group(store / "a")
    (store / ".zmetadata").write_text(text)
    assert list(tree_of(store)) == ["/", "/a"]
    with pytest.raises(InvalidStoreError, match=r"cannot be listed, and its \.zmetadata"):
        tree_of(f"{web.url}/old.zarr")


def test_foreign_files_and_loops_of_folders_are_passed_over(store):
    (store / "notes").mkdir()
    (store / "notes" / "readme.txt").write_text("hello")
    (group(store / "a") / "up").symlink_to(store)
    assert list(tree_of(store)) == ["/", "/a"]


def test_a_root_that_is_an_array_or_is_unreadable(tmp_path, store):
    with pytest.raises(InvalidStoreError, match="single Zarr array"):
        tree_of(array(tmp_path / "one.zarr", np.arange(2)))
    (store / ".zattrs").write_text("{")
    with pytest.raises(InvalidStoreError, match=r"old\.zarr: its \.zattrs is not JSON"):
        tree_of(store)


def test_a_zip_file(old_nwb, twin):
    archive = shutil.make_archive(old_nwb, "zip", old_nwb)
    with NWBZarrIO(ZipStore(archive, mode="r"), "r") as io, open_nwb(twin) as expected:
        assert_same_contents(io, expected)


def test_a_web_server_needs_no_listing_and_few_round_trips(old_nwb, twin, web):
    web.latency = 0.2
    with NWBZarrIO(f"{web.url}/old.nwb.zarr", "r") as io, open_nwb(twin) as expected:
        io.read_builder()
        requests = len(web.requests)
        assert web.round_trips <= 8
        assert not [path for path in web.paths() if path.endswith("/.zattrs") and path.count("/") > 2]
        web.latency = 0
        assert_same_contents(io, expected)
    web.reset()
    NWBZarrIO.read_nwb(f"{web.url}/old.nwb.zarr").read_io.close()
    assert len(web.requests) <= requests + 2


def test_converting_from_a_web_server_loses_no_chunk(old_nwb, twin, web, tmp_path):
    convert(f"{web.url}/old.nwb.zarr", tmp_path / "new.zarr")
    assert verify(tmp_path / "new.zarr", against=twin) == []


def test_a_failing_server_is_an_error_and_never_a_fill_value(store, web):
    array(store / "a", np.ones(4), chunks=(2,))
    consolidate(store)
    web.fail(500, "/a/1")
    with pytest.raises(StorageError):
        tree_of(f"{web.url}/old.zarr")["/a"].values()


def test_schemas_that_cannot_be_found_stop_a_conversion_but_not_a_read(old_nwb, web, tmp_path):
    consolidate(old_nwb, without="specifications")
    with pytest.warns(UserWarning) as caught, NWBZarrIO(f"{web.url}/old.nwb.zarr", "r") as io:
        assert io.read().acquisition["words"].data[:].tolist() == ["a", "bb"]
    assert "lacks the cached schemas" in str(caught[0].message)
    with pytest.warns(HdmfZarrWarning), pytest.raises(IncompleteConversionError, match="/specifications"):
        convert(f"{web.url}/old.nwb.zarr", tmp_path / "new.zarr")


@pytest.mark.parametrize("copy", ["without schemas", "outdated", "absent"])
def test_a_bucket_is_listed_for_what_the_copy_lacks(store, bucket, copy):
    edit(store / ".zattrs", **{".specloc": "specifications"})
    array(group(store / "specifications") / "schema", np.arange(2))
    array(group(store / "g") / "a", np.arange(5), chunks=(2,))
    if copy != "absent":
        consolidate(store, without="specifications" if copy == "without schemas" else "g/")
    if copy == "outdated":
        edit(store / ".zattrs", note="added later")
    tree = tree_of(open_place(bucket.put("old.zarr", store), bucket.options))
    assert list(tree) == ["/", "/g", "/g/a", "/specifications", "/specifications/schema"]
    assert tree["/g/a"].values().tolist() == [0, 1, 2, 3, 4]
    assert tree["/"].attributes == json.loads((store / ".zattrs").read_text())
