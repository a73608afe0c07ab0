"""How places are reached, and which places a store may send its reader to."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from hdmf_zarr.errors import ForbiddenLocationError
from hdmf_zarr.storage.locations import canonical, contains, is_url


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
    ) -> "Access":
        """From the arguments that the public functions share."""
        if isinstance(allowed_locations, str):
            allowed_locations = [allowed_locations]
        allowed = tuple(map(canonical, allowed_locations or ()))
        return cls(storage_options, allowed, None if index_source is None else canonical(index_source))

    def onward(self, holder: str, target: str) -> "Access":
        """The access for ``target``, which a link or an index entry in ``holder`` names."""
        onward = replace(self, index_source=None)
        if not is_url(holder):
            return onward
        here, there = urlsplit(holder), urlsplit(target)
        if is_url(target) and here[:2] == there[:2]:
            return onward
        if not any(contains(prefix, target) for prefix in self.allowed):
            raise ForbiddenLocationError(f"{holder} points to {target}; list that in allowed_locations to follow it")
        # Options hold credentials, which suit another bucket of the same service but no other server.
        is_same_service = here.scheme == there.scheme and not here.scheme.startswith("http")
        return onward if is_same_service else replace(onward, storage_options=None)
