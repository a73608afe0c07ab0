"""The Zarr v2 stores of hdmf-zarr up to 0.13. They are only read, and nothing in them is ever run."""
