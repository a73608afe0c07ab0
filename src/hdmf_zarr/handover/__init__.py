"""Exports from a store that hdmf's HDF5 backend starts, and this package carries out."""
