"""Nodes, types, codecs and the on-disk convention. Nothing here does I/O."""
