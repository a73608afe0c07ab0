"""Telling whether a source is still the one that a conversion read."""

import hashlib
import os
from collections.abc import Iterable


def fingerprint(locations: Iterable[str], *, is_strict: bool = False) -> str:
    """A digest of sizes and times. A strict one also changes when an editor puts the old time back."""
    digest = hashlib.sha256()
    for location in locations:
        for path in _files(location):
            found = os.stat(path)
            name = os.path.relpath(path, location)
            digest.update(repr((name, found.st_size, found.st_mtime_ns, is_strict and found.st_ctime_ns)).encode())
    return digest.hexdigest()[:32]


def _files(location: str) -> list[str]:
    if os.path.isfile(location):
        return [location]
    return sorted(os.path.join(folder, name) for folder, _, names in os.walk(location) for name in names)
