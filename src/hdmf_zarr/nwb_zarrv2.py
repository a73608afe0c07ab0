"""``NWBZarrV2IO``: ``ZarrV2IO`` with pynwb's types, and the upgrade to Zarr v3."""

from typing import Any

from hdmf.build import BuildManager
from hdmf.utils import docval
from pynwb import NWBFile, get_type_map

from hdmf_zarr.backend_zarrv2 import ALLOW_PICKLE, ZarrV2IO
from hdmf_zarr.builders import arguments
from hdmf_zarr.builders.arguments import argument
from hdmf_zarr.errors import DamagedChunkError, IncompleteConversionError
from hdmf_zarr.nwb import LOAD_NAMESPACES, NWBZarrIO

__all__ = ["NWBZarrV2IO"]

_WRITE_ARGS = argument("write_args", dict, "as for NWBZarrIO.export, but link_data is always False", None)
_DESTINATION_OPTIONS = argument("storage_options", dict, "settings and credentials for the destination", None)


class NWBZarrV2IO(ZarrV2IO):
    """Reads NWB files from a Zarr v2 store. ``NWBZarrIO`` reads those too; this class reads nothing else."""

    @docval(*arguments.OPENING, ALLOW_PICKLE, LOAD_NAMESPACES, *arguments.OPENING_EXTRAS)
    def __init__(self, **kwargs: Any) -> None:
        loads = kwargs.pop("load_namespaces") and kwargs["manager"] is None
        super().__init__(**kwargs | ({"manager": BuildManager(get_type_map())} if kwargs["manager"] is None else {}))
        if loads:
            self.load_namespaces_io(self.manager.type_map)

    nwb_version = NWBZarrIO.nwb_version

    @docval(
        argument("path", arguments.PLACE, "where to write the Zarr v3 store"),
        argument("nwbfile", NWBFile, "the file that this IO has read, with any edits", None),
        _WRITE_ARGS,
        _DESTINATION_OPTIONS,
    )
    def export_to_v3(self, **kwargs: Any) -> None:
        """Copy everything to a Zarr v3 store. If anything cannot be read, nothing is written."""
        self._legacy.check_whole()
        write_args = (kwargs["write_args"] or {}) | {"link_data": False}
        try:
            with NWBZarrIO(kwargs["path"], "w", storage_options=kwargs["storage_options"]) as io:
                io.export(self, kwargs["nwbfile"], write_args)
        except DamagedChunkError as error:
            raise IncompleteConversionError(f"cannot convert {self.abspath} whole: {error}") from error

    @staticmethod
    @docval(
        argument("source_path", arguments.PLACE, "the Zarr v2 store"),
        argument("dest_path", arguments.PLACE, "where to write the Zarr v3 store"),
        _WRITE_ARGS,
        _DESTINATION_OPTIONS,
        ALLOW_PICKLE,
        is_method=False,
    )
    def convert_to_v3(**kwargs: Any) -> None:
        """Open a Zarr v2 store and copy it to a Zarr v3 store. S3 is read anonymously."""
        with _open(kwargs["source_path"], kwargs["allow_pickle"]) as io:
            io.export_to_v3(kwargs["dest_path"], None, kwargs["write_args"], kwargs["storage_options"])

    @staticmethod
    @docval(argument("path", arguments.PLACE, "the store"), ALLOW_PICKLE, is_method=False)
    def read_nwb(**kwargs: Any) -> Any:
        """Open a store and read its file. The IO stays open, as ``read_io``. S3 is read anonymously."""
        return _open(kwargs["path"], kwargs["allow_pickle"]).read()


def _open(path: Any, allow_pickle: bool) -> NWBZarrV2IO:
    return NWBZarrV2IO(path, "r", storage_options=arguments.anonymous_options(path), allow_pickle=allow_pickle)
