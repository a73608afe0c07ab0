"""Where a zarr ``Store``, group or array is."""

from typing import Any

from zarr.storage import LocalStore

from hdmf_zarr.arrays.store import SessionStore
from hdmf_zarr.arrays.zarr_view import TreeSession
from hdmf_zarr.errors import NotFoundError
from hdmf_zarr.model import paths
from hdmf_zarr.places.locations import PlaceLike, canonical, open_place
from hdmf_zarr.places.place import Place


def place_for(given: PlaceLike, storage_options: dict[str, Any] | None = None) -> Place:
    """As ``open_place``, but the ``.store`` of one of our own nodes is the place that it shows."""
    if isinstance(given, SessionStore):
        if not isinstance(given.session, TreeSession):
            return given.session.base
        given = given.path
    if isinstance(given, str) and not given:
        raise NotFoundError("the path is empty; the working directory is '.'")
    return open_place(given, storage_options)


def whereabouts_of(node: Any) -> tuple[str, str]:
    """The location of a node's store, and its path in there."""
    store = node.store
    return store.path if isinstance(store, SessionStore) else open_place(store).location, paths.normalize(node.path)


def get_store_path(store: Any) -> str:
    """The resolved folder of a local store, and for any other its name."""
    if isinstance(store, SessionStore):
        return store.path
    return canonical(store.root) if isinstance(store, LocalStore) else str(store)
