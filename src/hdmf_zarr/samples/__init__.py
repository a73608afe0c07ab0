"""Readers that feed a training loop: one Zarr group per sample, or windows of NWB series and spikes."""

from hdmf_zarr.samples.collation import pad_collate
from hdmf_zarr.samples.contents import list_contents
from hdmf_zarr.samples.group_readers import TensorStoreZarrReader, ZarrReader
from hdmf_zarr.samples.nwb_reader import NWBWindowReader
from hdmf_zarr.samples.samplers import ChunkBatchSampler, SessionBatchSampler, ShardedBatchSampler

__all__ = [
    "ChunkBatchSampler",
    "NWBWindowReader",
    "SessionBatchSampler",
    "ShardedBatchSampler",
    "TensorStoreZarrReader",
    "ZarrReader",
    "list_contents",
    "pad_collate",
]
