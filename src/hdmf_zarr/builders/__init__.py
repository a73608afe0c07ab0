"""Between hdmf and the core: a snapshot as builders, and builders as ``Changes``. Bulk data stays lazy both ways."""
