"""The only code that touches private parts of hdmf, zarr and h5py: a module each, with the reason for each use."""
