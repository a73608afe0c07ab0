"""What a write that is under way, or was interrupted, has left in and beside a store. ``commit`` writes all of it.

A change to a store waits in a folder of its own. It counts once the root names that folder. Moving it into place can
then be repeated until it is done, and until then readers look through a ``JournalView``.
"""

import json
import math
import os
import time
from base64 import b64decode
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from hdmf_zarr.errors import IncompleteStoreError, InvalidStoreError
from hdmf_zarr.model.attributes import RESERVED
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.paths import CONTROL_FOLDER, CONTROL_PREFIX, METADATA_NAME, is_safe_key
from hdmf_zarr.places.place import Place, PlaceAddress, Prefixed
from hdmf_zarr.runtime import presence

#: Marks a first write that is under way. It holds what a resumed conversion must match.
UNFINISHED = f"{CONTROL_FOLDER}/unfinished"
#: In format 1, all changes waited in one folder, and counted once this list of them was written.
COMMIT = f"{CONTROL_FOLDER}/commit"
PENDING = f"{CONTROL_FOLDER}/pending/"


class JournalKeys(NamedTuple):
    """Where the parts of one journal lie."""

    #: The prefix of its objects and documents, under the keys that they will have.
    staged: str = PENDING
    root: str = PENDING + METADATA_NAME
    #: The list of the keys to write and to delete.
    changes: str = COMMIT
    #: It is there from the first change until the deletions are done.
    guard: str = f"{CONTROL_FOLDER}/old/guard"

    @classmethod
    def of(cls, name: str) -> "JournalKeys":
        return cls(*(f"{CONTROL_PREFIX}{name}/{part}" for part in ("new/", "root", "changes", "old/guard")))


class Writer(NamedTuple):
    """Who is at work on a store, and when it last said so."""

    name: str
    time: float

    def seconds_left(self) -> float:
        """How much longer it has to be taken for alive: for ever if it is known to be, and 0 if it is gone."""
        if (is_alive := presence.is_alive(self.name)) is not None:
            return math.inf if is_alive else 0
        return max(0, min(presence.LEASE_SECONDS, self.time + presence.LEASE_SECONDS - time.time()))


class Pending(NamedTuple):
    """What a root says of a commit that counts and is not yet in place."""

    journal: str
    writer: Writer

    def to_json(self) -> dict[str, Any]:
        return {"journal": self.journal, "writer": list(self.writer)}


def pending_in(place: Place, root: Buffer | None) -> Pending | None:
    if root is None or b'"pending"' not in bytes(root):
        return None
    try:
        fields = json.loads(bytes(root))["attributes"][RESERVED]["pending"]
    except MALFORMED:
        return None
    match fields:
        case {"journal": str(name), "writer": [str(writer), float(when)]} if presence.NAME.fullmatch(name):
            return Pending(name, Writer(writer, when))
    raise InvalidStoreError(f"{place.location}: the name of the journal in its root is malformed")


class JournalView(Place):
    """A store as it will be once the changes of one journal are in place."""

    def __init__(
        self,
        base: Place,
        written: Iterable[str] = (),
        deleted: Iterable[str] = (),
        keys: Iterable[str] = (),
        held: Any = (),
    ) -> None:
        #: Small objects that go into the list of changes, which saves staging and moving each.
        self.held: dict[str, bytes] = dict(held)
        self.base, self.keys = base, JournalKeys(*keys)
        self.pending = Prefixed(base, self.keys.staged)
        self.written, self.deleted = set(written), set(deleted)
        self.location, self.traits = base.location, base.traits

    def address(self) -> PlaceAddress:
        raise TypeError(f"a journal of {self.location} is reached through the address of its snapshot")

    def ignores_case(self) -> bool:
        return self.base.ignores_case()

    def _ask(self, question: Callable[[str], Any], key: str) -> Any:
        """Of the staged key, or else of the one in place, to which the staged one may have moved."""
        if key not in self.written:
            return None if key in self.deleted else question(key)
        answer = question(self.keys.root if key == METADATA_NAME else self.keys.staged + key)
        return question(key) if answer is None else answer

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        if (data := self.held.get(key)) is not None:
            return data[start:][:size]
        return self._ask(lambda key: self.base.read(key, start, size), key)

    def version(self, key: str) -> Hashable:
        return self._ask(self.base.version, key)  # type: ignore[no-any-return]

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        staged = {key: size for key, size in self.pending.list(prefix) if key in self.written}
        staged |= {key: len(data) for key, data in list(self.held.items()) if key.startswith(prefix)}
        sizes = {key: size for key, size in self.base.list(prefix) if key not in self.deleted or key in self.written}
        return ((key, size) for key, size in (sizes | staged).items() if not key.startswith(CONTROL_PREFIX))

    def folders(self, prefix: str) -> Iterable[str]:
        rests = (key[len(prefix) :] for key in self.written if key.startswith(prefix))
        return {*self.base.folders(prefix), *(rest.partition("/")[0] for rest in rests if "/" in rest)}


def sealed_changes(base: Place, keys: JournalKeys, data: Buffer) -> JournalView:
    """The view that a journal's list of changes describes."""
    try:
        changes = json.loads(bytes(data))
        if all(
            isinstance(changes[kind], list) and all(map(is_safe_key, changes[kind])) for kind in ("write", "delete")
        ):
            held = {key: b64decode(changes["held"][key]) for key in changes["write"] if key in changes.get("held", ())}
            return JournalView(base, changes["write"], changes["delete"], keys, held)
    except MALFORMED:
        pass
    raise InvalidStoreError(f"{base.location}: the journal {keys.changes} is malformed")


def lost_journal_error(location: str) -> IncompleteStoreError:
    return IncompleteStoreError(
        f"{location} was copied in the middle of a write, without its hidden folder {CONTROL_FOLDER}. Copy it again, "
        f"or run `hdmf-zarr recover {location}` and then `hdmf-zarr verify` to see what is left"
    )


def sibling(location: str, role: str) -> str:
    """Where the ``new`` or the ``old`` store lies while a local one is being replaced, and the ``writer``'s name."""
    folder, name = os.path.split(location)
    return os.path.join(folder, f".{name}.hdmf-zarr-{role}")


def is_half_swapped(location: str) -> bool:
    return not os.path.lexists(location) and os.path.lexists(sibling(location, "old"))
