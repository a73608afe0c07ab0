"""The editor, and the list of those that this process has open."""

import atexit
import itertools
import multiprocessing
import operator
import os
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.commit.kinds import begin_transaction, finish_commits
from hdmf_zarr.commit.lock import FolderLock
from hdmf_zarr.commit.transaction import Transaction, overtaken_error
from hdmf_zarr.edit.assigned import Assigned
from hdmf_zarr.edit.buffer import ArrayBuffer
from hdmf_zarr.edit.consistency import new_flaw, removal
from hdmf_zarr.edit.direct import DirectChanges
from hdmf_zarr.edit.tables import is_category, ragged_mismatch, uneven_column
from hdmf_zarr.edit.thread_lock import ThreadLock
from hdmf_zarr.errors import HdmfZarrWarning, InvalidStoreError, StoreChangedError, UnsupportedDataError
from hdmf_zarr.formats.existing import Existing, check_all_is_ours, foreign_keys
from hdmf_zarr.formats.snapshot import Address, Snapshot
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.catalog import Catalog, RootWatch, same_meaning
from hdmf_zarr.formats.zarr3.documents import (
    CONSOLIDATED,
    MAX_DOCUMENT_BYTES,
    ROOT_HEAD_BYTES,
    encode_document,
    encode_root,
    is_group,
    rename_dimensions,
)
from hdmf_zarr.formats.zarr3.first_reads import copies_after
from hdmf_zarr.formats.zarr3.history import (
    differs_only_in_values,
    is_unchanged,
    with_history,
    with_values_of,
    without_object_checksums,
)
from hdmf_zarr.formats.zarr3.snapshot import StoreSnapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import RESERVED
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.model.nodes import MemorySource, Tree, arrays_of
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.place import Place
from hdmf_zarr.plan.executors import Executor, run_plan, threads
from hdmf_zarr.plan.links import inline_links, leads_outside
from hdmf_zarr.plan.planner import Changes, Plan, plan_changes
from hdmf_zarr.plan.tasks import Objects, Receipt, Task
from hdmf_zarr.runtime.display import Progress
from hdmf_zarr.runtime.forks import on_fork
from hdmf_zarr.runtime.threads import run_parallel

_editors: "weakref.WeakSet[Editor]" = weakref.WeakSet()
# Held strongly, so that forgetting to close loses nothing.
_unsaved: set["Editor"] = set()
_SHARED_BUFFER_BYTES = 256 * MIB


class Editor(StoreSnapshot):
    """A snapshot with unsaved changes. It reads as the store will be after the next commit.

    All changes since the last commit are in one transaction, so they are saved together or not at all. One that is
    refused changes nothing. One that fails halfway drops them all, and closes the editor. A closed editor goes on as
    a snapshot of what was committed.

    Other writers may commit meanwhile. As long as they or this one only assign values, it moves on to their revision.
    """

    _arrays: dict[str, Any]

    def __init__(
        self, place: Place, catalog: Catalog, access: Access, lock: FolderLock | None, first: Transaction | None = None
    ) -> None:
        """``first`` is the transaction that makes the store, if it is new."""
        super().__init__(place, catalog, access)
        self.is_writable = True
        #: Nothing has been committed yet, and what was at the location is still as it was.
        self.is_new = first is not None
        #: The last write raised, so closing commits nothing.
        self.has_failed = False
        #: Leave an unfinished store for a later conversion to resume.
        self.keeps_unfinished = False
        #: Whoever is to close it. If the program drops that object, the next to open the store closes it.
        self.owner: weakref.ref[Any] | None = None
        #: Each says why a commit would be wrong just now, or gives ``None``.
        self.guards: list[Callable[[], str | None]] = []
        self.lock, self._folder_lock = ThreadLock(), lock
        self._transaction, self._first = first, first
        #: The bytes of changed chunks that its buffers hold.
        self.held_bytes = 0
        #: What was changed through zarr's API, of which the builders that were read know nothing.
        self.direct = DirectChanges()
        #: Those of them that have changed since the last commit in a way that could keep the file from opening.
        self.at_risk: set[str] = set()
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
        self._resized: set[str] = set()
        self._state, self._is_writing = "is open", False
        self._versions_at_fork: dict[str, Any] = {}
        if not catalog.is_sealed:
            voided = {path: without_object_checksums(document) for path, document in self.documents.items()}
            self._changed = {path for path, document in voided.items() if document is not self.documents[path]}
            self.documents |= voided
        _editors.add(self)
        if self.is_new:
            _keep_until_saved(self)

    # As a snapshot

    @property
    def view(self) -> Place:
        return self._transaction.view if self._transaction else self.place

    @property
    def tree(self) -> Tree:
        """Made anew each time, since it changes."""
        self.flush()
        return self.browse()

    def _open_array(self, path: str) -> ChunkedSource:
        return ArrayBuffer(self, path) if self.is_writable else StoredArray(self, path)

    def flush(self, under: str = paths.ROOT) -> None:
        with self.lock.reading():
            if self.is_writable and under in self._arrays:
                return self.buffer(under).flush()
            for path, array in list(self._arrays.items()) if self.is_writable else ():
                if paths.is_within(path, under):
                    array.flush()

    def editor(self) -> "Editor":
        self.begin()
        return self

    def _why_read_only(self) -> str:
        return self._state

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
        elif not self._watch.is_unchanged(None if is_suspect else key) and not self._adopt_respelled_root():
            raise overtaken_error(self.place)
        return None

    def _is_as_opened(self, path: str, key: str | None) -> bool:
        return path not in self._elsewhere and super()._is_as_opened(path, key)

    def committed(self) -> StoreSnapshot:
        """The store without the unsaved changes."""
        documents = self._committed if self._transaction else self.documents
        return StoreSnapshot(self.place, replace(self.catalog, documents=dict(documents), versions={}), self.access)

    # Changing

    @property
    def is_replacing(self) -> bool:
        """The next commit does away with the store that is at the location now."""
        return self.is_new and self._first is not None and self._first.replaces

    def apply(self, changes: Changes, *, origin: Snapshot | None = None, copies_links: bool = False) -> None:
        """Plan changes and stage them.

        ``origin`` is where their external links were read, if not here. With ``copies_links``, what those point to
        is copied even from another Zarr v3 store.
        """
        with self.writing(), ExitStack() as cleanup, self.lock:
            self.flush()
            rewritten = self._take_own_sources(changes)
            if leads_outside(changes.tree):
                changes.tree = self._with_links_inlined(changes, origin or self, cleanup, copies_links)
            with self.lock.allowing_reads():
                plan = plan_changes(changes, self.location, self)
            self.check(plan)
            self.run(plan, threads())
            for array in rewritten:
                array.reload(self)
                self._arrays[array.path] = array

    def _take_own_sources(self, changes: Changes) -> list[ArrayBuffer]:
        """The arrays that are written again in their own place, in another layout. Containers go on holding them."""
        rewritten = []
        for path, node in arrays_of(changes.tree):
            if isinstance(array := node.source, ArrayBuffer) and array.store is self:
                if changes.replaces(array.path) and array.has_unsaved_values():  # which would go with the old node
                    node.source = MemorySource(node.values())
                if array.path == path:
                    rewritten.append(array)
        return rewritten

    def _with_links_inlined(self, changes: Changes, origin: Snapshot, cleanup: ExitStack, everything: bool) -> Tree:
        old = {
            path: node for path, node in self.tree.items() if path not in changes.tree and not changes.replaces(path)
        }
        doomed = self.location if self.is_replacing and not changes.is_partial else None
        whole = origin.with_tree(old | changes.tree)
        tree, _ = inline_links(whole, cleanup, everything=everything, skip=old, doomed=doomed)
        return {path: node for path, node in tree.items() if path not in old}

    def check(self, plan: Plan) -> None:
        """Refuse a plan that is wrong only at this destination."""
        if self.is_replacing:
            plan.check_sources_survive(self.location)
            if not self.is_dirty:  # before the work; the commit looks again
                check_all_is_ours(self.place)
        plan.check_names(self)

    def run(self, plan: Plan, executor: Executor, progress: Progress | None = None, *, resume: bool = False) -> None:
        with self.changing() as transaction:
            for path in plan.removed:
                self.remove(path)
            with self.lock.allowing_reads():
                receipts = run_plan(
                    plan, transaction.stage, _kept_alive(executor, transaction), progress, resume=resume
                )
            transaction.add(receipts)
            for path, document in plan.documents_after(receipts).items():
                self.put(path, document)

    def buffer(self, path: str) -> ArrayBuffer:
        """An array, to assign to, append to or resize."""
        return self.array(path)  # type: ignore[return-value]

    def note_change(self, path: str, corner: Shape | None, *, is_assignment: bool = False) -> None:
        """An array's objects change. Its values do so from ``corner`` on, or for ``None`` not at all."""
        if not is_assignment:
            self.assigned.pop(path, None)
        elif path not in self._touched and path in self._committed:
            self.assigned[path] = Assigned()
        shape = self._committed.get(path, {}).get("shape", ())
        is_beyond = corner is None or not all(map(operator.lt, corner, shape))
        self._touched[path] = is_beyond and self._touched.get(path, True)
        # A builder that was read holds a scalar's value, and not its array.
        if path in self.direct.in_memory or self.documents[path]["shape"] == []:
            self.direct.assigned.add(path)

    def make_room(self, keeping: ArrayBuffer) -> None:
        """Many arrays together must not hold much more than one may."""
        if self.held_bytes - keeping.held_bytes > _SHARED_BUFFER_BYTES:
            for array in list(self._arrays.values()):
                if array is not keeping:
                    array.flush()

    def note_direct_change(self, path: str, *, is_risky: bool) -> None:
        """Call this before changing a node in a way of which the builders that were read know nothing."""
        if path not in self.documents:
            self.direct.added.add(path)
        elif path not in self.direct.attributes_before:
            with suppress(InvalidStoreError):
                self.direct.attributes_before[path] = self.attributes(path)
        if is_risky:
            self.at_risk.add(path)

    def put(self, path: str, document: Document) -> None:
        self.begin()
        old = self.documents.get(path)
        if old is not None and old.get("shape") != document.get("shape"):
            self._resized.add(paths.split(path)[0])
        self.documents[path], self._members = document, None
        self._changed.add(path)

    def put_foreign(self, path: str, document: Document) -> None:
        """Take a document that zarr-python has made."""
        ancestor = path
        while ancestor != paths.ROOT:
            ancestor, name = paths.split(ancestor)
            paths.check_name(ancestor, name)
        self.flush(path)
        document.pop(CONSOLIDATED, None)
        old = self.documents.get(path)
        self.begin()
        self.note_direct_change(path, is_risky=old is not None and not same_meaning(old, document))
        if old is not None and old.get("shape") != document.get("shape"):
            self.note_change(path, ())
        # zarr writes back the attributes that it read, and the chunk record may have moved on since.
        if reserved := self.documents.get(path, {}).get("attributes", {}).get(RESERVED):
            document["attributes"][RESERVED] = reserved
        self.put(path, document)
        if path in self._arrays:
            self._arrays[path].reload(self)

    def remove(self, path: str) -> None:
        """Delete a node and all below it. Its arrays go on reading what was last committed."""
        transaction = self.begin()
        keys = {key for key, _ in transaction.view.list(paths.key_prefix(path))}
        arrays = [other for other in self.documents if paths.is_within(other, path) and not self.is_group(other)]
        transaction.add([Receipt(key, None) for key in keys.difference(foreign_keys(transaction.view, keys, arrays))])
        for gone in [other for other in self.documents if paths.is_within(other, path)]:
            del self.documents[gone]
            self._changed.add(gone)
            self._touched[gone] = False
            self.assigned.pop(gone, None)
            self._resized.add(paths.split(gone)[0])
            if array := self._arrays.pop(gone, None):
                names = [paths.ROOT] if array.has_unsaved_values() else [paths.ROOT, gone]
                documents = {name: self._committed[name] for name in names if name in self._committed}
                array.reload(StoreSnapshot(self.place, replace(self.catalog, documents=documents, versions={})))
        self._members = None

    def remove_object(self, path: str, objection: Callable[[Snapshot], str | None]) -> list[str]:
        """Remove a node or a link unless the file needs it, and give all that goes: a column takes its index along."""
        with self.lock:
            if not self.is_writable:
                super().editor()
            changes, after = removal(self, path)
            if problem := new_flaw(self, after, ()) or objection(after):
                raise UnsupportedDataError(f"cannot remove {path} from {self.location}: {problem}")
            self.note_direct_change(paths.split(path)[0], is_risky=False)
            self.apply(changes)
            self.direct.replaced.update(changes.replaced)
            return changes.replaced

    def remove_directly(self, path: str) -> None:
        self.direct.replaced.add(path)
        self.at_risk.add(path)
        self.remove(path)

    # The transaction

    def begin(self) -> Transaction:
        """The transaction that changes go into. Call it before making one."""
        if (transaction := self._transaction) is None or not self.is_writable or not self.is_dirty:
            with self.lock:
                if not self.is_writable:
                    super().editor()
                if self._transaction is None:
                    # On a disk it costs nothing to find out early that the commit would fail.
                    if self.place.traits.is_local and not self.is_newest():
                        self._rebase()
                    self._committed = dict(self.documents)
                    self._transaction = begin_transaction(self.place, Existing.STORE, self.catalog.root)
                self.is_dirty, transaction = True, self._transaction
                _keep_until_saved(self)
        return transaction

    # Other writers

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

    # Committing

    @contextmanager
    def changing(self) -> Iterator[Transaction]:
        """For a change in several steps. If one fails, all that is not yet committed is dropped."""
        with self.lock:
            transaction = self.begin()
            try:
                transaction.keep_alive()
                yield transaction
            except BaseException:
                self.fail()
                raise

    @contextmanager
    def writing(self) -> Iterator[None]:
        """While a write is under way. The user's code runs within it, and must not cause a commit of half of it."""
        was_writing, self._is_writing = self._is_writing, True
        try:
            yield
        finally:
            self._is_writing = was_writing

    def fail(self) -> None:
        self.discard("had a write fail, which dropped its unsaved changes; open it again")

    def why_uncommittable(self) -> str | None:
        """Why committing now would leave the store inconsistent."""
        self.flush()
        groups = self._resized | {paths.split(group)[0] for group in self._resized if is_category(self, group)}
        torn = [uneven_column(self, group) for group in sorted(groups)]
        arrays = list(self._arrays.items()) if self.is_writable else []
        torn += [ragged_mismatch(self, path) for path, array in arrays if array.was_resized]
        if self.at_risk and not any(torn):
            torn.append(new_flaw(self.committed(), self, self.at_risk))
        return next(filter(None, itertools.chain(torn, (guard() for guard in self.guards))), None)

    def fit_to_flushes(self) -> None:
        """Give the arrays that have grown objects that suit many commits of this size."""
        with self.lock:
            if not self.is_writable:
                super().editor()
            for path, array in list(self._arrays.items()):
                if array.was_resized and path in self._touched and array.shape:
                    array.fit_to_flushes((self._committed.get(path, {}).get("shape") or [0])[0])

    def commit_live(self, *, if_whole: bool) -> bool:
        """One of many commits of a recording. With ``if_whole``, give ``False`` where a commit would be refused."""
        with self.lock:
            self.fit_to_flushes()
            if if_whole and self.is_dirty and self.why_uncommittable():
                return False
            self.commit()
            return True

    def commit(self, *, consolidate: bool | None = None) -> None:
        """Make all changes so far permanent, at once."""
        with self.lock:
            if not (self.is_dirty or self.is_new):
                return
            if problem := self.why_uncommittable():
                raise UnsupportedDataError(f"nothing was saved to {self.location}, because {problem}")
            with self.changing() as transaction:
                self._commit(transaction, consolidate)
            transaction.release()
            self._folder_lock = transaction.lock or self._folder_lock
            if self._folder_lock:
                self._folder_lock.share()
            for settled in self._changed, self._resized, self._touched, self.assigned, self.at_risk:
                settled.clear()
            self.catalog.stale, self.catalog.nested_copies = set(), set()
            self._transaction = None
            self.is_new = self.is_dirty = self.has_failed = False
            self.catalog.versions, self._folder = {}, self._folder_identity()
            _unsaved.discard(self)

    def _commit(self, transaction: Transaction, consolidate: bool | None) -> None:
        while (root := self._stage_documents(transaction, consolidate)) is not None:
            if len(root) > MAX_DOCUMENT_BYTES:
                raise UnsupportedDataError(f"nothing was saved to {self.location}: its metadata would be over 256 MiB")
            try:
                transaction.commit(root)
            except StoreChangedError:
                if self.is_new or not self._rebase():
                    raise
            else:
                self.catalog.is_sealed = True
                return self._take_root(root)
        transaction.abort()

    def _stage_documents(self, transaction: Transaction, consolidate: bool | None) -> bytes | None:
        catalog = self.catalog
        consolidate = consolidate if self.place.traits.consolidates else False
        if consolidate is not None and consolidate != catalog.is_consolidated:
            catalog.is_consolidated = consolidate
            self._changed.add(paths.ROOT)
        for path, has_only_grown in self._touched.items():
            if path in self.documents and path in self._committed and not is_group(self.documents[path]):
                self.put(path, with_history(self.documents[path], self._committed[path], has_only_grown=has_only_grown))
        if not (self._changed or catalog.stale or self.is_new):
            return None
        if self._clashes_with(self._elsewhere):
            raise overtaken_error(self.place)
        if self.base:
            return self.base.root(self.documents | self._elsewhere)  # type: ignore[no-any-return]
        groups = () if self._elsewhere else {paths.split(path)[0] for path in self._changed}
        self.documents |= (renamed := rename_dimensions(self.documents, groups))
        self._changed |= renamed.keys() | (catalog.nested_copies - self._elsewhere.keys())

        def write(path: str) -> None:
            transaction.write(paths.metadata_key(path), [encode_document(self.documents[path])])

        run_parallel(write, sorted(self._changed & self.documents.keys() - {paths.ROOT}), self.place.traits.jobs)
        catalog.copies = copies_after(self, catalog.copies, self._changed) if catalog.is_consolidated else {}
        return encode_root(self.documents | self._elsewhere, consolidate=catalog.is_consolidated, copies=catalog.copies)

    # Letting go

    def close(self) -> None:
        """Commit what is pending, unless the last write failed, and let go of the store."""
        try:
            if self.is_writable and self.has_failed:
                self.give_up("the last write failed")
            # Opening for writing and then writing nothing must not cost the old store.
            elif self.is_writable and (self.is_dirty or not self.is_replacing):
                self.commit()
        finally:
            self.discard()

    def give_up(self, cause: str) -> None:
        """Discard, where no error tells the program of it."""
        is_loss = self.is_dirty and not self.is_new
        self.discard(f"was closed, because {cause}")
        if is_loss:
            message = f"the changes to {self.location} since it was last saved were dropped, because {cause}"
            warnings.warn(message, HdmfZarrWarning, stacklevel=2)

    def __exit__(self, *exception: object) -> None:
        self.close() if exception[0] is None else self.discard()

    def discard(self, reason: str = "is closed") -> None:
        """Drop what is pending, and let go of the store."""
        with self.lock:
            if not self.is_writable:
                return
            self.is_writable, self.is_dirty, self._state = False, False, reason
            _unsaved.discard(self)
            transaction, self._transaction = self._transaction, None
            if transaction is not None:
                self.documents.clear()
                self._members = None
                with suppress(Exception):  # the next writer tidies up; the error that led here matters more
                    if not (self.is_new and self.keeps_unfinished) and transaction.abort():
                        self.documents |= self._committed
                transaction.release()
                for array in self._arrays.values():
                    array.reload(self)
            if self._folder_lock:
                self._folder_lock.release()
            for release in self.release:
                release()
            # From now on others may write, so the arrays still in use have to be watched.
            self.catalog.versions = self._versions_of(self._arrays)

    def _versions_of(self, nodes: Iterable[str]) -> dict[str, Any]:
        return {path: self.place.version(paths.metadata_key(path)) for path in list(nodes)}

    # Other processes see only what is committed, so pickling commits.

    def part(self, path: str) -> StoreSnapshot:
        self._commit_for_others(path)
        return super().part(path)

    def address(self) -> Address:
        self._commit_for_others(None)
        return self._copy(self.documents).address()

    def _commit_for_others(self, path: str | None) -> None:
        if self.is_writable and not self._is_writing:
            self.commit()
        elif (
            self.is_dirty
            and self.is_writable
            and (path is None or path in self._changed or self._arrays[path].has_unsaved_values())
        ):
            raise UnsupportedDataError(
                f"cannot pickle {path or paths.ROOT} of {self.location} during a write, because it has unsaved changes"
            )

    def _copy(self, documents: dict[str, Document]) -> StoreSnapshot:
        other = super()._copy(documents)
        if self.is_writable:
            other.catalog = replace(other.catalog, place=self.place, versions=self._versions_of(documents))
            self.has_lent = other.is_lent = self.place.traits.is_shared
        return other


def _kept_alive(executor: Executor, transaction: Transaction) -> Executor:
    def execute(objects: Objects, stage: Place, on_done: Callable[[Task], None]) -> list[Receipt]:
        def report(task: Task) -> None:
            transaction.keep_alive()
            on_done(task)

        return executor(objects, stage, report)

    return execute


def _keep_until_saved(editor: Editor) -> None:
    _unsaved.add(editor)
    _save_at_exit(os.getpid())


@cache
def _save_at_exit(process: int) -> None:
    """A worker of ``multiprocessing`` ends without running ``atexit``, and forgets its parent's finalizers."""
    atexit.register(_save_unsaved)
    if multiprocessing.parent_process() is not None:
        import_module("multiprocessing.util").Finalize(None, _save_unsaved, exitpriority=0)


def _save_unsaved() -> None:
    with ExitStack() as closing_all:
        for editor in list(_unsaved):
            closing_all.callback(editor.close)


def _prepare_fork() -> None:
    """A child has to notice what its parent changes later. It cannot look itself, since the parent may be quicker."""
    for editor in list(_editors):
        editor.has_lent = editor.place.traits.is_shared
        if editor.is_writable and editor.place.traits.is_local:
            editor._versions_at_fork = editor._versions_of(editor._arrays)


def _disown_in_child() -> None:
    """A forked child may read, and assign by commits of its own. The unsaved changes are the parent's alone."""
    _unsaved.clear()
    for editor in list(_editors):
        editor.lock = ThreadLock()
        if editor.is_writable:
            editor.is_writable, editor._state = False, "was opened for writing by the parent process"
            editor.catalog.versions, editor.is_lent = editor._versions_at_fork, editor.has_lent


on_fork(_disown_in_child, before=_prepare_fork)
