"""Converting one file or a folder of them."""

from hdmf_zarr.conversion.entry import convert
from hdmf_zarr.conversion.report import Outcome, Report

__all__ = ["Outcome", "Report", "convert"]
