"""hdmf-zarr's helper classes, under the names that programs import."""

from hdmf_zarr.arrays.dataio import ZarrDataIO
from hdmf_zarr.arrays.lazy import HDMFZarrArray
from hdmf_zarr.facade.chunk_queue import ZarrIODataChunkIteratorQueue
from hdmf_zarr.facade.places import get_store_path
from hdmf_zarr.facade.reference import ZarrReference
from hdmf_zarr.facade.spec_groups import ZarrSpecReader, ZarrSpecWriter

__all__ = [
    "HDMFZarrArray",
    "ZarrDataIO",
    "ZarrIODataChunkIteratorQueue",
    "ZarrReference",
    "ZarrSpecReader",
    "ZarrSpecWriter",
    "get_store_path",
]
