"""Threads, forks, caches and terminals. Nothing here knows of Zarr, and all of it survives a fork."""
