"""A tree as a new HDF5 file, with compressed chunks copied unopened wherever HDF5 has the same filter."""
