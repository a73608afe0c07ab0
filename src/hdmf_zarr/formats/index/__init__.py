"""Our own chunk index: where the chunks of an HDF5 file lie. It refuses a file that has changed since."""
