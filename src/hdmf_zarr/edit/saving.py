"""Carrying a draft into an open store."""

from contextlib import ExitStack
from dataclasses import dataclass, field

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.builders.iterators import Streaming, fill_arrays
from hdmf_zarr.edit.buffer import open_array
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.edit.replacing import check_replaced_targets, hold_unsaved_sources, rewritten_arrays
from hdmf_zarr.formats.snapshot import Format, Source
from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.documents import links_of, with_links
from hdmf_zarr.formats.zarr3.snapshot import session_tree
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import map_attribute_references, update_attributes
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import stored_reference
from hdmf_zarr.plan.changes import Changes
from hdmf_zarr.plan.checks import check_plan
from hdmf_zarr.plan.execution import execute
from hdmf_zarr.plan.links import inline_links, leads_outside
from hdmf_zarr.plan.planner import plan_tree


@dataclass(frozen=True)
class Saving:
    access: Access = field(default_factory=Access)
    streaming: Streaming = field(default_factory=Streaming)
    #: Copy what external links point to, even where it is in another Zarr v3 store.
    copies_links: bool = False
    #: More is to come, so targets need not be there yet.
    is_partial: bool = False
    #: Where the draft's external links were read, if not in the store itself.
    origin: str | None = None


def stage(draft: Changes, session: Session, saving: Saving) -> None:
    """Write a draft, without committing. What is wrong with it is raised before anything changes."""
    with session.writing(), ExitStack() as cleanup:
        with session.lock:
            session.flush_arrays()
            documents = _documents_after(draft, session)
            check_replaced_targets(draft, session)
            _inline(draft, session, saving, cleanup)
            hold_unsaved_sources(draft, session)
            with session.lock.allowing_reads():
                plan = plan_tree(draft.tree, session.location, existing=documents, is_partial=saving.is_partial)
            check_plan(plan, session)
            rewritten = rewritten_arrays(draft, session)
            with session.changing():
                for path in draft.replaced:
                    if path in session.documents:
                        session.remove(path)
                for path, document in documents.items():
                    if document is not session.documents[path]:
                        session.put(path, document)
                execute(plan, session)
                for array in rewritten:
                    array.attach(session)
                    session.arrays[array.path] = array
        _stream(draft, session, saving.streaming)


def _documents_after(draft: Changes, session: Session) -> dict[str, Document]:
    """The store's documents, less what is replaced and with attributes changed."""
    documents = {path: document for path, document in session.documents.items() if not draft.replaces(path)}
    for parent, name in map(paths.split, draft.replaced):
        links = links_of(documents[parent])
        if links.pop(name, None):
            documents[parent] = with_links(documents[parent], links)
    for path, (changes, removed) in draft.attribute_changes.items():
        changes = map_attribute_references(changes, lambda reference: stored_reference(reference, session.location))
        attributes = update_attributes(documents[path]["attributes"], changes, removed, path)
        if attributes != documents[path]["attributes"]:
            documents[path] = documents[path] | {"attributes": attributes}
    return documents


def _inline(draft: Changes, session: Session, saving: Saving, cleanup: ExitStack) -> None:
    if not leads_outside(draft.tree):
        return
    old = {
        path: node
        for path, node in session_tree(session).items()
        if path not in draft.tree and not draft.replaces(path)
    }
    doomed = session.location if session.is_replacing and not saving.is_partial else None
    whole = Source(saving.origin or session.location, Format.STORE, old | draft.tree, saving.access)
    inline_links(whole, cleanup, everything=saving.copies_links, skip=old, doomed=doomed)
    draft.tree = {path: node for path, node in whole.tree.items() if path not in old}


def _stream(draft: Changes, session: Session, streaming: Streaming) -> None:
    waiting = {path: dataset for path, dataset in draft.datasets.items() if dataset.node.source is None}
    arrays = {path: HDMFZarrArray(open_array(session, path)) for path in waiting}
    try:
        fill_arrays(
            [(arrays[path], dataset.iterator) for path, dataset in waiting.items() if dataset.iterator is not None],
            streaming,
        )
    except BaseException:
        session.fail()
        raise
    for path, dataset in waiting.items():
        if dataset.iterator is None and dataset.wrapper is not None:
            dataset.wrapper.dataset = arrays[path]
