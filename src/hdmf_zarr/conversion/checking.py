"""Holding a conversion against its source, while it can still be dropped."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from hdmf_zarr.conversion.content import Content
from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.errors import HdmfZarrError, StorageError, VerificationError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.catalog import Catalog
from hdmf_zarr.formats.zarr3.documents import decode_document, encode_document
from hdmf_zarr.formats.zarr3.snapshot import StoreSnapshot
from hdmf_zarr.model import grid
from hdmf_zarr.model.nodes import Tree, arrays_of
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import absolute_reference
from hdmf_zarr.places.place import Place, Prefixed
from hdmf_zarr.runtime.display import ByteCounter, Progress
from hdmf_zarr.verification.comparison import Comparison
from hdmf_zarr.verification.faults import Fault


def check_stage(
    content: Content,
    stage: Place,
    documents: dict[str, Document],
    settings: Settings,
    progress: Progress | None,
) -> None:
    """The store that these documents and the objects on a stage are about to be."""
    place = Prefixed(stage, "", content.destination)
    as_stored = {path: decode_document(encode_document(document)) for path, document in documents.items()}
    check_copy(content, partial(StoreSnapshot, place, Catalog(place, as_stored)), settings, progress)


def check_copy(
    content: Content, open_copy: Callable[[], Snapshot], settings: Settings, progress: Progress | None
) -> None:
    """Links are compared, and not followed: a batch checks each of its stores by itself."""
    expected, location = _with_second_opinion(content), content.destination
    counter = ByteCounter(sum(grid.nbytes(node.shape, node.dtype) for _, node in arrays_of(expected)), progress)
    with warnings.catch_warnings(action="ignore"), ExitStack() as cleanup:
        try:
            copy = cleanup.enter_context(open_copy())
            found = _spelled_in_full(copy.tree, location)
        except StorageError:
            raise
        except HdmfZarrError as error:
            faults = [Fault("/", str(error))]
        else:
            comparison = Comparison(settings.jobs, counter, settings.spread, fatal=(StorageError,))
            faults = list(comparison.of_trees(found, _spelled_in_full(expected)))
    _refuse(faults, content.opened.location, location)


def check_finished(opened: Snapshot, target: Place, settings: Settings, progress: Progress | None) -> None:
    """An earlier run's, which may not have checked it."""
    counter = ByteCounter(sum(grid.nbytes(node.shape, node.dtype) for _, node in arrays_of(opened.tree)), progress)
    access = Access(settings.destination_options, settings.access.allowed)
    with warnings.catch_warnings(action="ignore"), open_snapshot(target, access) as copy:
        comparison = Comparison(settings.jobs, counter, settings.spread, fatal=(StorageError,))
        comparison.done |= {
            (store, file) for file, store in (settings.batch.destinations if settings.batch else {}).items()
        }
        faults = list(comparison.of_files(copy, opened))
    _refuse(faults, opened.location, target.location)


def _with_second_opinion(content: Content) -> Tree:
    own, second, tree = content.opened.tree, content.opened.second_opinion(), dict(content.source.tree)
    for path in tree.keys() & own.keys():
        for part in "source", "attributes":
            if (first := getattr(own[path], part, None)) and first is getattr(tree[path], part, None):
                tree[path] = replace(tree[path], **{part: getattr(second[path], part)})
    return tree


def _spelled_in_full(tree: Tree, location: str | None = None) -> Tree:
    """An array holds its references to other files as paths from its own, which is at ``location`` if that is given."""
    tree = dict(tree)
    for path, node in list(arrays_of(tree)):
        if node.source and (home := location or node.source.location):
            tree[path] = node = replace(node)
            node.retarget(partial(absolute_reference, location=home))
    return tree


def _refuse(faults: Iterable[Fault], source: str, location: str) -> None:
    if found := list(map(str, faults)):
        more = f"; and {len(found) - 3} more" if found[3:] else ""
        raise VerificationError(f"{location} does not equal {source}: {'; '.join(found[:3])}{more}")
