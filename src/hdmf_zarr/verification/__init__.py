"""Checking that a store is whole, and that it equals its source."""

from hdmf_zarr.verification.entry import verify
from hdmf_zarr.verification.faults import Fault

__all__ = ["Fault", "verify"]
