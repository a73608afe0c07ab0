"""An IO's hold on its store: opening it, guarding writes, and closing it."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.io import HDMFIO
from hdmf.build import BuildManager, GroupBuilder, TypeMap
from hdmf.container import Container
from hdmf.spec import NamespaceCatalog

from hdmf_zarr.arrays.lazy_group import HDMFZarrGroup
from hdmf_zarr.arrays.places import place_for
from hdmf_zarr.builders import arguments
from hdmf_zarr.builders.edits import EditTracker
from hdmf_zarr.builders.reading import BuilderReader, StoredBuilders
from hdmf_zarr.builders.references import PendingReferences
from hdmf_zarr.builders.writer import StoreWriter
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.edit.modes import CREATE_MODES, READ_MODES, open_session
from hdmf_zarr.errors import ReadOnlyError
from hdmf_zarr.formats.links import LinkResolver
from hdmf_zarr.formats.opening import open_for_reading
from hdmf_zarr.workarounds import hdmf as workarounds


class StoreIO(HDMFIO):
    def __init__(self, **kwargs: Any) -> None:
        self._session: Session | None = None
        path, manager, herd_path = kwargs["path"], kwargs["manager"], kwargs["herd_path"]
        self._mode, self._force, self._has_opened = kwargs["mode"], kwargs["force_overwrite"], False
        self._access = arguments.access_from(kwargs)
        self._place = place_for(path, self._access.storage_options)
        is_folder = isinstance(path, str | os.PathLike) and "://" not in os.fsdecode(path) and self._place.is_local
        self._given = self._place.location if is_folder else path
        if getattr(path, "read_only", False) and self._mode not in READ_MODES:
            raise ReadOnlyError(
                f"the Store for {self.abspath} is read-only, so it cannot be opened in mode {self._mode!r}"
            )
        if not isinstance(manager, BuildManager):
            manager = BuildManager(TypeMap(NamespaceCatalog()) if manager is None else manager)
        super().__init__(manager, herd_path=None if herd_path is None else os.path.expanduser(herd_path))
        workarounds.set_source(self, self._place.location)

    @property
    def path(self) -> Any:
        """An absolute path, or the URL or ``Store`` that was given."""
        return self._given

    @property
    def abspath(self) -> str:
        """The store's one name, however its path was spelled."""
        return self._place.location

    @property
    def mode(self) -> str:
        return str(self._mode)

    @property
    def _file(self) -> HDMFZarrGroup | None:
        return None if self._session is None else self._root_group

    def is_open(self) -> bool:
        return getattr(self, "_session", None) is not None

    def is_remote(self) -> bool:
        return self._place.is_remote

    def open(self) -> None:
        """Open the store, unless it is open. Opening it again never replaces it."""
        if self._session is not None:
            return
        if self.mode in READ_MODES:
            session = self._open_for_reading()
        else:
            mode = "a" if self._has_opened and self.mode in CREATE_MODES else self.mode
            session = open_session(self._place, mode, force=self._force)
        self._session, self._has_opened, self._root_group = session, True, HDMFZarrGroup(session)
        self._pending, self._stored_builders = PendingReferences(), StoredBuilders()
        self._resolver = LinkResolver(session, self._access)
        self._reader = BuilderReader(self._resolver, self._stored_builders, self)
        self._writer = StoreWriter(session, self._stored_builders, self._access)
        self._edits: EditTracker | None = None
        self._root: GroupBuilder | None = None
        self._container: Container | None = None
        session.owner = weakref.ref(self)
        session.guards.append(self._pending.why_uncommittable)

    def _open_for_reading(self) -> Session:
        return open_for_reading(self._place, self.mode, self._access)

    def close(self) -> None:
        """Save the rows and values that were changed in place, and let go of the store. Arrays stay readable."""
        session = getattr(self, "_session", None)
        if session is None:
            return
        try:
            # New rows may have come with a new column or a new target, which only a write adds.
            if (
                session.is_dirty
                and not session.has_failed
                and self._container is not None
                and session.why_uncommittable()
            ):
                self.write(self._container)
        finally:
            self._session = None
            session.close()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if kind is not None and self._session is not None:
            self._session.has_failed = True
        self.close()

    def _opened(self, action: str) -> Session:
        if self._session is None:
            raise UnsupportedOperation(f"Cannot {action} closed Zarr file '{self.abspath}'")
        return self._session

    @contextmanager
    def _writing(self) -> Iterator[Session]:
        session = self._opened("write to")
        if self.mode in READ_MODES:
            raise UnsupportedOperation(
                f"Cannot write to file {self.abspath} in mode '{self.mode}'. Please use mode 'r+', 'a' or 'w'."
            )
        try:
            yield session
        except BaseException:
            session.has_failed = True
            raise
        session.has_failed = False
