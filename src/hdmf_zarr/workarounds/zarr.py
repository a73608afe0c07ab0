"""The private parts of zarr-python that this package has to touch, each with its reason."""

import copy
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.buffer import default_buffer_prototype
from zarr.codecs import BloscCodec
from zarr.core.array_spec import ArrayConfig, ArraySpec
from zarr.core.attributes import Attributes  # the type of ``.attrs``, which has no public name
from zarr.core.group import GroupMetadata  # the same for a group's ``.metadata``
from zarr.core.sync import sync  # a Store's coroutines have to run on zarr's own event loop
from zarr.dtype import parse_dtype
from zarr.storage import WrapperStore


class ArrayOnDemand(zarr.Array):  # type: ignore[type-arg]
    """zarr's arrays keep their state in one private field, which takes a millisecond to make and is rarely needed."""

    def _make_async(self) -> Any:
        raise NotImplementedError

    @property
    def _async_array(self) -> Any:  # type: ignore[override]
        return self._make_async()


class GroupOnDemand(zarr.Group):
    """The same for groups, where that field would also keep showing the metadata that it was made from."""

    def _make_async(self) -> Any:
        raise NotImplementedError

    @property
    def _async_group(self) -> Any:  # type: ignore[override]
        return self._make_async()


def async_array_of(array: Any) -> Any:
    """Two arrays around the same one see each other's resizing. Only later releases give it a public name."""
    return array._async_array if isinstance(array, zarr.Array) else array


def take_async_array(array: ArrayOnDemand) -> Any:
    """The state that zarr gave an array before it was given our class, or ``None``."""
    return vars(array).pop("_async_array", None)


def inner_store(wrapper: WrapperStore[Any]) -> Store:
    """A wrapper does not show what it wraps, and that says where the store is."""
    return wrapper._store  # type: ignore[no-any-return]


def around(wrapper: WrapperStore[Any], store: Store) -> Store:
    """A copy of a wrapper around another store. Subclasses have constructors of their own."""
    other = copy.copy(wrapper)
    other._store = store
    return other


def ensure_open(store: Store) -> Store:
    """Only making a store opens it in public, and a ``ZipStore`` does not open itself for every call."""
    sync(store._ensure_open())
    return store


def blosc_for(item: BloscCodec, stored: np.dtype) -> BloscCodec:
    """zarr leaves Blosc's element size and shuffle open until it sees an array, in a form that it does not export."""
    spec = ArraySpec((), parse_dtype(stored, zarr_format=3), 0, ArrayConfig.from_dict({}), default_buffer_prototype())
    return item.evolve_from_array_spec(spec)
