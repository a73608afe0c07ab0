"""``NWBZarrIO``: ``ZarrIO`` with pynwb's types."""

import os
from typing import Any

from hdmf.backends.io import HDMFIO
from hdmf.build import BuildManager, TypeMap
from hdmf.utils import docval
from pynwb import NWBFile, get_type_map

from hdmf_zarr.backend import ZarrIO
from hdmf_zarr.builders import arguments
from hdmf_zarr.builders.arguments import argument, load_extensions
from hdmf_zarr.model import paths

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
        super().__init__(**kwargs)
        try:
            if loads and not self._opened("read").is_new:
                self.load_namespaces_io(self.manager.type_map)
        except BaseException:
            self.close()
            raise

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
