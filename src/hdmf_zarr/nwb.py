"""``NWBZarrIO``: ``ZarrIO`` with pynwb's types. ``open_nwb`` gives one for a file of any format."""

import os
from typing import Any

from hdmf.backends.io import HDMFIO
from hdmf.build import BuildManager, TypeMap
from hdmf.utils import docval
from pynwb import NWBFile, get_type_map

from hdmf_zarr.arrays.store import place_for
from hdmf_zarr.backend import ZarrIO
from hdmf_zarr.builders import arguments
from hdmf_zarr.builders.arguments import argument, load_extensions
from hdmf_zarr.builders.specs import namespaces_in
from hdmf_zarr.edit.editor import Editor
from hdmf_zarr.edit.modes import open_amendment
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.places.disk_cache import CacheLike
from hdmf_zarr.places.opening import PlaceLike

LOAD_NAMESPACES = argument("load_namespaces", bool, "load the cached schemas, unless a manager is given", True)


class NWBZarrIO(ZarrIO):
    """Reads and writes NWB files in a Zarr store."""

    @docval(
        *arguments.OPENING,
        LOAD_NAMESPACES,
        argument("extensions", (str, os.PathLike, list, TypeMap), "namespace files or type maps to load as well", None),
        *arguments.OPENING_EXTRAS,
    )
    def __init__(self, **kwargs: Any) -> None:
        loads, extensions = kwargs.pop("load_namespaces"), kwargs.pop("extensions")
        if kwargs["manager"] is not None:
            if extensions is not None:
                raise ValueError("'manager' and 'extensions' cannot be specified together")
            loads = False
        else:
            type_map = get_type_map()
            if extensions is not None:
                load_extensions(type_map, extensions)
            kwargs["manager"] = BuildManager(type_map)
        self._loads_namespaces = loads
        super().__init__(**kwargs)
        try:
            if loads and not self._opened("read").is_new:
                self.load_namespaces_io(self.manager.type_map)
        except BaseException:
            self.close()
            raise

    def refresh(self) -> bool:
        """As for ``ZarrIO``. Extensions that the writer has added are loaded."""
        known = namespaces_in(self._opened("refresh")).keys()
        has_changed = super().refresh()
        if has_changed and self._loads_namespaces and namespaces_in(self._opened("refresh")).keys() - known:
            self.load_namespaces_io(self.manager.type_map)
        return has_changed

    @property
    def nwb_version(self) -> tuple[str | None, tuple[int | str, ...] | None]:
        """The NWB version as text and as a tuple, as ``NWBHDF5IO`` gives it."""
        version = self._opened("read").attributes(paths.ROOT).get("nwb_version")
        if not isinstance(version, str):
            return None, None
        parts = version.removeprefix("NWB-").replace("-", ".").replace("_", ".").split(".")
        return version, tuple(int(part) if part.isdigit() else part for part in parts)

    @docval(argument("skip_version_check", bool, "accepted as for HDF5", False), returns="the file", rtype=NWBFile)
    def read(self, **kwargs: Any) -> Any:
        """Read the NWB file. Its arrays are read when they are indexed."""
        return super().read()

    @docval(
        argument("src_io", HDMFIO, "the open source"),
        argument("nwbfile", NWBFile, "the file that the source has read", None),
        argument("write_args", dict, "link_data=False also copies what is linked from other stores", {}),
        arguments.CACHE_SPEC,
        *arguments.PARALLEL,
        arguments.CONSOLIDATE,
        arguments.COMPRESSION,
    )
    def export(self, **kwargs: Any) -> None:
        """Write all that another IO holds, with any edits made in memory."""
        super().export(container=kwargs.pop("nwbfile"), **kwargs)

    @staticmethod
    @docval(argument("path", arguments.PLACE, "the store"), is_method=False)
    def read_nwb(**kwargs: Any) -> Any:
        """Open a store and read its file. The IO stays open, as ``read_io``. S3 is read anonymously."""
        path = kwargs["path"]
        return NWBZarrIO(path, "r", storage_options=arguments.anonymous_options(path)).read()


class _AnyNWBZarrIO(NWBZarrIO):
    """Reads HDF5 too. ``NWBZarrIO`` itself refuses that, as the scripts that try one backend after another expect."""

    def _open_for_reading(self) -> Snapshot:
        return open_snapshot(self._place, self._access)

    @docval(argument("skip_version_check", bool, "try a file that is not marked as NWB 2 or later", False))
    def read(self, **kwargs: Any) -> Any:
        """Read the NWB file. Its arrays are read when they are indexed."""
        text, parts = self.nwb_version
        if not kwargs["skip_version_check"] and (parts is None or parts[0] in (0, 1)):
            cause = "it has no text as its nwb_version" if text is None else f"its version is {text}"
            raise InvalidStoreError(f"cannot read {self.abspath} as a file of NWB 2 or later: {cause}")
        return super().read()


class _AmendingIO(_AnyNWBZarrIO):
    """Changes the amendment at its path, which it begins if there is none."""

    def __init__(self, base: PlaceLike, amendment: PlaceLike, **options: Any) -> None:
        self._base = base
        super().__init__(amendment, "r+", **options)

    def _open_for_writing(self) -> Editor:
        base = open_snapshot(place_for(self._base, self._access.storage_options), self._access)
        try:
            return open_amendment(self._place, base, self._access)
        except BaseException:
            base.close()
            raise


def open_nwb(
    location: PlaceLike,
    storage_options: dict[str, Any] | None = None,
    cache: CacheLike | None = None,
    amend: PlaceLike | None = None,
    **options: Any,
) -> NWBZarrIO:
    """Open an NWB file for reading, whatever it is stored as and wherever it is.

    :param location: The path or URL of an HDF5 file, a Zarr v3 or v2 store, a zipped store, a chunk index or a LINDI
        file, or a zarr ``Store``.
    :param storage_options: Settings and credentials for a URL.
    :param cache: A folder, or a ``DiskCache``, that keeps what is fetched from URLs.
    :param amend: A folder or a URL for changes. The IO then writes as in mode ``r+``, and leaves ``location`` as it is.
    :param options: As for ``NWBZarrIO``: ``allowed_locations``, ``index_source``, ``extensions`` and so on.
    """
    if "mode" in options:
        raise TypeError("open_nwb takes no mode; give amend= for changes, or use NWBZarrIO on a store")
    if isinstance(storage_options, str):
        raise TypeError(f"open_nwb only reads: its second argument is storage_options, not {storage_options!r}")
    if amend is not None:
        return _AmendingIO(location, amend, storage_options=storage_options, cache=cache, **options)
    return _AnyNWBZarrIO(location, "r", storage_options=storage_options, cache=cache, **options)
