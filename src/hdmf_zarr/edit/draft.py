"""Unsaved changes over one revision, and keeping them on top of what other writers commit."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.commit.kinds import finish_commits
from hdmf_zarr.commit.transaction import Transaction, overtaken_error
from hdmf_zarr.edit.assigned import Assigned
from hdmf_zarr.edit.buffer import ArrayBuffer
from hdmf_zarr.edit.thread_lock import ThreadLock
from hdmf_zarr.errors import InvalidStoreError, StoreChangedError
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.catalog import Catalog, RootWatch, same_meaning
from hdmf_zarr.formats.zarr3.documents import (
    ROOT_HEAD_BYTES,
)
from hdmf_zarr.formats.zarr3.history import (
    differs_only_in_values,
    is_unchanged,
    with_values_of,
)
from hdmf_zarr.formats.zarr3.snapshot import StoreSnapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.nodes import Tree
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.place import Place


class Draft(StoreSnapshot):
    """A snapshot with unsaved changes. It reads as the store will be after the next commit.

    Other writers may commit meanwhile. As long as they or this one only assign values, it moves on to their revision.
    """

    _arrays: dict[str, Any]

    def __init__(self, place: Place, catalog: Catalog, access: Access, first: Transaction | None) -> None:
        super().__init__(place, catalog, access)
        self.is_writable, self._is_writing = True, False
        #: Nothing has been committed yet, and what was at the location is still as it was.
        self.is_new = first is not None
        self.lock, self._transaction = ThreadLock(), first
        #: The arrays whose objects have changed since the last commit, and whether each has only grown.
        self._touched: dict[str, bool] = {}
        #: Those of them that have only had values assigned.
        self.assigned: dict[str, Assigned] = {}
        #: The nodes that other writers have added or changed in more than values. It goes on showing its own.
        self._elsewhere: dict[str, Document] = {}
        #: Other processes have its arrays, and what they assign has to show here.
        self.has_lent, self._is_fresh_until = False, 0.0
        self._committed: dict[str, Document] = {}
        self._changed: set[str] = set()

    @property
    def view(self) -> Place:
        return self._transaction.view if self._transaction else self.place

    @property
    def tree(self) -> Tree:
        """Made anew each time, since it changes."""
        self.flush()
        return self.browse()

    def buffer(self, path: str) -> ArrayBuffer:
        """An array, to assign to, append to or resize."""
        return self.array(path)  # type: ignore[return-value]

    def flush(self, under: str = paths.ROOT) -> None:
        with self.lock.reading():
            if self.is_writable and under in self._arrays:
                return self.buffer(under).flush()
            for path, array in list(self._arrays.items()) if self.is_writable else ():
                if paths.is_within(path, under):
                    array.flush()

    def committed(self) -> StoreSnapshot:
        """The store without the unsaved changes."""
        documents = self._committed if self._transaction else self.documents
        return StoreSnapshot(self.place, replace(self.catalog, documents=dict(documents), versions={}), self.access)

    # Other writers

    def successor(self, path: str, opened: ArrayMetadata, key: str, *, is_suspect: bool) -> ChunkedSource | None:
        """With unsaved changes to an array, no other writer's revision of it will do."""
        if self._transaction is None or (self.is_writable and path not in self._touched and path in self._committed):
            return super().successor(path, opened, key, is_suspect=is_suspect)
        if not self.is_writable:  # a forked child, whose parent goes on staging
            if newer := super().successor(path, opened, key, is_suspect=is_suspect):
                return newer
            if is_suspect:
                raise StoreChangedError(f"{path} in {self.location} was changed by the parent process; open it again")
        elif self._transaction.holds(key) and not self.is_new:
            return None
        elif path in self._elsewhere or not (
            self._watch.is_unchanged(None if is_suspect else key) or self._adopt_respelled_root()
        ):
            raise overtaken_error(self.place)
        return None

    def _is_as_opened(self, path: str, key: str | None) -> bool:
        return path not in self._elsewhere and super()._is_as_opened(path, key)

    def catch_up(self, path: str) -> ChunkedSource | None:
        if not self.is_writable:
            return super().catch_up(path)
        if self._is_writing or self.is_new or path in self._elsewhere:
            return None
        with self.lock, suppress(StoreChangedError):
            return self.array(path) if self._rebase() else None
        return None

    def keep_up(self) -> None:
        """Show what other writers have assigned, where nothing stands in the way."""
        if not self.is_writable or self._is_writing or (asked := time.monotonic()) < self._is_fresh_until:
            return
        is_newest = self.is_newest()
        # A commit takes longer than five such looks, and a loop over rows must not pay for one at each.
        self._is_fresh_until = asked + 5 * (time.monotonic() - asked)
        if not is_newest:
            with self.lock, suppress(StoreChangedError):
                self._rebase()

    def check_same_array(self, path: str, now: StoreSnapshot) -> None:
        if path in self._touched and not self.is_writable:
            raise StoreChangedError(f"the parent process had not saved its changes to {path} in {self.location}")
        StoreSnapshot.check_same_array(self.committed() if self.is_writable else self, path, now)

    def _rebase(self) -> bool:
        """Build on the newest commit from now on, or raise if that would lose an update. ``False`` if there is none."""
        self.flush()
        while True:
            now = None
            with suppress(InvalidStoreError):
                while (now := self._open_again()) is not None and now.view is not self.place:
                    finish_commits(self.place)
            if now is not None and now.catalog.root == self.catalog.root:
                return False
            if self._adopt_respelled_root(now):
                return True
            if now is None or not now.catalog.is_sealed or not self.is_same_store(now):
                raise overtaken_error(self.place)
            if self._take_changes(now):
                return True

    def _take_changes(self, now: StoreSnapshot) -> bool:
        """``False`` if yet another commit came in between."""
        base, theirs = self._committed if self._transaction else self.documents, now.documents
        elsewhere = {path: new for path, new in theirs.items() if not differs_only_in_values(base.get(path), new)}
        refilled = [
            path
            for path in base.keys() & theirs.keys() - elsewhere.keys()
            if not is_unchanged(base[path], theirs[path])
        ]
        is_clash = any(path in self._touched and path not in self.assigned for path in refilled)
        if is_clash or base.keys() - theirs.keys() or self._clashes_with(elsewhere):
            raise overtaken_error(self.place)
        for path in filter(self.assigned.__contains__, refilled):
            if not self.buffer(path).lay_over(self.committed().stored(path), now.stored(path)):
                return False
        for path in refilled:
            self.documents[path], base[path] = (
                with_values_of(each[path], theirs[path]) for each in (self.documents, base)
            )
            if path in self._arrays:
                self.buffer(path).move_on()
        self._elsewhere, self.catalog.versions, self.catalog.copies = elsewhere, {}, now.catalog.copies
        self.catalog.is_sealed, self.catalog.is_consolidated = True, now.catalog.is_consolidated
        self._take_root(now.catalog.root)
        self.flush()
        return True

    def _clashes_with(self, elsewhere: dict[str, Document]) -> bool:
        """Beside another writer's new nodes, rows or attributes, only values may change, and only in other arrays."""
        return bool(elsewhere and self._transaction) and any(
            path in elsewhere or not differs_only_in_values(self._committed.get(path), self.documents.get(path))
            for path in self._changed | self._touched.keys()
        )

    def _adopt_respelled_root(self, newest: StoreSnapshot | None = None) -> bool:
        """Whether the root is another only in its spelling, as after ``zarr.consolidate_metadata``."""
        now = found.catalog if (found := newest or self._open_again()) else None
        mine = (self._committed if self._transaction else self.documents) | self._elsewhere
        if now is None or self.is_new or now.place is not self.place or now.root == self.catalog.root:
            return False
        if now.documents.keys() != mine.keys() or not all(
            same_meaning(mine[path], now.documents[path]) for path in mine
        ):
            return False
        self._take_root(now.root)
        self.catalog.copies = now.copies
        return True

    def _take_root(self, root: bytes | None) -> None:
        self.catalog.root, self.catalog.head = root, (root or b"")[:ROOT_HEAD_BYTES]
        self._watch, self.catalog.listing = RootWatch(self.place, self.catalog.head), None
        if self._transaction:
            self._transaction.base = root
