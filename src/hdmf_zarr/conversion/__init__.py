"""Converting one file or a folder of them."""

from hdmf_zarr.conversion.entry import convert
from hdmf_zarr.conversion.report import ExternalFile, Outcome, PlannedArray, Report

__all__ = ["ExternalFile", "Outcome", "PlannedArray", "Report", "convert"]
