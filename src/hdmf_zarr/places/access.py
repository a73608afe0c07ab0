"""How places are reached, and which places a store may send its reader to."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from hdmf_zarr.errors import ForbiddenLocationError
from hdmf_zarr.places.disk_cache import CacheLike, cache_in, with_cache
from hdmf_zarr.places.locations import canonical, contains, is_same_host
from hdmf_zarr.places.remote.options import SERVICES
from hdmf_zarr.places.urls import is_url, location_from, location_parts, parse_url


@dataclass(frozen=True)
class Access:
    storage_options: dict[str, Any] | None = field(default=None, repr=False)
    #: Folders and URL prefixes that a remote store may link to, besides its own host.
    allowed: tuple[str, ...] = ()
    #: Where an index's HDF5 file is, if not where the index says.
    index_source: str | None = None

    @classmethod
    def of(
        cls,
        storage_options: dict[str, Any] | None = None,
        allowed_locations: Iterable[Any] | None = None,
        index_source: Any = None,
        cache: CacheLike | None = None,
    ) -> "Access":
        """From the arguments that the public functions share."""
        if isinstance(allowed_locations, str | os.PathLike):
            allowed_locations = [allowed_locations]
        allowed = tuple(map(canonical, allowed_locations or ()))
        return cls(
            with_cache(storage_options, cache), allowed, None if index_source is None else canonical(index_source)
        )

    def address(self) -> dict[str, Any]:
        """Plain data for ``at``."""
        index_source = self.index_source and location_parts(self.index_source)
        return {"options": self.storage_options, "allowed": tuple(map(str, self.allowed)), "source": index_source}

    @classmethod
    def at(cls, address: dict[str, Any]) -> "Access":
        return cls(address["options"], address["allowed"], address["source"] and location_from(*address["source"]))

    def onward(self, holder: str, target: str) -> "Access":
        """The access for ``target``, which a link or an index entry in ``holder`` names."""
        onward = replace(self, index_source=None)
        if not is_url(holder):
            return onward
        target = canonical(target)
        if is_same_host(holder, target):
            return onward
        # What follows "::" in a URL is another place, which the prefix says nothing about.
        if not any(contains(prefix, target) and "::" not in target[len(prefix) :] for prefix in self.allowed):
            raise ForbiddenLocationError(f"{holder} points to {target}; list that in allowed_locations to follow it")
        # Options hold credentials, which suit another bucket of the same service but no other server.
        scheme = parse_url(holder).scheme
        is_same_service = SERVICES.get(scheme, "http") != "http" and target.startswith(f"{scheme}://")
        if is_same_service and SERVICES[scheme] == "azure":
            is_same_service = _azure_cloud(target) in ("", _azure_cloud(holder) or "core.windows.net")
        cache = cache_in(self.storage_options)
        return onward if is_same_service else replace(onward, storage_options=with_cache(None, cache))


def _azure_cloud(location: str) -> str:
    """The domain that follows the account and its service, if the URL has one."""
    domain = parse_url(location).host.partition("@")[2].partition(".")[2].lower()
    return domain.removeprefix("blob.").removeprefix("dfs.")
