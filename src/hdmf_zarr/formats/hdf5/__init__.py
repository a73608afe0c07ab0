"""HDF5 files. h5py reads their structure; plain numbers are read from the file's bytes, outside h5py's lock."""
