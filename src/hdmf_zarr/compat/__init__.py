"""hdmf-zarr 0.13's spellings, translated to and from those of the core."""
