"""The editor: changing a store, committing that, and letting go."""

import itertools
import operator
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.commit.kinds import begin_transaction
from hdmf_zarr.commit.lock import FolderLock
from hdmf_zarr.commit.transaction import Transaction, overtaken_error
from hdmf_zarr.edit import open_editors
from hdmf_zarr.edit.assigned import Assigned
from hdmf_zarr.edit.buffer import ArrayBuffer
from hdmf_zarr.edit.consistency import new_flaw, removal
from hdmf_zarr.edit.direct import DirectChanges
from hdmf_zarr.edit.draft import Draft
from hdmf_zarr.edit.tables import is_category, ragged_mismatch, uneven_column
from hdmf_zarr.edit.thread_lock import ThreadLock
from hdmf_zarr.errors import HdmfZarrWarning, InvalidStoreError, StoreChangedError, UnsupportedDataError
from hdmf_zarr.formats.existing import Existing, check_all_is_ours, foreign_keys
from hdmf_zarr.formats.snapshot import Address, Snapshot
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.catalog import Catalog, same_meaning
from hdmf_zarr.formats.zarr3.documents import (
    CONSOLIDATED,
    MAX_DOCUMENT_BYTES,
    encode_document,
    encode_root,
    is_group,
    rename_dimensions,
)
from hdmf_zarr.formats.zarr3.first_reads import copies_after
from hdmf_zarr.formats.zarr3.history import (
    with_history,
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
from hdmf_zarr.runtime.threads import run_parallel

_SHARED_BUFFER_BYTES = 256 * MIB


class Editor(Draft):
    """A draft that takes changes and commits them. It is the only way to change a store.

    All changes since the last commit are in one transaction, so they are saved together or not at all. One that is
    refused changes nothing. One that fails halfway drops them all, and closes the editor. A closed editor goes on as
    a snapshot of what was committed.
    """

    def __init__(
        self, place: Place, catalog: Catalog, access: Access, lock: FolderLock | None, first: Transaction | None = None
    ) -> None:
        """``first`` is the transaction that makes the store, if it is new."""
        super().__init__(place, catalog, access, first)
        #: The last write raised, so closing commits nothing.
        self.has_failed = False
        #: Leave an unfinished store for a later conversion to resume.
        self.keeps_unfinished = False
        #: Whoever is to close it. If the program drops that object, the next to open the store closes it.
        self.owner: weakref.ref[Any] | None = None
        #: Each says why a commit would be wrong just now, or gives ``None``.
        self.guards: list[Callable[[], str | None]] = []
        #: It made the store on a disk, and left that first write to the operating system.
        self._owes_sync = first is not None and place.traits.is_local
        self._folder_lock, self._first = lock, first
        #: The bytes of changed chunks that its buffers hold.
        self.held_bytes = 0
        #: What was changed through zarr's API, of which the builders that were read know nothing.
        self.direct = DirectChanges()
        #: Those of them that have changed since the last commit in a way that could keep the file from opening.
        self.at_risk: set[str] = set()
        self._resized: set[str] = set()
        self._state = "is open"
        self._versions_at_fork: dict[str, Any] = {}
        if not catalog.is_sealed:
            voided = {path: without_object_checksums(document) for path, document in self.documents.items()}
            self._changed = {path for path, document in voided.items() if document is not self.documents[path]}
            self.documents |= voided
        open_editors.add(self)
        if self.is_new:
            open_editors.keep_until_saved(self)

    # As a snapshot

    def _open_array(self, path: str) -> ChunkedSource:
        return ArrayBuffer(self, path) if self.is_writable else StoredArray(self, path)

    def editor(self) -> "Editor":
        self.begin()
        return self

    def _why_read_only(self) -> str:
        return self._state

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
                open_editors.keep_until_saved(self)
        return transaction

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
            if self._owes_sync:  # flushed rows are of no use without the rest
                self.place.make_durable(key for key, _ in self.place.list(""))
                self._owes_sync = False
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
            open_editors.let_go(self)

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
            open_editors.let_go(self)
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

    # Forks

    def prepare_fork(self) -> None:
        """A child has to notice what its parent changes later. It cannot look itself: the parent may be quicker."""
        self.has_lent = self.place.traits.is_shared
        if self.is_writable and self.place.traits.is_local:
            self._versions_at_fork = self._versions_of(self._arrays)

    def disown(self) -> None:
        """A forked child may read, and assign by commits of its own. The unsaved changes are the parent's alone."""
        self.lock = ThreadLock()
        if self.is_writable:
            self.is_writable, self._state = False, "was opened for writing by the parent process"
            self.catalog.versions, self.is_lent = self._versions_at_fork, self.has_lent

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
