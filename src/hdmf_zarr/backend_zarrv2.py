"""``ZarrV2IO``: a ``ZarrIO`` that opens Zarr v2 stores only, and only for reading."""

from typing import Any, NoReturn

import zarr
from hdmf.utils import docval

from hdmf_zarr.arrays.lazy_group import HDMFZarrGroup
from hdmf_zarr.backend import ZarrIO
from hdmf_zarr.builders import arguments
from hdmf_zarr.builders.arguments import argument
from hdmf_zarr.builders.specs import CachedSpecReader
from hdmf_zarr.edit.modes import READ_MODES
from hdmf_zarr.errors import IncompleteConversionError, InvalidStoreError, UnsafePickleCodecError
from hdmf_zarr.formats.existing import Existing, existing_at
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.table import ZARR2
from hdmf_zarr.model import paths
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.opening import PlaceLike, open_place

__all__ = ["IncompleteConversionError", "UnsafePickleCodecError", "ZarrV2IO", "ZarrV2SpecReader", "is_zarr_v2_file"]

ALLOW_PICKLE = argument("allow_pickle", bool, "has no effect: plain data is always read, and nothing else is", False)


def is_zarr_v2_file(path: PlaceLike, storage_options: dict[str, Any] | None = None) -> bool:
    """Whether a path, a URL or a zarr ``Store`` holds a Zarr v2 store. A place that cannot be read does not."""
    try:
        return existing_at(open_place(path, storage_options)) is Existing.ZARR2_STORE
    except Exception:
        return False


class ZarrV2IO(ZarrIO):
    """Reads hdmf containers from a Zarr v2 store. ``ZarrIO`` reads those too; this class reads nothing else."""

    @docval(*arguments.OPENING, ALLOW_PICKLE, *arguments.OPENING_EXTRAS)
    def __init__(self, **kwargs: Any) -> None:
        if kwargs["mode"] not in READ_MODES:
            raise ValueError(
                f"{type(self).__name__} is read-only: the mode must be 'r' or 'r-', not {kwargs['mode']!r}. "
                "Convert the store to Zarr v3 to change it."
            )
        self._allow_pickle = bool(kwargs.pop("allow_pickle"))
        super().__init__(**kwargs)

    @property
    def allow_pickle(self) -> bool:
        return self._allow_pickle

    @property
    def skipped_entries(self) -> list[tuple[str, str]]:
        """The path of each entry that could not be read, and the reason."""
        return list(self._legacy.skipped)

    def _open_for_reading(self) -> Snapshot:
        snapshot = super()._open_for_reading()
        if snapshot.format is not ZARR2:
            raise InvalidStoreError(f"{snapshot.location} is not a Zarr v2 store; open it with ZarrIO or NWBZarrIO")
        self._legacy = snapshot
        return snapshot

    @staticmethod
    def can_read(path: Any) -> bool:
        """Whether there is a Zarr v2 store at ``path`` that this class opens."""
        return is_zarr_v2_file(path) and ZarrIO.can_read(path)

    def write(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} is read-only: Zarr v2 stores are never written")

    def export(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} is read-only: export from it with an IO that writes Zarr v3")


class ZarrV2SpecReader(CachedSpecReader):
    """Reads one cached version of one namespace from its group in a Zarr v2 store."""

    @docval(argument("group", zarr.Group, "the group that holds the namespace and its sources"))
    def __init__(self, **kwargs: Any) -> None:
        group = kwargs["group"]
        snapshot = group.snapshot if isinstance(group, HDMFZarrGroup) else open_snapshot(group.store, Access())
        super().__init__(snapshot, paths.normalize(group.path))
