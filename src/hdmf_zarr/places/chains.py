"""fsspec's caching links, as in ``simplecache::s3://...``, taken as a request for our own cache.

Theirs never ask whether a file has changed, so they would show a writer an old root, and they fail on shards.
"""

import re
from typing import Any

from hdmf_zarr.places.disk_cache import with_cache
from hdmf_zarr.places.remote.options import SERVICES
from hdmf_zarr.places.urls import Url, parse_url

_CACHES = ("simplecache", "filecache", "blockcache", "cached")
_CACHING_LINKS = re.compile(rf"(({'|'.join(_CACHES)})(://)?::)+", re.IGNORECASE)
_THEIR_OPTIONS = (
    *("cache_storage", "cache_check", "check_files", "expiry_time", "same_names", "cache_mapper"),
    "target_options",
)


def unchained(url: Url, storage_options: dict[str, Any] | None) -> tuple[Url, dict[str, Any] | None]:
    """The URL without those links, and the options as they would be for it alone.

    The options are made so for a plain URL too, because that is how such a store names itself and its neighbours.
    """
    links = _CACHING_LINKS.match(url)
    inner = parse_url(url.revealed()[links.end() :]) if links else url
    if inner.scheme not in SERVICES or not (links or storage_options):
        return url, storage_options
    options = dict(storage_options or {})
    for name in _CACHES:
        options |= options.pop(name, None) or {}
    if links and options.get("compression"):  # then the link also unpacks
        return url, storage_options
    theirs = {name: options.pop(name, None) for name in _THEIR_OPTIONS}
    by_scheme = {name: options.pop(name) for name in SERVICES if isinstance(options.get(name), dict)}
    options |= theirs["target_options"] or {}
    for name, given in by_scheme.items():
        options |= given if SERVICES[name] == SERVICES[inner.scheme] else {}
    folders = theirs["cache_storage"]
    folder = folders[-1] if isinstance(folders, list | tuple) else folders
    return inner, options if folder in (None, "TMP") or "cache" in options else with_cache(options, folder)
