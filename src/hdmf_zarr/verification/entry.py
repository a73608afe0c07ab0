"""The public ``verify``."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any

from hdmf_zarr.arrays.zarr_view import TreeSession
from hdmf_zarr.edit.buffer import open_array
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.edit.modes import open_session
from hdmf_zarr.errors import HdmfZarrError, HdmfZarrWarning, InvalidStoreError
from hdmf_zarr.formats.links import LinkResolver
from hdmf_zarr.formats.opening import open_for_reading, open_source
from hdmf_zarr.formats.snapshot import Format, Source
from hdmf_zarr.formats.zarr3.documents import is_group
from hdmf_zarr.formats.zarr3.snapshot import session_tree
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.nodes import LinkNode
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import PlaceLike, open_place
from hdmf_zarr.plan.links import dangles
from hdmf_zarr.runtime.progress import ByteCounter, Progress, ProgressBar
from hdmf_zarr.verification.comparison import differences
from hdmf_zarr.verification.faults import Fault
from hdmf_zarr.verification.integrity import chunk_faults, metadata_faults, pointer_faults, table_faults


def verify(
    store: PlaceLike,
    against: PlaceLike | None = None,
    *,
    accept_missing: bool = False,
    jobs: int | None = None,
    progress: bool | Progress = False,
    storage_options: dict[str, Any] | None = None,
    allowed_locations: Iterable[Any] | None = None,
    index_source: PlaceLike | None = None,
) -> list[Fault]:
    """Check a store's metadata, checksums, links and references, and list every fault. An empty list means none.

    A store or a source that does not open at all raises.

    :param against: The file that the store was made from. Every value is then compared with it.
    :param accept_missing: First record that the chunks which are gone were removed on purpose. They then read as
        fill values. This is the only option that changes the store.
    :param jobs: How many threads read. The default is one per core, up to 8.
    :param progress: ``True`` for a bar on a terminal, or a function of the bytes done and the bytes in all.
    :param storage_options: Settings and credentials for URLs.
    :param allowed_locations: Folders and URL prefixes that a remote store may link to, besides its own host.
    :param index_source: Where the HDF5 file of a chunk index is, if it has moved.
    """
    access = Access.of(storage_options, allowed_locations, index_source)
    if accept_missing:
        with closing(open_session(open_place(store, storage_options), "r+")) as writable:
            forget_missing_objects(writable)
    with closing(ProgressBar()) as bar, warnings.catch_warnings():
        warnings.simplefilter("ignore", HdmfZarrWarning)  # what they warn of is listed as a fault
        session = open_for_reading(store, "r", access, accept_hdf5=True)
        counter = ByteCounter(_size(session) * (1 if against is None else 2), bar.start("verifying", progress))
        try:
            faults = list(_own_faults(session, access, jobs, counter))
            if against is None:
                faults += table_faults(session)
            else:
                with open_source(against, Access.of(storage_options, allowed_locations)) as source:
                    faults = _compared(session, access, source, faults, jobs, counter)
        finally:
            if isinstance(session, TreeSession):
                session.source.close()
    return sorted(dict.fromkeys(faults), key=lambda fault: paths.order(fault.path))


def _size(session: Session) -> int:
    total = 0
    for path, document in session.documents.items():
        with suppress(InvalidStoreError):
            if not is_group(document):
                metadata = open_array(session, path).metadata
                total += grid.nbytes(metadata.shape, metadata.dtype)
    return total


def _own_faults(session: Session, access: Access, jobs: int | None, counter: ByteCounter) -> Iterator[Fault]:
    if isinstance(session, TreeSession):
        yield from (Fault(path, f"it cannot be read: {reason}") for path, reason in session.source.skipped)
    else:
        if session.place is not session.base:
            yield Fault("/", "a write was interrupted; other readers need `hdmf-zarr recover`")
        yield from metadata_faults(session)
    resolver = LinkResolver(session, access)
    for path, document in session.documents.items():
        try:
            damage = [] if is_group(document) else chunk_faults(open_array(session, path), jobs, counter)
            yield from damage
            yield from pointer_faults(resolver, path, reads_values=not damage)
        except (HdmfZarrError, ValueError) as error:
            yield Fault(path, str(error))


def _compared(
    session: Session, access: Access, source: Source, faults: list[Fault], jobs: int | None, counter: ByteCounter
) -> list[Fault]:
    if source.location == session.location:
        raise ValueError(f"cannot verify {session.location} against itself")

    def dangles_in_source(path: str) -> bool:
        return isinstance(source.tree.get(path), LinkNode) and dangles(source, path)

    faults = [fault for fault in faults if not dangles_in_source(fault.path)]
    try:
        store = Source(session.location, Format.STORE, session_tree(session), access)
    except InvalidStoreError as error:
        return [*faults, Fault("/", f"it was not compared with the source: {error}")]
    return [*faults, *differences(store, source, {fault.path for fault in faults}, jobs, counter)]


def forget_missing_objects(session: Session) -> None:
    """Take the objects that are gone out of each array's record, so that they read as fill values."""
    for path in [path for path, document in session.documents.items() if not is_group(document)]:
        array = open_array(session, path)
        if array.metadata.record is not None:
            present = {key for key, _ in session.place.list(paths.key_prefix(path))}
            recorded = map(tuple, array.metadata.record.coords().tolist())
            array.note_objects(removed=[coords for coords in recorded if array.key(coords) not in present])
            array.flush()
