"""Values that were computed from a read which another writer has outdated."""

from functools import partial

import pytest

from hdmf_zarr import ZarrIO
from hdmf_zarr.chunks.cache import set_cache_size
from hdmf_zarr.errors import StoreChangedError
from tests.edit.side_by_side import saved, write_store

pytestmark = pytest.mark.usefixtures("ios_as_processes")


@pytest.mark.parametrize("is_reserved", [False, True])
@pytest.mark.parametrize("assigns_first", [False, True])
@pytest.mark.parametrize("key", [(0, 0), ...])
@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_no_increment_undoes_another(tmp_path, request, is_reserved, assigns_first, key, cache_bytes):
    request.addfinalizer(partial(set_cache_size, set_cache_size(cache_bytes)))
    store = write_store(tmp_path / "store", "chunks", is_reserved)
    with pytest.raises(StoreChangedError, match="same values of /x"), ZarrIO(store, "r+") as late:
        read = late._file["x"][key]
        if assigns_first:
            late._file["x"][key] = read + 1
        with ZarrIO(store, "r+") as early:
            early._file["x"][key] += 10
        if not assigns_first:
            late._file["x"][key] = read + 1
    assert saved(store)[0][0] == 10
