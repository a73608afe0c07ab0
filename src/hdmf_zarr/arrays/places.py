"""Where a zarr ``Store``, group or array is."""

from typing import Any

from zarr.storage import LocalStore

from hdmf_zarr.arrays.store import SessionStore
from hdmf_zarr.arrays.zarr_view import TreeSession
from hdmf_zarr.errors import NotFoundError
from hdmf_zarr.model import paths
from hdmf_zarr.places.locations import Place, canonical, open_storage
from hdmf_zarr.places.place import Storage


def storage_for(place: Place, storage_options: dict[str, Any] | None = None) -> Storage:
    """As ``open_storage``, but the ``.store`` of one of our own nodes is the place that it shows."""
    if isinstance(place, SessionStore):
        if not isinstance(place.session, TreeSession):
            return place.session.base
        place = place.path
    if isinstance(place, str) and not place:
        raise NotFoundError("the path is empty; the working directory is '.'")
    return open_storage(place, storage_options)


def place_of(node: Any) -> tuple[str, str]:
    """The location of a node's store, and its path in there."""
    store = node.store
    return store.path if isinstance(store, SessionStore) else open_storage(store).location, paths.normalize(node.path)


def get_store_path(store: Any) -> str:
    """The resolved folder of a local store, and for any other its name."""
    if isinstance(store, SessionStore):
        return store.path
    return canonical(store.root) if isinstance(store, LocalStore) else str(store)
