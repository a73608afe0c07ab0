"""What every kind of place promises, held against a dictionary."""

import pickle
import shutil

import pytest
from zarr.storage import MemoryStore

from hdmf_zarr.errors import ReadOnlyError
from hdmf_zarr.places.opening import open_place
from hdmf_zarr.places.place import Prefixed, gathered

KEYS = {"top": b"0123456789", "empty": b"", "a/é %41": b"abc", "a/b/deep": b"de", "ab/c": b"f"}
SPANS = [(0, None), (0, 1), (2, 0), (3, 5), (8, 99), (10, 1), (99, None), (-4, None), (-99, None), (-4, 2)]
WRITABLE = ["folder", "bucket", "store", "prefixed"]

writable = pytest.mark.parametrize("place", WRITABLE, indirect=True)
listable = pytest.mark.parametrize("place", [*WRITABLE, "zip"], indirect=True)
readable = pytest.mark.parametrize("place", [*WRITABLE, "zip", "web"], indirect=True)


@pytest.fixture
def place(request, tmp_path):
    match request.param:
        case "bucket":
            place = open_place(f"{request.getfixturevalue('bucket').url}/store")
        case "store":
            place = open_place(MemoryStore())
        case "prefixed":
            (base := open_place(tmp_path)).write("store-not/key", [b"outside"])
            place = Prefixed(base, "store/")
        case _:
            place = open_place(tmp_path / "store")
    for key, data in KEYS.items():
        place.write(key, [data])
    if request.param == "zip":
        return open_place(shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "store"))
    return open_place(f"{request.getfixturevalue('web').url}/store") if request.param == "web" else place


def contents(place):
    return {key: bytes(place.read(key)) for key, _ in place.list("")}


@readable
def test_a_read_is_a_slice_and_only_a_missing_key_gives_none(place):
    for key in "top", "empty":
        assert [place.read(key, *span) for span in SPANS] == [KEYS[key][start:][:size] for start, size in SPANS]
    assert [place.read("absent", *span) for span in SPANS] == [None] * len(SPANS)
    assert place.read_many([*KEYS, "a", "top/below"]) == [*KEYS.values(), None, None]


@readable
def test_a_pickle_of_it_or_of_one_of_its_folders_reads_the_same(place):
    for original, key in (place, "a/b/deep"), (place.below("a"), "b/deep"):
        copy = pickle.loads(pickle.dumps(original))
        assert (copy.location, copy.traits, copy.read(key)) == (original.location, original.traits, b"de")


@listable
def test_listings_give_what_lies_under_a_prefix(place):
    for prefix in "", "a/", "a/b/", "absent/", "top/":
        assert dict(place.list(prefix)) == {key: len(data) for key, data in KEYS.items() if key.startswith(prefix)}
    assert place.children("") == ({"a", "ab"}, {"top": 10, "empty": 0})
    assert place.children("a/") == ({"b"}, {"é %41": 3})
    assert {"a", "ab"} <= set(place.folders("")) <= {"a", "ab", "top", "empty"}


@writable
def test_each_way_of_writing_replaces_the_whole_value(place):
    place.write("top", iter([b"x", memoryview(b"y")]))
    place.publish("ab/c", [b"published"])
    place.write_large("new/large", [b"z"] * 3, 3)
    assert contents(place) == KEYS | {"top": b"xy", "ab/c": b"published", "new/large": b"zzz"}


@writable
def test_promoting_twice_or_from_nothing_does_no_harm(place):
    for source in "top", "top", "absent":
        place.promote(source, "a/b/deep")
    assert place.read("a/b/deep") == KEYS["top"]


@writable
def test_deleting_takes_only_what_is_named(place):
    for key in "top", "absent":
        place.delete(key)
    place.delete_all("absent/")
    place.delete_all("a/b/")
    assert set(contents(place)) == set(KEYS) - {"top", "a/b/deep"}
    place.delete_all("a/")
    assert set(contents(place)) == {"empty", "ab/c"}
    place.delete_all("")
    assert contents(place) == {}


@pytest.mark.parametrize("place", ["zip", "web"], indirect=True)
@pytest.mark.parametrize(
    "change",
    [("write", "top", []), ("publish", "top", []), ("promote", "top", "b"), ("delete", "top"), ("delete_all", "")],
    ids=lambda change: change[0],
)
def test_a_place_that_is_only_read_refuses_every_change(place, change):
    with pytest.raises(ReadOnlyError):
        getattr(place, change[0])(*change[1:])


def test_small_parts_are_gathered_and_a_large_one_is_not_copied():
    large = memoryview(b"large")
    pieces = list(gathered([b"a", b"bc", large, b"", b"d"], 3))
    assert pieces == [b"abc", b"large", b"d"]
    assert pieces[1] is large
