"""Damaged or absurd metadata gets a clear error, or is harmless."""

import json
import os
import shutil
import warnings

import h5py
import numpy as np
import pytest
from hdmf.backends.warnings import BrokenLinkWarning
from hypothesis import given, settings
from hypothesis import strategies as st

from hdmf_zarr import NWBZarrIO, ZarrIO, convert, verify
from hdmf_zarr.errors import HdmfZarrError, HdmfZarrWarning, InvalidStoreError
from hdmf_zarr.places.folder import Folder
from tests.support.hdf5 import converted
from tests.support.oracle import contents


def fill(file):
    file.create_dataset("group/numbers", data=np.arange(400).reshape(200, 2), chunks=(2, 2), compression="gzip")
    file["text"] = np.array(["a", "b"], h5py.string_dtype())
    file["scalar"] = 1.5
    file["rows"] = np.array(
        [(1, "x", file["text"].ref)], [("n", "i4"), ("s", h5py.string_dtype()), ("r", h5py.ref_dtype)]
    )
    file["link"] = h5py.SoftLink("/group")
    file["group"].attrs.update(gain=np.float32([1, np.nan]), target=file["text"].ref)


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pristine")
    with warnings.catch_warnings(action="ignore"):
        converted(folder, fill)
    return folder / "plain.zarr"


@pytest.fixture
def store(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "store")


def edit(store, node, change):
    path = store / node / "zarr.json"
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def read_all(store):
    with ZarrIO(store, "r") as io:
        return contents(io.read_builder())


def test_opening_reads_one_metadata_document(example_store, monkeypatch):
    found, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda self, key, *part: found.append(key) or read(self, key, *part))
    with NWBZarrIO(example_store, "r") as io:
        io.read()
    assert {key for key in found if key.endswith("zarr.json")} == {"zarr.json"}


@pytest.mark.parametrize("node", ["", "group", "group/numbers"])
@pytest.mark.parametrize(
    "text",
    [b"", b'{"zarr_format": 3, "node_', b"\xff\xfe\x00", b"[]", b"[" * 100_000, b'{"zarr_format": 4}'],
    ids=range(6),
)
def test_garbage(store, node, text):
    (store / node / "zarr.json").write_bytes(text)
    with pytest.raises(InvalidStoreError, match=f"{node}/zarr.json in {store}".lstrip("/")):
        read_all(store)


def test_a_newer_format_is_refused(store):
    edit(store, "", lambda root: root["attributes"]["_HDMF_ZARR"].update(format=3))
    with pytest.raises(InvalidStoreError, match="format version 3"):
        read_all(store)


@pytest.mark.parametrize("key", ["../outside", "/etc", "group/../../outside", "a/" * 200 + "b"], ids=range(4))
def test_paths_that_leave_the_store(store, key):
    edit(
        store,
        "",
        lambda root: root["consolidated_metadata"]["metadata"].update({key: {"zarr_format": 3, "node_type": "group"}}),
    )
    with pytest.raises(InvalidStoreError, match="leaves the store"):
        read_all(store)


@pytest.mark.parametrize(
    "targets", [{"a": "/b", "b": "/a"}, {"a": "/a/deeper"}, {"a": "/../../outside"}, {"a": "/gone"}]
)
def test_links_that_loop_or_dangle_leave_the_rest_readable(store, targets):
    expected = read_all(store)
    edit(
        store,
        "",
        lambda root: root["attributes"]["_LINKS"].extend(
            {"name": name, "source": ".", "path": path} for name, path in targets.items()
        ),
    )
    with pytest.warns(BrokenLinkWarning, match="the link /[ab] in"):
        assert read_all(store) == expected


def test_a_folder_that_holds_itself(store):
    expected = read_all(store)
    os.symlink(store, store / "group" / "again")
    assert read_all(store) == expected


@pytest.mark.parametrize("shape", [[2**62, 2**62], [-1, 2], [1] * 100, [1.5, 2], [10**15, 2]])
def test_absurd_shapes(store, shape):
    edit(store, "group/numbers", lambda array: array.update(shape=shape))
    with pytest.raises((InvalidStoreError, MemoryError), match="/group/numbers"):
        read_all(store)


def places(value, route=()):
    yield route
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield from places(member, (*route, key))


ODD_VALUES = [
    None,
    True,
    0,
    -1,
    3,
    2**70,
    1.5,
    "",
    "x",
    "/",
    "../x",
    "{",
    [],
    [0],
    [[]],
    [None],
    ["a", "b"],
    {},
    {"name": "x"},
    {"path": 1},
]


@settings(max_examples=settings().max_examples * 6)
@given(data=st.data())
def test_fuzzed_metadata_reads_or_raises_our_error(pristine, tmp_path_factory, data):
    store = shutil.copytree(pristine, tmp_path_factory.mktemp("fuzz") / "store")

    def mutate(document):
        document.pop("consolidated_metadata", None)
        *route, last = data.draw(st.sampled_from(list(places(document))[1:]))
        for key in route:
            document = document[key]
        if data.draw(st.integers(0, 5)):
            document[last] = data.draw(st.sampled_from(ODD_VALUES))
        else:
            del document[last]

    edit(store, data.draw(st.sampled_from(["", "group", "group/numbers", "text", "scalar", "rows"])), mutate)
    for use in read_all, verify, lambda store: convert(store, store.with_name("copy")):
        try:
            with warnings.catch_warnings(action="ignore"):
                use(store)
        except HdmfZarrError as error:
            assert "/" in str(error)
    shutil.rmtree(store.parent)


def test_an_array_that_was_copied_from_a_later_state_is_warned_of(pristine, store, tmp_path):
    with ZarrIO(store, "r+") as io:
        io._file["group/numbers"][0] = -1
        io._file["text"][0] = "changed"
    half = shutil.copytree(pristine, tmp_path / "half")
    shutil.copytree(store / "group", half / "group", dirs_exist_ok=True)
    with pytest.warns(HdmfZarrWarning, match="mixture of two states: /group/numbers"):
        ZarrIO(half, "r").close()
