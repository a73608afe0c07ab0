"""Lazy arrays and groups, the chunk cache, reference resolvers and ``ZarrDataIO``."""
