"""Zarr v2 stores, as hdmf-zarr 0.13 and older wrote them. They are only ever read."""
