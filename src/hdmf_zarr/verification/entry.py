"""The public ``verify``."""

import warnings
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from typing import Any

from hdmf_zarr.edit.modes import open_editor
from hdmf_zarr.errors import HdmfZarrWarning, InvalidStoreError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.catalog import DamagedRootError
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.nodes import LinkNode
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.opening import PlaceLike, open_place
from hdmf_zarr.places.place import Place
from hdmf_zarr.plan.links import dangles
from hdmf_zarr.runtime.display import ByteCounter, Progress, ProgressBar
from hdmf_zarr.verification.comparison import differences
from hdmf_zarr.verification.faults import Fault
from hdmf_zarr.verification.integrity import own_faults, structure_faults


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
    :param accept_missing: First record that what other software has done to the store was meant. Chunks that are gone
        then read as fill values, and those that differ read without a warning. This is the only option that changes
        the store.
    :param jobs: How many threads read. The default is one per core, up to 8.
    :param progress: ``True`` for a bar on a terminal, or a function of the bytes done and the bytes in all.
    :param storage_options: Settings and credentials for URLs.
    :param allowed_locations: Folders and URL prefixes that a remote store may link to, besides its own host.
    :param index_source: Where the HDF5 file of a chunk index is, if it has moved.
    """
    access = Access.of(storage_options, allowed_locations, index_source)
    if accept_missing:
        _accept(open_place(store, storage_options))
    with ExitStack() as cleanup, warnings.catch_warnings():
        warnings.simplefilter("ignore", HdmfZarrWarning)  # what they warn of is listed as a fault
        snapshot, bar = cleanup.enter_context(_open(store, access)), cleanup.enter_context(closing(ProgressBar()))
        counter = ByteCounter(_size(snapshot) * (1 if against is None else 2), bar.start("verifying", progress))
        faults = list(own_faults(snapshot, jobs, counter))
        if against is None:
            faults += structure_faults(snapshot)
        else:
            source = cleanup.enter_context(open_snapshot(against, Access.of(storage_options, allowed_locations)))
            faults = _compared(snapshot, source, faults, jobs, counter)
    return sorted(dict.fromkeys(faults), key=lambda fault: paths.order(fault.path))


def _size(snapshot: Snapshot) -> int:
    total = 0
    for path in snapshot.paths:
        with suppress(InvalidStoreError):
            if not snapshot.is_group(path):
                total += grid.nbytes(snapshot.array(path).shape, snapshot.array(path).dtype)
    return total


def _compared(
    store: Snapshot, source: Snapshot, faults: list[Fault], jobs: int | None, counter: ByteCounter
) -> list[Fault]:
    if source.location == store.location:
        raise ValueError(f"cannot verify {store.location} against itself")

    def dangles_in_source(path: str) -> bool:
        return isinstance(source.tree.get(path), LinkNode) and dangles(source, path)

    faults = [fault for fault in faults if not dangles_in_source(fault.path)]
    try:
        store = store.with_tree(store.tree)
    except InvalidStoreError as error:
        return [*faults, Fault("/", f"it was not compared with the source: {error}")]
    return [*faults, *differences(store, source, {fault.path for fault in faults}, jobs, counter)]


def _open(store: PlaceLike, access: Access) -> Snapshot:
    try:
        return open_snapshot(store, access)
    except DamagedRootError:
        if not open_place(store, access.storage_options).traits.can_list:
            raise
        return open_snapshot(store, access, use_consolidated=False)


def _accept(place: Place) -> None:
    """Record each array's objects as they are now."""
    try:
        editor = open_editor(place, "r+")
    except DamagedRootError:
        with warnings.catch_warnings(action="ignore"):
            editor = open_editor(place, "r+", trusts_root=False)
        editor.put(paths.ROOT, editor.documents[paths.ROOT])
    with editor:
        for path in [path for path in editor.paths if not editor.is_group(path)]:
            with suppress(InvalidStoreError):
                editor.buffer(path).record_as_found()
