"""Chunk indexes, through which an HDF5 file reads as a Zarr store without being copied."""

from typing import TYPE_CHECKING, Any

from hdmf_zarr.indexing.entry import index_hdf5

if TYPE_CHECKING:
    from hdmf_zarr.indexing.index_store import IndexStore

__all__ = ["IndexStore", "index_hdf5"]


def __getattr__(name: str) -> Any:
    # zarr takes long to import, and indexing does without it.
    if name == "IndexStore":
        from hdmf_zarr.indexing.index_store import IndexStore

        return IndexStore
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
