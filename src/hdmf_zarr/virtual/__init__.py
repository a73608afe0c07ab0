"""Chunk indexes to and from trees of nodes: our own format, and LINDI."""
