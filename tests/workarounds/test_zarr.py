"""These fail when zarr-python changes a private part that the package relies on."""

import numpy as np
import pytest
import zarr
from zarr.codecs import BloscCodec
from zarr.storage import MemoryStore, WrapperStore, ZipStore

from hdmf_zarr.workarounds.zarr import ArrayOnDemand, GroupOnDemand, around, blosc_for, ensure_open, inner_store, sync


def test_arrays_and_groups_need_only_their_one_field():
    root = zarr.create_group(MemoryStore())
    real = root.create_array("x", data=np.arange(3))
    array = object.__new__(type("Array", (ArrayOnDemand,), {"_make_async": lambda self: real._async_array}))
    group = object.__new__(type("Group", (GroupOnDemand,), {"_make_async": lambda self: root._async_group}))
    assert array[:].tolist() == group["x"][:].tolist() == [0, 1, 2]


def test_a_wrapper_is_copied_around_another_store():
    first, second = MemoryStore(), MemoryStore()
    zarr.create_group(second)
    wrapper = WrapperStore(first)
    assert sync(around(wrapper, second).exists("zarr.json"))
    assert inner_store(wrapper) is first


def test_a_zip_store_is_opened_once(tmp_path):
    with ZipStore(tmp_path / "a.zip", mode="w") as store:
        zarr.create_group(store)
    with ensure_open(ensure_open(ZipStore(tmp_path / "a.zip", mode="r"))) as store:
        assert sync(store.exists("zarr.json"))


@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_blosc_is_settled_as_zarr_settles_it(dtype):
    array = zarr.create_array(MemoryStore(), shape=(1,), dtype=dtype, compressors=BloscCodec())
    assert blosc_for(BloscCodec(), np.dtype(dtype)).to_dict() == array.compressors[0].to_dict()
