"""Values to a chunk's bytes and back. No decoder produces more than the chunk's shape allows."""
