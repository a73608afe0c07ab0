"""Nodes that are written one at a time, and read back."""

from hdmf_zarr import ZarrIO


def saved(io):
    io.close()
    return ZarrIO(io.path, "r").read_builder()
