"""What still depends on the nodes that a draft replaces."""

from hdmf_zarr.edit.editor import Session
from hdmf_zarr.errors import DestinationError
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.snapshot import session_tree
from hdmf_zarr.model import paths
from hdmf_zarr.model.nodes import LinkNode, MemorySource, object_id, references_of
from hdmf_zarr.plan.changes import Changes


def check_replaced_targets(draft: Changes, session: Session) -> None:
    """Links and references are paths, so those to an object that moves would pass to what takes its place."""
    places = {object_id(node): path for path, node in draft.tree.items() if draft.replaced and object_id(node)}
    ousted = [
        path
        for path, document in (session.documents.items() if places else ())
        if draft.replaces(path) and places.get(document["attributes"].get("object_id"), path) != path
    ]
    for holder, node in session_tree(session).items() if ousted else ():
        if draft.replaces(holder):
            continue
        for reference in [node.target] if isinstance(node, LinkNode) else references_of(node):
            if not reference.is_external and any(paths.is_within(reference.path, path) for path in ousted):
                raise DestinationError(
                    f"cannot put another object at {reference.path} in {session.location}, because {holder} refers to "
                    "the one that is there; moving an object takes an export"
                )


def hold_unsaved_sources(draft: Changes, session: Session) -> None:
    """Read now any array that is about to be removed and has changes that would go with it."""
    for dataset in draft.datasets.values() if draft.replaced else ():
        stored = dataset.stored
        if stored and stored.session is session and stored.has_unsaved_values() and draft.replaces(stored.path):
            dataset.node.source = MemorySource(dataset.node.values())


def rewritten_arrays(draft: Changes, session: Session) -> list[StoredArray]:
    """Those that are written again in their own place, in another layout. Containers go on holding them."""
    found = ((path, dataset.stored) for path, dataset in draft.datasets.items())
    return [array for path, array in found if array and array.session is session and array.path == path]
