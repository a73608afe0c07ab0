"""A tree of nodes to an HDF5 file."""
