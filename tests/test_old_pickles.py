"""Single names of earlier releases. ``tests/released`` reads whole pickles that those releases made."""

import pickle

from zarr.storage import MemoryStore

from hdmf_zarr.old_pickles import NAMES
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.zarr_store import place_of_store
from tests.support.arrays import write_arrays


def test_unpickling_finds_every_former_name():
    for name, now in NAMES.items():
        module, _, attribute = name.rpartition(".")
        assert pickle.loads(f"chdmf_zarr.{module}\n{attribute}\n.".encode()) is now


def test_an_array_that_named_a_session_still_reads(tmp_path):
    path = str(write_arrays(tmp_path / "a", data=[1, 2]))
    session = NAMES["read.tree_session._reopened"](lambda: NAMES["read.formats.open_source"](path, Access()))
    assert NAMES["read.node_array._array_of"](session, "/data")[:].tolist() == [1, 2]


def test_a_pickle_of_the_attributes_themselves_still_reads():
    storage = place_of_store(MemoryStore())
    storage.write("key", [b"value"])

    class AsOnceStored:
        def __reduce__(self):
            return (
                object.__new__,
                (NAMES["storage.zarr_store.ZarrStoreStorage"],),
                {"store": storage.store, "location": storage.location},
            )

    assert pickle.loads(pickle.dumps(AsOnceStored())).read("key") == b"value"
