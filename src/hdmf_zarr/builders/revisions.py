"""Which revision of a store a root container stands for, so that no other IO writes it over a later one."""

import weakref

from hdmf.container import AbstractContainer

from hdmf_zarr.errors import StoreChangedError
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.history import first_change
from hdmf_zarr.formats.zarr3.snapshot import StoreSnapshot

# By the container's id, since a table has no hash, and by location. An editor's documents move on with its commits.
_known: dict[int, dict[str, dict[str, Document]]] = {}


def note_revision(container: AbstractContainer, snapshot: Snapshot) -> None:
    """The container was read from the snapshot, or written to it."""
    if id(container) not in _known:
        weakref.finalize(container, _known.pop, id(container))
    _known.setdefault(id(container), {})[snapshot.location] = getattr(snapshot, "documents", {})


def check_revision(container: AbstractContainer, now: StoreSnapshot | None, *, keeps_values: bool) -> None:
    """With ``keeps_values``, the write leaves stored arrays as they are, so others may have assigned to them."""
    if now is None or (known := _known.get(id(container), {}).get(now.location)) is None:
        return
    if path := first_change(known, now.documents, but_for_values=keeps_values):
        raise StoreChangedError(
            f"nothing was saved to {now.location}: that would undo a change to {path} that was made after the file "
            "was read; open it again and repeat your edits"
        )
