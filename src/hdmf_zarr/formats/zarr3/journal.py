"""What a write that is under way, or was interrupted, has left in and beside a store. ``commit`` writes all of it.

A change to a store waits under ``PENDING``, and counts once its journal, the ``COMMIT`` list, is written. Moving it
into place can then be repeated until it is done, and until then readers look through a ``JournalView``.
"""

import json
import os
from collections.abc import Hashable, Iterable, Iterator

from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.paths import CONTROL_FOLDER, CONTROL_PREFIX, is_safe_key
from hdmf_zarr.places.place import Place, PlaceAddress, Prefixed

PENDING = f"{CONTROL_FOLDER}/pending/"
COMMIT = f"{CONTROL_FOLDER}/commit"


#: Marks a first write that is under way. It holds what a resumed conversion must match.
UNFINISHED = f"{CONTROL_FOLDER}/unfinished"


class JournalView(Place):
    """A store as it will be once its pending changes are in place."""

    def __init__(self, base: Place, written: Iterable[str] = (), deleted: Iterable[str] = ()) -> None:
        self.base, self.pending = base, Prefixed(base, PENDING)
        self.written, self.deleted = set(written), set(deleted)
        self.location, self.traits = base.location, base.traits

    def address(self) -> PlaceAddress:
        raise TypeError(f"a journal of {self.location} is reached through the address of its snapshot")

    def ignores_case(self) -> bool:
        return self.base.ignores_case()

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        if key in self.written and (data := self.pending.read(key, start, size)) is not None:
            return data
        return None if key in self.deleted and key not in self.written else self.base.read(key, start, size)

    def version(self, key: str) -> Hashable:
        if key in self.written and (version := self.pending.version(key)) is not None:
            return version
        return None if key in self.deleted and key not in self.written else self.base.version(key)

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        sizes = {key: size for key, size in self.base.list(prefix) if key not in self.deleted or key in self.written}
        sizes |= {key: size for key, size in self.pending.list(prefix) if key in self.written}
        return ((key, size) for key, size in sizes.items() if not key.startswith(CONTROL_PREFIX))

    def folders(self, prefix: str) -> Iterable[str]:
        rests = (key[len(prefix) :] for key in self.written if key.startswith(prefix))
        return {*self.base.folders(prefix), *(rest.partition("/")[0] for rest in rests if "/" in rest)}


def sealed_changes(base: Place, commit: Buffer) -> JournalView:
    """The overlay that the contents of a ``COMMIT`` key describe."""
    try:
        changes = json.loads(bytes(commit))
        if all(
            isinstance(changes[kind], list) and all(map(is_safe_key, changes[kind])) for kind in ("write", "delete")
        ):
            return JournalView(base, changes["write"], changes["delete"])
    except MALFORMED:
        pass
    raise InvalidStoreError(f"{base.location}: the journal {COMMIT} is malformed")


def sibling(location: str, role: str) -> str:
    """Where the ``new`` or the ``old`` store lies while a local one is being replaced."""
    folder, name = os.path.split(location)
    return os.path.join(folder, f".{name}.hdmf-zarr-{role}")


def is_half_swapped(location: str) -> bool:
    return not os.path.lexists(location) and os.path.lexists(sibling(location, "old"))
