"""A Zarr backend for hdmf and NWB."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hdmf_zarr._version import __version__
from hdmf_zarr.pickles import register_former_modules

if TYPE_CHECKING:
    from hdmf_zarr.backend import ZarrIO
    from hdmf_zarr.backend_zarrv2 import ZarrV2IO, is_zarr_v2_file
    from hdmf_zarr.builders.dataio import ZarrDataIO
    from hdmf_zarr.chunks.cache import set_cache_size
    from hdmf_zarr.conversion import convert
    from hdmf_zarr.errors import IncompleteConversionError
    from hdmf_zarr.indexing import IndexStore, index_hdf5
    from hdmf_zarr.nwb import NWBZarrIO, open_nwb
    from hdmf_zarr.nwb_zarrv2 import NWBZarrV2IO
    from hdmf_zarr.places.disk_cache import DiskCache
    from hdmf_zarr.verification import verify

# Names load on first use, because pynwb and zarr take a second to import and many uses need neither.
_HOMES = {
    "DiskCache": "places.disk_cache",
    "IncompleteConversionError": "errors",
    "IndexStore": "indexing",
    "NWBZarrIO": "nwb",
    "NWBZarrV2IO": "nwb_zarrv2",
    "ZarrDataIO": "builders.dataio",
    "ZarrIO": "backend",
    "ZarrV2IO": "backend_zarrv2",
    "convert": "conversion",
    "index_hdf5": "indexing",
    "is_zarr_v2_file": "backend_zarrv2",
    "open_nwb": "nwb",
    "set_cache_size": "chunks.cache",
    "verify": "verification",
}
__all__ = [*_HOMES, "__version__"]


register_former_modules()


def __getattr__(name: str) -> Any:
    module = f"{__name__}.{_HOMES.get(name, name)}"
    try:
        found = import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}") from None
    return getattr(found, name) if name in _HOMES else found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
