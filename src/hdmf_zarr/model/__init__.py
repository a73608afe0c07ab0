"""Nodes, element types, paths, grids and schemas: what every format is turned into. Nothing here does I/O."""
