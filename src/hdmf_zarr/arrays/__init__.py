"""A snapshot of any format behind zarr-python's API: ``Array``, ``Group``, ``Store`` and ``.attrs``.

These hold a snapshot and a path, and no data of their own. Reads go to the snapshot's sources, and changes to its
editor. Zarr documents for another format are made only when zarr's API asks for them.
"""
