"""The public ``verify``."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from hdmf_zarr.edit.exclusion import still_lacking
from hdmf_zarr.edit.modes import open_editor
from hdmf_zarr.errors import HdmfZarrError, HdmfZarrWarning, InvalidStoreError
from hdmf_zarr.formats.archive import is_folder_of_files
from hdmf_zarr.formats.existing import Existing, existing_at
from hdmf_zarr.formats.notes import excluded_from
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.catalog import DamagedRootError
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.nodes import LinkNode, Tree
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.disk_cache import CacheLike
from hdmf_zarr.places.locations import canonical, join_location
from hdmf_zarr.places.opening import PlaceLike, open_place
from hdmf_zarr.places.place import Place
from hdmf_zarr.plan.links import dangles
from hdmf_zarr.runtime.display import ByteCounter, Progress, ProgressBar
from hdmf_zarr.verification.comparison import Comparison
from hdmf_zarr.verification.faults import Fault
from hdmf_zarr.verification.folders import faults_beside, pairs_in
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
    cache: CacheLike | None = None,
) -> list[Fault]:
    """Check a store's metadata, checksums, links and references, and list every fault. An empty list means none.

    A store or a source that does not open at all raises. Given a folder or a prefix, this checks every store in it.
    One that does not open is then a fault, and each fault names its store.

    :param against: The file that the store was made from, or the folder that the folder was. Every value is then
        compared with it, but for what the conversion was told to leave out.
    :param accept_missing: First record that what other software has done to the store was meant. Chunks that are gone
        then read as fill values, and those that differ read without a warning. This is the only option that changes
        the store.
    :param jobs: How many threads read. The default is one per core, up to 8.
    :param progress: ``True`` for a bar on a terminal, or a function of the bytes done and the bytes in all.
    :param storage_options: Settings and credentials for URLs.
    :param allowed_locations: Folders and URL prefixes that a remote store may link to, besides its own host.
    :param index_source: Where the HDF5 file of a chunk index is, if it has moved.
    :param cache: A folder, or a ``DiskCache``, that keeps what is fetched from URLs. What it holds of an object that
        the server calls unchanged is checked in place of the server's bytes.
    """
    access = Access.of(storage_options, allowed_locations, index_source, cache)
    found = verdicts(store, against, access, accept_missing=accept_missing, jobs=jobs, progress=progress)
    return [fault for verdict in found for fault in verdict.faults]


@dataclass
class Verdict:
    """On one store."""

    faults: list[Fault]
    #: What it was compared without.
    excluded: list[str] = field(default_factory=list)
    #: Where it is, if it is one of a folder's.
    store: str | None = None


def verdicts(
    store: PlaceLike,
    against: PlaceLike | None,
    access: Access,
    *,
    accept_missing: bool,
    jobs: int | None,
    progress: bool | Progress,
) -> Iterator[Verdict]:
    place = open_place(store, access.storage_options)
    with closing(ProgressBar()) as bar:
        check = _Check(access, accept_missing, jobs, partial(bar.start, wanted=progress))
        try:
            verdict = check.one(place, against, "verifying")
        except HdmfZarrError:
            if not is_folder_of_files(place):  # asked only now, which spares one store the requests
                raise
        else:
            yield verdict
            return
        yield from check.folder(place, None if against is None else open_place(against, access.storage_options))


@dataclass
class _Check:
    access: Access
    accepts_missing: bool
    jobs: int | None
    progress_for: Callable[[str], Progress | None]
    #: Stores, each with its source, that are compared in their own turn.
    pairs: set[tuple[str, str]] = field(default_factory=set)

    def folder(self, folder: Place, against: Place | None) -> Iterator[Verdict]:
        if against is not None and not is_folder_of_files(against):
            raise ValueError(
                f"cannot verify the folder {folder.location} against {against.location}: it is no folder, or is empty"
            )
        options, pairs = self.access.storage_options, pairs_in(folder, against)
        sources = {pair: join_location(against.location, pair.source) for pair in pairs if against and pair.source}
        self.pairs = {
            (canonical(join_location(folder.location, pair.store)), canonical(source))
            for pair, source in sources.items()
        }
        for pair in pairs:
            location, verdict = join_location(folder.location, pair.store), Verdict([])
            folders = folder.location, (against or folder).location
            beside = partial(faults_beside, pair.store, *folders, options)
            try:
                if pair.is_there:
                    place = open_place(location, options)
                    can_change = not place.traits.is_archive and existing_at(place) is Existing.STORE
                    check = replace(self, accepts_missing=self.accepts_missing and can_change)
                    verdict = check.one(place, sources.get(pair), pair.store, beside)
            except (HdmfZarrError, OSError, ValueError) as error:
                verdict.faults.append(Fault(paths.ROOT, str(error)))
            faults = [*([Fault(paths.ROOT, pair.problem)] if pair.problem else []), *verdict.faults]
            yield Verdict([replace(fault, store=str(location)) for fault in faults], verdict.excluded, str(location))

    def one(
        self,
        store: Place,
        against: PlaceLike | None,
        name: str,
        beside: Callable[[Tree], Iterable[Fault]] | None = None,
    ) -> Verdict:
        """``beside`` checks the files that the store names."""
        if self.accepts_missing:
            _accept(store)
        with ExitStack() as cleanup, warnings.catch_warnings():
            warnings.simplefilter("ignore", HdmfZarrWarning)  # what they warn of is listed as a fault
            snapshot = cleanup.enter_context(_open(store, self.access))
            counter = ByteCounter(_size(snapshot) * (1 if against is None else 2), self.progress_for(name))
            faults = list(own_faults(snapshot, self.jobs, counter))
            excluded: list[str] = []
            if against is None:
                faults += structure_faults(snapshot)
            else:
                source = cleanup.enter_context(open_snapshot(against, replace(self.access, index_source=None)))
                faults = _compared(snapshot, source, faults, Comparison(self.jobs, counter, done=set(self.pairs)))
                with suppress(*(HdmfZarrError,) * bool(faults)):  # what cannot be read is a fault already
                    faults += beside(snapshot.tree) if beside else ()
                if excluded := excluded_from(snapshot):
                    lacking = still_lacking(source, source.tree)
                    excluded = [path for path in excluded if path not in lacking]
        return Verdict(sorted(dict.fromkeys(faults), key=lambda fault: paths.order(fault.path)), excluded)


def _size(snapshot: Snapshot) -> int:
    total = 0
    for path in snapshot.paths:
        with suppress(InvalidStoreError):
            if not snapshot.is_group(path):
                total += grid.nbytes(snapshot.array(path).shape, snapshot.array(path).dtype)
    return total


def _compared(store: Snapshot, source: Snapshot, faults: list[Fault], comparison: Comparison) -> list[Fault]:
    if source.location == store.location:
        raise ValueError(f"cannot verify {store.location} against itself")

    def dangles_in_source(path: str) -> bool:
        return isinstance(source.tree.get(path), LinkNode) and dangles(source, path)

    faults = [fault for fault in faults if not dangles_in_source(fault.path)]
    try:
        _ = store.tree
    except InvalidStoreError as error:
        return [*faults, Fault("/", f"it was not compared with the source: {error}")]
    return [*faults, *comparison.of_files(store, source, {fault.path for fault in faults})]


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
