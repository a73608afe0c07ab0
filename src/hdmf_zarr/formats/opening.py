"""Opening a place for reading, whatever its format."""

from functools import partial
from typing import Any

from hdmf_zarr.arrays.zarr_view import TreeSession
from hdmf_zarr.commit.transaction import UNFINISHED
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.edit.modes import open_session
from hdmf_zarr.errors import InvalidStoreError, NotFoundError
from hdmf_zarr.formats.existing import Existing, existing_at
from hdmf_zarr.formats.hdf5.file import HDF5_SUFFIXES, Hdf5File, is_hdf5
from hdmf_zarr.formats.hdf5.snapshot import read_tree
from hdmf_zarr.formats.index.container import MAGIC, Container
from hdmf_zarr.formats.index.snapshot import Index, read_index
from hdmf_zarr.formats.snapshot import Format, Source
from hdmf_zarr.formats.zarr3.journal import COMMIT
from hdmf_zarr.formats.zarr3.snapshot import session_tree
from hdmf_zarr.model.paths import METADATA_NAME
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import File
from hdmf_zarr.places.locations import PlaceLike, has_suffix, open_place
from hdmf_zarr.places.opening import open_file
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.remote.file import HEAD_BYTES
from hdmf_zarr.places.remote.place import RemotePlace
from hdmf_zarr.places.remote.retries import RequestError
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.places.zip import ZipPlace, is_zip

_FILE_SUFFIXES = (*HDF5_SUFFIXES, ".idx", ".index", ".json", ".tar")
_LEGACY_KEYS = (".zmetadata", ".zgroup", ".zarray")


def open_source(given: PlaceLike, access: Access) -> Source:
    found = _open(open_place(given, access.storage_options), "r", access)
    if isinstance(found, Source):
        return found
    return Source(found.location, Format.STORE, session_tree(found), access, place=found.place)


def open_for_reading(given: PlaceLike, mode: str, access: Access, *, accept_hdf5: bool = False) -> Session:
    place = open_place(given, access.storage_options)
    found = _open(place, mode, access, accept_hdf5=accept_hdf5)
    return found if isinstance(found, Session) else TreeSession(found, partial(open_source, place, access))


def _open(place: Place, mode: str, access: Access, *, accept_hdf5: bool = True) -> Session | Source:
    if isinstance(place, RemotePlace):
        return _open_remote(place, mode, access, accept_hdf5)
    try:
        return open_session(place, mode)
    except (InvalidStoreError, NotFoundError) as error:
        failure = error.with_traceback(None)  # or the cycle through this frame would keep files open
    if existing_at(place) is Existing.ZARR2_STORE:
        return _legacy_source(place, mode, access)
    # A Store object is not a file, whatever its name.
    is_named = place.is_local or (place.is_remote and not isinstance(place, ZipPlace))
    if not is_named or (file := open_file(place.location, access.storage_options)) is None:
        raise failure
    if (found := _open_file(file, mode, access, accept_hdf5)) is None:
        raise _unknown_format(file)
    return found


def _open_remote(place: RemotePlace, mode: str, access: Access, accept_hdf5: bool) -> Session | Source:
    """Asks for what is likeliest first, and for all that is left in one more round trip."""
    file, refusal = None, None

    def as_file() -> Session | Source | None:
        nonlocal file, refusal
        try:
            file = open_file(place.location, access.storage_options)
        except RequestError as error:
            refusal = error  # a server may answer anything when it is asked for a folder
        return None if file is None else _open_file(file, mode, access, accept_hdf5)

    is_named_file = has_suffix(place.location, *_FILE_SUFFIXES)
    if is_named_file and (found := as_file()):
        return found
    if refusal is not None and not refusal.status:
        raise refusal
    with place.holding([METADATA_NAME, COMMIT]) as present:
        if present:
            return open_session(place, mode)
        with place.holding([UNFINISHED, *_LEGACY_KEYS]) as present:
            if present and UNFINISHED not in present:
                return _legacy_source(place, mode, access)
            if not present and not is_named_file and (found := as_file()):
                return found
            if not present and is_named_file and (refusal or file):
                raise refusal or _unknown_format(file)
            return open_session(place, mode)  # which says what is wrong


def _legacy_source(place: Place, mode: str, access: Access) -> Source:
    from hdmf_zarr.formats.zarr2.snapshot import read_legacy_tree

    tree, skipped = read_legacy_tree(place, use_consolidated=mode == "r")
    return Source(place.location, Format.ZARR2_STORE, tree, access, place=place, skipped=skipped)


def _open_file(file: File, mode: str, access: Access, accept_hdf5: bool) -> Session | Source | None:

    location = file.location
    if is_zip(file):
        return _open(ZipPlace(location, partial(open_file, location, access.storage_options), file), mode, access)
    # An index is told by its first bytes, while HDF5's signature may be anywhere. A user block may hold JSON.
    is_plain_hdf5 = is_hdf5(file, after_user_block=not is_url(location) or has_suffix(location, *HDF5_SUFFIXES))
    if not is_plain_hdf5 and (index := open_index(file, access)):
        return Source(location, Format.LINDI if index.is_lindi else Format.INDEX, index.tree, access, index.close)
    if not is_plain_hdf5 and not is_hdf5(file):
        return None
    if not accept_hdf5:
        raise InvalidStoreError(f"{location} is an HDF5 file, not a Zarr store; convert it or index it first")
    opened = Hdf5File.of(file)
    try:
        return Source(location, Format.HDF5, read_tree(opened), access, opened.handle.close, opened)
    except BaseException:
        opened.handle.close()
        raise


def _unknown_format(file: Any) -> Exception:
    return InvalidStoreError(f"cannot read {file.location}: it is not an HDF5 file, a chunk index or a Zarr store")


def open_index(file: File, access: Access) -> Index | None:
    """``None`` if the file is not an index."""
    head = bytes(file.read(0, min(HEAD_BYTES, file.size))) if file.size else b""
    if head.startswith(MAGIC):
        return read_index(Container(file, head), access)

    # Imported here because it brings in the reader of Zarr v2.
    from hdmf_zarr.formats.lindi.snapshot import is_lindi, read_lindi

    return read_lindi(file, head, access) if is_lindi(head) else None
