"""Zarr v3 as this package stores it, which plain zarr and hdmf-zarr 0.14 read too. ``docs/format.md`` specifies it."""
