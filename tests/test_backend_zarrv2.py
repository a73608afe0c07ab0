import pickle

import numpy as np
import pytest
import zarr
from zarr.storage import LocalStore, MemoryStore

from hdmf_zarr import ZarrIO, ZarrV2IO, is_zarr_v2_file
from hdmf_zarr.backend_zarrv2 import UnsafePickleCodecError, ZarrV2SpecReader
from hdmf_zarr.errors import HdmfZarrWarning
from tests.formats.zarr2.stores import JSON, PICKLE, array, edit, group, objects
from tests.support.files import snapshot


@pytest.fixture
def store(tmp_path):
    store = group(tmp_path / "old.zarr", **{".specloc": "specifications"})
    array(store / "a", np.arange(3))
    array(group(store / "specifications") / "namespace", objects('{"namespaces": [1]}'), filters=[JSON])
    return store


def test_what_is_a_v2_store(store, example_store, example_file, tmp_path):
    zarr.create_group(in_memory := MemoryStore(), zarr_format=2)
    for place in (store, str(store), store.as_uri(), LocalStore(store), in_memory):
        assert is_zarr_v2_file(place) and ZarrV2IO.can_read(place)
    for place in (example_store, example_file, tmp_path, tmp_path / "missing", MemoryStore(), None):
        assert not is_zarr_v2_file(place) and not ZarrV2IO.can_read(place)


def test_it_reads_v2_only(store, example_store):
    with ZarrV2IO(store, "r-", allow_pickle=True) as io:
        data = io.read_builder()["a"].data
        assert isinstance(io, ZarrIO) and (io.allow_pickle, io.skipped_entries) == (True, [])
    assert pickle.loads(pickle.dumps(data))[:].tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="not a Zarr v2 store"):
        ZarrV2IO(example_store, "r")


@pytest.mark.parametrize("kind", [ZarrIO, ZarrV2IO])
def test_a_v2_store_is_never_changed(store, kind):
    before = snapshot(store)
    for mode in ("r+", "a", "w", "w-"):
        with pytest.raises(ValueError, match=r"Zarr v2|read-only"):
            kind(store, mode)
    with kind(store, "r") as io, pytest.raises(ValueError):
        io.read_builder()["a"].data[0] = 5
    assert snapshot(store) == before


def test_writing_is_not_implemented(store):
    with ZarrV2IO(store, "r") as io:
        for method in (io.write, io.export):
            with pytest.raises(NotImplementedError, match="read-only"):
                method(None)


def test_skipped_entries(store):
    edit(store / "a/.zarray", dtype="?")
    with pytest.warns(HdmfZarrWarning, match="/a"), ZarrV2IO(store, "r") as io:
        assert io.skipped_entries == [("/a", "the data type '?' is unknown")]


def test_mode_r_minus_ignores_consolidated_metadata(store):
    (store / ".zmetadata").write_text('{"metadata": {".zgroup": {}, "gone/.zgroup": {}}}')
    with ZarrV2IO(store, "r-") as io:
        assert io.skipped_entries == []


def test_the_spec_reader_takes_our_groups_and_zarrs(store):
    with ZarrV2IO(store, "r") as io:
        for root in (io._file, zarr.open_group(store, mode="r")):
            assert ZarrV2SpecReader(root["specifications"]).read_namespace("namespace") == [1]


def test_a_pickled_schema_is_always_refused(store):
    array(store / "specifications/namespace", objects("{}"), filters=[PICKLE])
    root = zarr.open_group(store, mode="r")
    with pytest.raises(UnsafePickleCodecError, match="pickled schema"):
        ZarrV2SpecReader(root["specifications"]).read_spec("namespace")
