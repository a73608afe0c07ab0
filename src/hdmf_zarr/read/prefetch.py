"""Fetching at once the small arrays that opening a file reads, where each request is slow."""

from collections.abc import Iterable
from contextlib import suppress

from hdmf_zarr.arrays.editable import open_array
from hdmf_zarr.errors import HdmfZarrError
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.array_metadata import Document
from hdmf_zarr.model.documents import is_group
from hdmf_zarr.model.first_reads import is_read_on_opening
from hdmf_zarr.storage.session import Session

_MAX_OBJECT_BYTES = 1 << 23


def prefetch(session: Session, nodes: Iterable[str]) -> None:
    """Cache the first chunk of those nodes that hdmf will look into. What fails here fails again when it is read."""
    if not session.storage.concurrency or session.is_dirty:
        return
    wanted = []
    for path in nodes:
        with suppress(HdmfZarrError):
            if _is_wanted(path, session.documents):
                array = open_array(session, path)
                metadata, first = array.metadata, (0,) * len(array.metadata.shape)
                size = grid.nbytes(tuple(map(min, metadata.shape, metadata.object_shape)), metadata.stored)
                if 0 not in metadata.shape and size <= _MAX_OBJECT_BYTES and array.cached(first) is None:
                    wanted.append((array, array.key(first)))
    with suppress(HdmfZarrError):
        for (array, _), data in zip(wanted, session.storage.read_many([key for _, key in wanted]), strict=True):
            with suppress(HdmfZarrError, ValueError):
                sharding = array.metadata.sharding
                array.preload(sharding.unpack(data).get(0) if sharding and data is not None else data)


def _is_wanted(path: str, documents: dict[str, Document]) -> bool:
    document, (parent, name) = documents[path], paths.split(path)
    shape = document.get("shape")
    if is_group(document) or not isinstance(shape, list) or not all(isinstance(length, int) for length in shape):
        return False
    return is_read_on_opening(name, shape, document["attributes"], documents.get(parent, document)["attributes"])
