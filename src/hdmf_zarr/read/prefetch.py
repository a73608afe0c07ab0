"""Fetching many small arrays at once, where each request is slow."""

from collections.abc import Iterable

from hdmf_zarr.arrays.editable import open_array
from hdmf_zarr.storage.session import Session


def prefetch(session: Session, array_paths: Iterable[str]) -> None:
    """Put the first chunk of each array in the cache. What fails here fails again, by name, when it is read."""
    if not session.storage.concurrency or session.is_dirty:
        return
    arrays = [array for path in array_paths if not (array := open_array(session, path)).metadata.sharding]
    arrays = [array for array in arrays if array.cached((0,) * len(array.metadata.shape)) is None]
    keys = [array.key((0,) * len(array.metadata.shape)) for array in arrays]
    for array, data in zip(arrays, session.storage.read_many(keys), strict=True):
        array.preload(data)
