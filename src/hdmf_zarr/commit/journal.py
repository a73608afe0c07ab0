"""Changing a store in place, and replacing one that cannot be renamed. ``formats.zarr3.journal`` reads the result.

A commit swaps the root twice. The first swap keeps the old documents and names the journal: now the change counts,
and no other can begin. Then the objects move. The second swap brings the new documents.

Anyone may finish a journal, so a writer that stalls must not undo later commits when it wakes. It cannot, because each
of its steps needs something that the finisher has used up: a staged object, the guard, or the version that it expects.
"""

import itertools
import json
import math
import os
import secrets
import time
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from hdmf_zarr.commit.claim import WRITER, Claim, busy_error, writer_in
from hdmf_zarr.commit.transaction import Transaction, overtaken_error, remove_markers
from hdmf_zarr.errors import DestinationError, IncompleteStoreError
from hdmf_zarr.formats.existing import Existing, check_all_is_ours
from hdmf_zarr.formats.zarr3.documents import with_pending
from hdmf_zarr.formats.zarr3.journal import (
    COMMIT,
    PENDING,
    JournalKeys,
    JournalView,
    Pending,
    Writer,
    lost_journal_error,
    pending_in,
    sealed_changes,
)
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.paths import CONTROL_PREFIX, METADATA_NAME
from hdmf_zarr.places.place import Place, Prefixed, gathered
from hdmf_zarr.plan.tasks import Receipt
from hdmf_zarr.runtime import presence
from hdmf_zarr.runtime.presence import Presence
from hdmf_zarr.runtime.threads import run_parallel

#: A live writer is given this long to put its commit in place: on a disk, and elsewhere.
_PATIENCE_SECONDS = (3.0, 300.0)
_POLL_SECONDS = (0.005, 0.1)
_MAX_HELD, _MAX_HELD_BYTES = 128, 1 << 17
# In the form of a writer's name, and of no machine.
_REPLACEMENT = "00000000-0-"
_FINISHED = "put in place a write that was saved but interrupted"


class Journal(Transaction):
    """New objects wait in a folder of the transaction's own, inside the store."""

    view: JournalView

    @staticmethod
    def suits(place: Place, found: Existing, replaces: bool) -> bool:
        return True

    def __init__(self, place: Place, base: bytes | None, replaces: bool) -> None:
        super().__init__(place, base, replaces)
        self._presence, self._counts = Presence(), False
        # A replacement's journal has a name that a resumed conversion finds again, so its writer needs a claim.
        self.claim = Claim(place, WRITER, place.location) if replaces and place.traits.is_shared else None
        self._name = self._name_of_replacement() if replaces else self._presence.name
        self.view = JournalView(place, deleted=self._old_keys(), keys=JournalKeys.of(self._name))
        self.stage = _HoldingStage(self.view) if place.traits.has_stamps and not replaces else self.view.pending
        place.write(self.view.keys.guard, [])

    def _name_of_replacement(self) -> str:
        """That of one which was begun and never counted, or else a new one. No name ever counts twice."""
        pending = pending_in(self.place, self.base)
        for name in sorted(self.place.children(CONTROL_PREFIX)[0] - {pending and pending.journal}):
            if name.startswith(_REPLACEMENT) and self.place.read(JournalKeys.of(name).changes, 0, 1) is None:
                return name
        return _REPLACEMENT + secrets.token_hex(6)

    def _old_keys(self) -> set[str]:
        listed = self.place.list("") if self.replaces else ()
        return {key for key, _ in listed if not key.startswith(CONTROL_PREFIX)}

    def add(self, receipts: Iterable[Receipt]) -> None:
        written = self.view.written
        for key, size, _ in receipts:
            if size is not None:
                written.add(key)
                continue
            if key in written:
                written.remove(key)
                self.stage.delete(key)
            self.view.deleted.add(key)

    def holds(self, key: str) -> bool:
        return key in self.view.written or key in self.view.deleted

    def commit(self, root: bytes) -> None:
        place, view, keys = self.place, self.view, self.view.keys
        if self.replaces:
            view.deleted = self._old_keys()
            check_all_is_ours(place, view.deleted)
        if self.claim:
            self.claim.renew(at_once=True)
        view.written.add(METADATA_NAME)
        if not place.can_promote([keys.root, *view.written, *view.deleted]):
            raise DestinationError(
                f"nothing was saved to {place.location}: a folder that would change is on another disk, through a "
                "link or a mount, and cannot change together with the rest"
            )
        changes: dict[str, Any] = {"write": sorted(view.written), "delete": sorted(view.deleted - view.written)}
        changes |= {"held": {key: b64encode(data).decode() for key, data in view.held.items()}} if view.held else {}
        seen = {key: place.last_seen(key) for key in view.held}
        parts = {keys.root: root, keys.changes: json.dumps(changes).encode()}
        run_parallel(lambda key: place.write(key, [parts[key]]), list(parts), place.traits.jobs)
        place.make_durable([*parts, keys.guard, *(keys.staged + key for key in view.written)])
        pending = Pending(self._name, Writer(self._presence.name, time.time()))
        # Other readers know nothing of the journal. They had better find no store than an old root over new chunks.
        marked = with_pending(None if self.replaces else self.base, pending.to_json())
        if place.read(keys.guard) is None or not place.swap(METADATA_NAME, marked, self.base):
            raise overtaken_error(place)
        self._counts = True
        try:
            place.make_durable([])
            _put_in_place(view, root, marked, seen)
        except Exception as error:
            raise IncompleteStoreError(
                f"{place.location}: the changes are saved, but putting them in place failed ({error}); "
                f"run `hdmf-zarr recover {place.location}`"
            ) from error

    def abort(self) -> bool:
        # A swap that raised may have taken effect all the same.
        pending = pending_in(self.place, root := self.place.read(METADATA_NAME))
        if self._counts or (pending and pending.journal == self._name):
            return False
        if self.claim is None or self.claim.is_held():
            self.place.delete_all(f"{CONTROL_PREFIX}{self._name}/")
        if root is None and self.place.traits.is_local:  # the store has moved, and staging has made its folder again
            with suppress(OSError):
                os.rmdir(self.place.location)
        return True

    def release(self) -> None:
        super().release()
        self._presence.end()

    @staticmethod
    def finish(place: Place, *, insists: bool) -> str | None:
        is_local, done, waits_for, deadline = place.traits.is_local, None, None, 0.0
        while True:
            found, changes = place.read_many([METADATA_NAME, COMMIT])
            if (pending := pending_in(place, found)) is None:
                break
            if pending != waits_for:
                waits_for, deadline = pending, time.monotonic() + _PATIENCE_SECONDS[not is_local]
            seconds, is_late = pending.writer.seconds_left(), time.monotonic() >= deadline
            # On a disk, a writer that is only slow can do no harm. In a bucket its deletions could come too late.
            if seconds == 0 or (is_local and is_late) or (seconds < math.inf and (insists or is_local)):
                done = _take_over(place, bytes(found or b""), pending, insists=insists) or done
            elif seconds == math.inf and is_late:
                raise busy_error(place.location)
            else:
                time.sleep(_POLL_SECONDS[not is_local])
        if changes is not None:
            _move(view := sealed_changes(place, JournalKeys(), changes), b"", {})
            place.promote(view.keys.root, METADATA_NAME)
            place.make_durable([METADATA_NAME])
            place.delete(COMMIT)
            place.delete_all(PENDING)
            done = _FINISHED
        return done

    @staticmethod
    def remove_remains(place: Place, *, insists: bool) -> str | None:
        folders, files = place.children(CONTROL_PREFIX)
        is_replacing = (claim := place.read(WRITER) if files else None) is not None and writer_in(claim).seconds_left()
        if files and not is_replacing:
            remove_markers(place)
            if insists:
                Claim(place, WRITER, place.location).close()
        states = {name: presence.is_alive(name) if presence.NAME.fullmatch(name) else False for name in folders}
        states |= {name: True for name in folders if name.startswith(_REPLACEMENT) and is_replacing}
        gone = [name for name, is_alive in states.items() if is_alive is False or (insists and is_alive is None)]
        root = place.read(METADATA_NAME) if gone else None
        if root is None or pending_in(place, root):
            return None
        had_changes = "pending" in gone or any(place.read(JournalKeys.of(name).guard) is not None for name in gone)
        if doubtful := [JournalKeys.of(name).guard for name in gone if states[name] is None]:
            # Their writers may be alive. Once the guards are gone and the root has changed, those cannot commit.
            place.delete_many(doubtful)
            if not place.swap(METADATA_NAME, bytes(root) + b" ", bytes(root)):
                return None
        for name in gone:
            place.delete_all(f"{CONTROL_PREFIX}{name}/")
        return "removed the remains of a write that was never saved" if had_changes else None


def _take_over(place: Place, found: bytes, pending: Pending, *, insists: bool) -> str | None:
    """Name this process as the journal's writer first, so that others wait for it in turn."""
    keys, own = JournalKeys.of(pending.journal), Presence()
    changes, root = place.read_many([keys.changes, keys.root])
    try:
        if changes is None or root is None:
            if place.read(METADATA_NAME) != found:
                return None
            if not insists or b'"zarr_format"' not in found:
                raise lost_journal_error(place.location)
            is_done = place.swap(METADATA_NAME, with_pending(found, None), found)
            return "gave up a write whose journal is lost; some chunks may be new, so run `verify`" if is_done else None
        marked = with_pending(found, Pending(pending.journal, Writer(own.name, time.time())).to_json())
        if not place.swap(METADATA_NAME, marked, found):
            return None
        _put_in_place(sealed_changes(place, keys, changes), bytes(root), marked, None)
        return _FINISHED
    finally:
        own.end()


def _put_in_place(view: JournalView, root: bytes, marked: bytes, seen: dict[str, Any] | None) -> None:
    """This can be repeated until it is done. ``seen`` is what the journal's own writer saw of the held keys."""
    place, keys = view.base, view.keys
    _move(view, marked, seen or {})
    staged = sorted(keys.staged + key for key in view.written - view.held.keys() - {METADATA_NAME})
    if staged and not place.traits.is_local:  # where moving is copying
        place.delete_many(staged)
    # If the root has changed, another writer has taken over, and still needs the journal.
    if place.swap(METADATA_NAME, root, marked):
        place.make_durable([])
        with suppress(OSError):  # the next writer tidies up
            if seen:
                place.delete_many([keys.changes, keys.root])
            else:
                place.delete_all(keys.changes.rpartition("/")[0] + "/")


def _move(view: JournalView, marked: bytes, seen: dict[str, Any]) -> None:
    """Deletions, then chunks, then the nodes' documents."""
    place, keys, written = view.base, view.keys, view.written - {METADATA_NAME}
    deleted = sorted(view.deleted - view.written)
    if keys.changes == COMMIT:
        place.delete_many(deleted)
    else:
        place.delete_while(keys.guard, deleted)
        place.delete_all(keys.guard.rpartition("/")[0] + "/") if deleted else place.delete(keys.guard)

    def move(key: str) -> None:
        if key not in view.held:
            return place.promote(keys.staged + key, key)
        # A held object is not used up. So it goes only over what was seen while the root still named no later commit.
        is_done = key in seen and place.write_if(key, view.held[key], seen[key])
        while not is_done:
            found = place.read(key)
            is_done = place.read(METADATA_NAME) != marked or place.swap(key, view.held[key], found and bytes(found))

    documents = {key for key in written if key.rpartition("/")[2] == METADATA_NAME}
    for batch in written - documents, documents:
        run_parallel(move, sorted(batch), place.traits.jobs)
    place.make_durable([*written, *deleted])


class _HoldingStage(Prefixed):
    """Keeps small objects in memory, for the list of changes. In another process it is a plain stage."""

    def __init__(self, view: JournalView) -> None:
        super().__init__(view.base, view.keys.staged)
        self._held, self._staged = view.held, set[str]()

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        pieces = gathered(parts, _MAX_HELD_BYTES)
        first = next(pieces, b"")
        if (
            len(first) < _MAX_HELD_BYTES
            and key not in self._staged
            and (key in self._held or len(self._held) < _MAX_HELD)
        ):
            self._held[key] = bytes(first)
        else:
            self._staged.add(key)
            super().write(key, itertools.chain([first], pieces))
            self._held.pop(key, None)

    def delete(self, key: str) -> None:
        if self._held.pop(key, None) is None:
            super().delete(key)
