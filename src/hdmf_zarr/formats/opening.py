"""Finding out the format of a place, and opening it."""

from importlib import import_module

from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.formats.existing import no_store_error
from hdmf_zarr.formats.snapshot import Address, Probe, Snapshot
from hdmf_zarr.formats.table import FORMATS, Format
from hdmf_zarr.formats.zarr3.snapshot import StoreSnapshot
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import has_suffix
from hdmf_zarr.places.opening import PlaceLike, open_file, open_place, place_at
from hdmf_zarr.places.remote.retries import RequestError
from hdmf_zarr.places.zip import ZipPlace, is_zip


def open_snapshot(
    given: PlaceLike, access: Access, *, use_consolidated: bool = True, wants_zarr: bool = False
) -> Snapshot:
    """Stores are tried before files, unless each try is a round trip and the name is that of a file."""
    probe = Probe(open_place(given, access.storage_options), access, use_consolidated, wants_zarr)
    is_named_file = probe.place.traits.is_remote and _is_named_file(probe)
    refusals: list[RequestError] = []
    for attempt in (_as_file, _as_store) if is_named_file or probe.place.was_file() else (_as_store, _as_file):
        if found := attempt(probe, refusals):
            if file := vars(probe).get("file"):
                found.release.append(file.close)
            return found
    if refusals:
        raise refusals[0]
    # A web server may answer for a folder with a page.
    if probe.file and (is_named_file or not probe.place.traits.has_stamps):
        location = probe.place.location
        raise InvalidStoreError(f"cannot read {location}: it is not an HDF5 file, a chunk index or a Zarr store")
    raise no_store_error(probe.place)


def _is_named_file(probe: Probe) -> bool:
    return has_suffix(probe.place.location, *(suffix for format in FORMATS for suffix in format.suffixes))


def _as_store(probe: Probe, refusals: list[RequestError]) -> Snapshot | None:
    for format in FORMATS:
        try:
            if format.is_store and (found := _open(format, probe)):
                return found
        except RequestError as error:
            # A bucket that may not be listed refuses every key that it lacks.
            if not error.is_refusal:
                raise
            refusals.append(error)
    return None


def _as_file(probe: Probe, refusals: list[RequestError]) -> Snapshot | None:
    try:
        file = probe.file
    except RequestError as error:
        if not error.status:
            raise
        # A server may answer anything when it is asked for a folder, which says nothing about a store in it.
        if _is_named_file(probe):
            refusals.append(error)
        probe.file = file = None
    if file is None:
        return None
    if is_zip(file):
        zipped = ZipPlace(file.location, open_file, probe.access.storage_options, file)
        return open_snapshot(zipped, probe.access, use_consolidated=probe.use_consolidated)
    candidates = sorted(FORMATS, key=lambda format: not probe.head.startswith(format.signatures))
    return next(filter(None, (_open(format, probe) for format in candidates if not format.is_store)), None)


def _open(format: Format, probe: Probe) -> Snapshot | None:
    return import_module(f"hdmf_zarr.formats.{format.module}").open_snapshot(probe)  # type: ignore[no-any-return]


def snapshot_at(address: Address) -> Snapshot:
    """The inverse of ``Snapshot.address``. One that holds its revision costs no request."""
    place, access, revision = place_at(address[0]), Access.at(address[1]), address[2]
    return open_snapshot(place, access) if revision is None else StoreSnapshot.at(place, revision)
