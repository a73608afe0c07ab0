"""The parts of ``ZarrIO``, and the helper classes of hdmf-zarr's API."""
