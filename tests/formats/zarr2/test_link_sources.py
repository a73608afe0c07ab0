import pytest

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.model.references import Reference
from tests.formats.zarr2.stores import PICKLE, array, edit, group, objects, pointer, tree_of


def linked(store, *targets):
    edit(store / ".zattrs", zarr_link=[target | {"name": f"link{n}"} for n, target in enumerate(targets)])
    return tree_of(store)["/link0"].target


@pytest.fixture(autouse=True)
def members(store):
    group(store / "group")
    array(store / "array", objects(None), filters=[PICKLE])


@pytest.mark.parametrize("source", [".", "./", None, "old.zarr", "../old.zarr", "..\\old.zarr", "ABSOLUTE"])
def test_spellings_of_the_store_itself(store, source):
    assert linked(store, pointer("/group", str(store) if source == "ABSOLUTE" else source)) == Reference("/group")


@pytest.mark.parametrize("source", ["../raw.zarr", "raw.zarr", "/gone/raw.zarr", "C:\\gone\\raw.zarr", "..\\raw.zarr"])
def test_spellings_of_a_sibling(store, source):
    raw = group(store.parent / "raw.zarr", object_id="another")
    assert linked(
        store, pointer("/group", source) if "gone" not in source else pointer("/array", source)
    ).source == str(raw)


def test_an_absolute_path_that_exists_wins(store):
    group(store.parent / "raw.zarr")
    raw = group(store.parent / "far" / "raw.zarr")
    assert linked(store, pointer("/array", str(raw))).source == str(raw)


def test_a_lost_store_of_the_same_name_is_not_this_one(store):
    assert linked(store, pointer("/array", "/gone/old.zarr")) == Reference("/array", "/gone/old.zarr")


def test_a_store_that_names_itself_counts_from_its_parent(tmp_path):
    store, right = group(tmp_path / "a" / "b" / "old.zarr"), group(tmp_path / "a" / "raw.zarr")
    group(tmp_path / "a" / "b" / "raw.zarr")
    assert linked(store, pointer("/x", "../raw.zarr"), pointer("/", "old.zarr")).source == str(right)


def test_a_renamed_store_is_known_by_its_references(store):
    group(store.parent / "first.zarr", object_id="since replaced")
    own = pointer("/group", "first.zarr", source_object_id="root-id")
    edit(store / "group/.zattrs", table={"zarr_dtype": "object", "value": own})
    array(store / "column", objects(own), {"zarr_dtype": "object"}, filters=[PICKLE])
    assert linked(store, pointer("/group", "first.zarr")) == Reference("/group")
    tree = tree_of(store)
    assert (tree["/group"].attributes["table"], tree["/column"].values().tolist()) == (Reference("/group"), ["/group"])


def test_a_renamed_store_is_known_by_a_link_to_a_dataset(store):
    assert linked(store, pointer("/group", "first.zarr"), pointer("/array", "first.zarr")) == Reference("/group")


def test_a_copy_beside_its_original_links_to_itself(store):
    group(store.parent / "first.zarr", object_id="root-id")
    assert linked(store, pointer("/group", "first.zarr")) == Reference("/group")


def test_a_guess_at_a_former_name_warns(store):
    with pytest.warns(HdmfZarrWarning, match="'first.zarr'.*former name"):
        assert linked(store, pointer("/group", "first.zarr")) == Reference("/group")


def test_a_reference_into_another_store_stays_there(store):
    theirs = pointer("/group", "raw.zarr", source_object_id="another")
    array(store / "column", objects(theirs), {"zarr_dtype": "object"}, filters=[PICKLE])
    (element,) = tree_of(store)["/column"].values()
    assert Reference.from_element(element) == Reference("/group", str(store.parent / "raw.zarr"))


@pytest.mark.parametrize(("object_id", "is_external"), [("copied", False), ("replaced", True), (None, True)])
def test_an_export_that_refers_to_its_original_means_its_own_copy(store, object_id, is_external):
    group(store / "group", object_id="copied")
    fields = pointer("/group", "../original.zarr", object_id=object_id, source_object_id="root-id")
    array(store / "column", objects(fields), {"zarr_dtype": "object"}, filters=[PICKLE])
    assert Reference.from_element(tree_of(store)["/column"].values()[0]).is_external == is_external
