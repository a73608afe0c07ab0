"""Readers that feed a training loop: one Zarr group per sample, or windows of NWB time series."""

from hdmf_zarr.samples.collation import pad_collate
from hdmf_zarr.samples.group_readers import TensorStoreZarrReader, ZarrReader
from hdmf_zarr.samples.nwb_reader import NWBWindowReader

__all__ = ["NWBWindowReader", "TensorStoreZarrReader", "ZarrReader", "pad_collate"]
