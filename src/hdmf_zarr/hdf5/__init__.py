"""HDF5 files to and from trees of nodes."""
