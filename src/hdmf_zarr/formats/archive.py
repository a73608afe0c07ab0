"""A folder of files that is converted or checked as one: which of them count, and what each is called afterwards."""

from collections.abc import Iterable

from hdmf_zarr.formats.existing import Existing, existing_at, lacks_its_root
from hdmf_zarr.formats.finding import ZIPPED_STORE_SUFFIX, Found, find_sources
from hdmf_zarr.formats.table import HDF5_SUFFIXES
from hdmf_zarr.places.locations import contains, join_location
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.remote.retries import RequestError


def is_folder_of_files(place: Place) -> bool:
    try:
        is_folder = (
            place.traits.can_list and not place.traits.is_archive and existing_at(place) is Existing.FOREIGN_FOLDER
        )
        return is_folder and not lacks_its_root(place, "", place.folders(""))
    except RequestError as error:
        if not error.is_refusal:
            raise
        return False  # a file may be readable in a bucket that may not be listed


def converted_name(name: str, to_hdf5: bool) -> str:
    stem = name[: -len(ZIPPED_STORE_SUFFIX)] if name.lower().endswith(ZIPPED_STORE_SUFFIX) else name
    stem = stem.removesuffix(".zarr")
    if to_hdf5:
        return stem if stem.lower().endswith(HDF5_SUFFIXES) else f"{stem}.nwb"
    return f"{stem}.zarr"


def is_hdf5(item: Found) -> bool:
    return not item.zarr_format and not item.error and item.name.lower().endswith(HDF5_SUFFIXES)


def files_in(folder: Place) -> list[Found]:
    """The HDF5 files and the stores, zipped or not."""
    return find_sources(folder, (*HDF5_SUFFIXES, ZIPPED_STORE_SUFFIX), zarr3=True)


def sources_among(found: Iterable[Found], folder: str, destination: str, to_hdf5: bool) -> list[Found]:
    """What a batch converts. It never takes a result, its own or an earlier one, for a source."""
    if to_hdf5:
        return [item for item in found if not is_hdf5(item)]
    found = list(found)
    originals = {item for item in found if is_hdf5(item) or item.zarr_format == 2 or item.error}
    results = {converted_name(item.name, False) for item in originals}

    def is_result(item: Found) -> bool:
        is_inside = contains(folder, destination) and contains(destination, join_location(folder, item.name))
        return is_inside or converted_name(item.name, False) in results

    return [item for item in found if item in originals or not is_result(item)]
