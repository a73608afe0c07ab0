"""An open store: its documents, and the changes that wait for the next commit."""

import atexit
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from hdmf_zarr.commit.lock import FolderLock
from hdmf_zarr.commit.transaction import FolderSwap, Journal, Transaction
from hdmf_zarr.edit.tables import is_category, uneven_column
from hdmf_zarr.edit.thread_lock import ThreadLock
from hdmf_zarr.errors import ReadOnlyError, StoreChangedError, UnsupportedDataError
from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.catalog import Catalog
from hdmf_zarr.formats.zarr3.documents import (
    decode_document,
    encode_document,
    encode_root,
    group_document,
    rename_dimensions,
)
from hdmf_zarr.model import paths
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import run_parallel

_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()
# Held strongly, so that forgetting to close loses nothing.
_unsaved: set["Session"] = set()


class OpenArray(Protocol):
    def flush(self) -> None:
        """Hand what is buffered to the session."""

    def reload(self) -> None:
        """Drop what is buffered, because the array's document or objects were replaced."""

    def why_uncommittable(self) -> str | None:
        """Why the array cannot be committed as it is."""

    def has_unsaved_values(self) -> bool:
        """Whether values were changed since the last commit."""

    def detach(self) -> None:
        """Go on reading what was last committed, because the array is being removed."""


class Session:
    def __init__(
        self,
        base: Place,
        catalog: Catalog,
        *,
        is_writable: bool = False,
        creation: Transaction | None = None,
        folder_lock: FolderLock | None = None,
    ) -> None:
        self.base, self.catalog, self.location = base, catalog, base.location
        self.documents = catalog.documents
        self.is_writable = is_writable
        #: Nothing has been committed yet, and what was at the location is still as it was.
        self.is_new = creation is not None
        #: The last write raised, so closing commits nothing.
        self.has_failed = False
        #: Leave an unfinished store for a later conversion to resume.
        self.keeps_unfinished = False
        self.replaces = isinstance(creation, FolderSwap | Journal)
        self.arrays: dict[str, OpenArray] = {}
        self.lock = ThreadLock()
        self.owner: weakref.ref[Any] | None = None
        self._transaction, self._swap, self._folder_lock = creation, creation, folder_lock
        #: Each says why a commit would be wrong just now, or gives ``None``.
        self.guards: list[Callable[[], str | None]] = []
        self._committed: dict[str, Document] = {}
        self._changed: set[str] = set()
        self._resized: set[str] = set()
        self._is_dirty = False
        self._folder = self._folder_identity()
        self._why_read_only = "was opened for reading only"
        self._is_staging = False
        self._versions_at_fork: dict[str, Any] = {}
        _sessions.add(self)
        if self.is_new:
            _unsaved.add(self)

    @property
    def place(self) -> Place:
        return self._transaction.view if self._transaction else self.catalog.place

    @property
    def is_dirty(self) -> bool:
        return self._is_dirty

    @property
    def is_replacing(self) -> bool:
        """The next commit does away with the store that is at the location now."""
        return self.replaces and self.is_new

    def begin(self) -> Transaction:
        """The transaction that changes go into. Call it before making one."""
        if not self.is_writable:
            raise ReadOnlyError(f"cannot change {self.location}: it {self._why_read_only}")
        if self._transaction is None:
            self._transaction = Journal(self.base)
            self._committed = dict(self.documents)
        self._is_dirty = True
        _unsaved.add(self)
        return self._transaction

    @contextmanager
    def changing(self) -> Iterator[Transaction]:
        """For a change in several steps. If one fails, all that is not yet committed is dropped."""
        with self.lock:
            transaction = self.begin()
            try:
                yield transaction
            except BaseException:
                self.fail()
                raise

    @contextmanager
    def writing(self) -> Iterator[None]:
        """While a write is under way. The user's code runs within it, and must not cause a commit of half of it."""
        was_staging, self._is_staging = self._is_staging, True
        try:
            yield
        finally:
            self._is_staging = was_staging

    def fail(self) -> None:
        self.discard("had a write fail, which dropped its unsaved changes; open it again")

    def put(self, path: str, document: Document) -> None:
        self.begin()
        old = self.documents.get(path)
        if old is not None and old.get("shape") != document.get("shape"):
            self._resized.add(paths.split(path)[0])
        self.documents[path] = document
        self._changed.add(path)

    def remove(self, path: str) -> None:
        """Delete a node and all below it."""
        view = self.begin().view
        for key in [key for key, _ in view.list(paths.key_prefix(path))]:
            view.delete(key)
        for gone in [other for other in self.documents if paths.is_within(other, path)]:
            del self.documents[gone]
            self._changed.add(gone)
            self._resized.add(paths.split(gone)[0])
            if gone in self.arrays:
                self.arrays.pop(gone).detach()

    def flush_arrays(self, under: str = paths.ROOT) -> None:
        with self.lock.reading():
            for path, array in list(self.arrays.items()) if self.is_writable else ():
                if paths.is_within(path, under):
                    array.flush()

    def why_uncommittable(self) -> str | None:
        """Why committing now would leave the store inconsistent."""
        self.flush_arrays()
        groups = self._resized | {
            paths.split(group)[0] for group in self._resized if is_category(self.documents, group)
        }
        torn = [uneven_column(self.documents, group) for group in sorted(groups)]
        torn += [array.why_uncommittable() for array in list(self.arrays.values())]
        return next(filter(None, [*torn, *(guard() for guard in self.guards)]), None)

    def committed_view(self, path: str, *, is_outdated: bool = False) -> "Session":
        """A session that reads one array as it was last committed, or refuses to if that ``is_outdated``."""
        names = [paths.ROOT] if is_outdated else [paths.ROOT, path]
        documents = {name: self._committed[name] for name in names if name in self._committed}
        return Session(self.base, Catalog(self.base, documents, self._versions_of([path])))

    def commit(self, *, consolidate: bool | None = None) -> None:
        """Make all changes so far permanent, at once."""
        with self.lock:
            if not (self._is_dirty or self.is_new):
                return
            if problem := self.why_uncommittable():
                raise UnsupportedDataError(f"nothing was saved to {self.location}, because {problem}")
            with self.changing() as transaction:
                transaction.commit(self._stage_documents(transaction.view, consolidate))
            self._transaction = None
            self.is_new = self._is_dirty = self.has_failed = False
            self._folder = self._folder_identity()
            _unsaved.discard(self)

    def _stage_documents(self, view: Place, consolidate: bool | None) -> bytes | None:
        catalog = self.catalog
        if consolidate is not None and consolidate != catalog.is_consolidated:
            catalog.is_consolidated = consolidate
            self._changed.add(paths.ROOT)
        if not (self._changed or catalog.stale or self.is_new):
            return None
        renamed = rename_dimensions(self.documents, {paths.split(path)[0] for path in self._changed})
        self.documents |= renamed
        written = (self._changed | renamed.keys() | catalog.nested_copies) & self.documents.keys() - {paths.ROOT}
        self._write_documents(view, sorted(written))
        for settled in self._changed, self._resized, catalog.stale, catalog.nested_copies:
            settled.clear()
        return encode_root(self.documents, consolidate=catalog.is_consolidated)

    def _write_documents(self, view: Place, nodes: Iterable[str]) -> None:
        def write(path: str) -> None:
            view.write(paths.metadata_key(path), [encode_document(self.documents[path])])

        run_parallel(write, list(nodes), view.concurrency or 1)

    def close(self) -> None:
        """Commit what is pending, unless the last write failed, and let go of the store."""
        try:
            # Opening for writing and then writing nothing must not cost the old store.
            if self.is_writable and not self.has_failed and (self._is_dirty or not self.replaces):
                self.commit()
        finally:
            self.discard()

    def discard(self, reason: str = "is closed") -> None:
        """Drop what is pending, and let go of the store."""
        with self.lock:
            if not self.is_writable:
                return
            self.is_writable, self._is_dirty, self._why_read_only = False, False, reason
            _unsaved.discard(self)
            transaction, self._transaction = self._transaction, None
            if transaction is not None:
                self.documents.clear()
                with suppress(Exception):  # the next writer tidies up; the error that led here matters more
                    if not (self.is_new and self.keeps_unfinished) and transaction.abort():
                        self.documents |= self._committed
                for array in self.arrays.values():
                    array.reload()
            if self._swap:
                self._swap.release()
            if self._folder_lock:
                self._folder_lock.release()
            # From now on others may write, so the arrays still in use have to be watched.
            self.catalog.versions = self._versions_of(self.arrays)

    def _versions_of(self, nodes: Iterable[str]) -> dict[str, Any]:
        return {path: self.base.version(paths.metadata_key(path)) for path in list(nodes)}

    def abandon(self) -> None:
        """Discard, and remove an unfinished store even if it was to be kept."""
        self.keeps_unfinished = False
        self.discard()
        if self.is_new and self._swap:
            with suppress(OSError):
                self._swap.abort()

    def document_if_changed(self, path: str) -> Document | None:
        """A node's present document, if another writer has changed it since it was read."""
        if self.is_writable or not self.base.is_local or path not in self.catalog.versions:
            return None
        key = paths.metadata_key(path)
        version = self.place.version(key)
        if version == self.catalog.versions[path]:
            return None
        try:
            root, document = (decode_document(self.place.read(name) or b"") for name in (paths.METADATA_NAME, key))
        except ValueError:
            raise self.changed_error(path) from None
        identifiers = {doc["attributes"].get("object_id") for doc in (root, self.documents[paths.ROOT])}
        if self._folder != self._folder_identity() or len(identifiers) > 1:
            raise self.changed_error(path)
        self.catalog.versions[path] = version
        return document

    def changed_error(self, path: str) -> StoreChangedError:
        return StoreChangedError(
            f"{path} in {self.location} was replaced or removed after it was opened; open it again"
        )

    def _folder_identity(self) -> int | None:
        version: Any = self.base.version("") if self.base.is_local else None
        return version.inode if version else None

    def excerpt(self, path: str | None = None) -> tuple[Place, Catalog, int | None]:
        """What another process needs to read one array, or all. It sees only what is committed, so this commits."""
        if self.is_writable and not self._is_staging:
            self.commit()
        elif (
            self.is_writable
            and self._is_dirty
            and (path is None or path in self._changed or self.arrays[path].has_unsaved_values())
        ):
            raise UnsupportedDataError(
                f"cannot pickle {path or paths.ROOT} of {self.location} during a write, because it has unsaved changes"
            )
        documents, versions = self.documents, self.catalog.versions
        if path is not None:
            root = group_document({"object_id": documents[paths.ROOT]["attributes"].get("object_id")})
            documents = {paths.ROOT: root, path: documents[path]}
            versions = {path: versions[path]} if path in versions else {}
        if self.is_writable:
            versions = self._versions_of(documents)
        place = self.catalog.place if self.is_writable else self.place
        return self.base, Catalog(place, documents, versions), self._folder

    @classmethod
    def from_excerpt(cls, base: Place, catalog: Catalog, folder: int | None) -> "Session":
        session = cls(base, catalog)
        session._folder = folder
        return session


def writers_of(location: str) -> list[Session]:
    return [session for session in list(_sessions) if session.is_writable and session.location == location]


@atexit.register
def _save_unsaved() -> None:
    for session in list(_unsaved):
        session.close()


def _prepare_fork() -> None:
    """A child has to notice what its parent changes later. It cannot look itself, since the parent may be quicker."""
    for session in list(_sessions):
        if session.is_writable and session.base.is_local:
            session._versions_at_fork = session._versions_of(session.arrays)


def _disown_in_child() -> None:
    """A forked child may read, but the parent alone commits."""
    _unsaved.clear()
    for session in list(_sessions):
        session.lock = ThreadLock()
        if session.is_writable:
            session.is_writable, session._why_read_only = False, "was opened for writing by the parent process"
            session.catalog.versions = session._versions_at_fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare_fork, after_in_child=_disown_in_child)
