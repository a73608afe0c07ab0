"""Changing the session of an Icechunk repository. Whoever owns the session commits it."""

import json
import tempfile
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from hdmf_zarr.commit.transaction import Transaction, overtaken_error
from hdmf_zarr.errors import IncompleteStoreError, UnsupportedDataError
from hdmf_zarr.formats.existing import Existing
from hdmf_zarr.formats.zarr3.documents import encode_document
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.paths import METADATA_NAME
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.places.icechunk import SessionPlace, chunk_of, is_document
from hdmf_zarr.places.place import Place, PlaceAddress
from hdmf_zarr.plan.tasks import Receipt
from hdmf_zarr.runtime.threads import run_parallel

_MAX_CHUNKS_ON_AXIS = 2**32 - 1
_KEY_FORM = "chunk keys of the form c/0/0"
# Each holds a whole shard.
_COPIERS = 4


class SessionChange(Transaction):
    """The session sees nothing until the commit, so it can be read, committed or discarded at any time before.

    Chunks go to a fork of the session, which is merged in one step. Icechunk does not merge two changes to one node,
    so if the session has changes of its own, chunks wait in a temporary folder, and the commit copies them.
    """

    place: SessionPlace
    view: "_Changed"

    @staticmethod
    def suits(place: Place, found: Existing, replaces: bool) -> bool:
        return place.traits.is_versioned

    def __init__(self, place: Place, base: bytes | None, replaces: bool) -> None:
        super().__init__(place, base, replaces)
        self.place.check_writable()
        self._snapshot_id, self._counts = self.place.session.snapshot_id, False
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self.fork: Fork | None = None
        if self._is_untouched():
            self.stage = self.fork = Fork(self.place)
        else:
            self._folder = tempfile.TemporaryDirectory(prefix="hdmf-zarr-", ignore_cleanup_errors=True)
            self.stage = Folder(self._folder.name)
        self.view = _Changed(place, self.stage)

    def _is_untouched(self) -> bool:
        session = self.place.session
        return not session.has_uncommitted_changes and session.snapshot_id == self._snapshot_id

    def start(self, token: bytes, *, resume: bool) -> None:
        """What was never committed leaves nothing to resume."""
        self.add([Receipt(METADATA_NAME, None)])

    def add(self, receipts: Iterable[Receipt]) -> None:
        view, gone = self.view, []
        for key, size, _ in receipts:
            if size is not None:
                view.chunks[key] = size
                view.filled.update((chunk[0] + METADATA_NAME,) if (chunk := chunk_of(key)) else ())
            elif is_document(key):
                view.documents.pop(key, None)
                view.filled.discard(key)
                view.dropped.add(key.removesuffix(METADATA_NAME))
                self.stage.delete(key)
            else:
                view.chunks.pop(key, None)
                view.deleted.add(key)
                gone.append(key)
        self.stage.delete_many(gone)

    def holds(self, key: str) -> bool:
        return key in self.view.chunks or self.view.hides(key)

    def write(self, key: str, parts: Iterable[Buffer] | None) -> None:
        if parts is None or not is_document(key):
            return super().write(key, parts)
        self.view.documents[key] = b"".join(parts)

    def commit(self, root: bytes) -> None:
        place, documents = self.place, self.view.documents | {METADATA_NAME: root}
        for key, data in documents.items():
            _check_holdable(key, data, place.location)
        place.check_writable()
        if place.read(METADATA_NAME) != self.base:
            raise overtaken_error(place)
        if self.fork and self._is_untouched():
            self.fork.settle(documents, self.view)
            with place.reported("change", ""):
                place.session.merge(self.fork.session)
            self._counts = True
            return
        if self.fork and self.fork.has_references:
            raise overtaken_error(place)
        self._counts = True
        advice = "so the session holds only a part of it. Do not commit that; call its `discard_changes`"
        try:
            self._copy_in(documents)
        except Exception as error:
            raise IncompleteStoreError(f"a write to {place.location} has failed ({error}), {advice}") from error
        except BaseException as error:
            error.add_note(f"A write to {place.location} was interrupted, {advice}.")
            raise

    def _copy_in(self, documents: dict[str, bytes]) -> None:
        """A chunk can be deleted or written only while it lies inside its array."""
        place, view = self.place, self.view
        for prefix in sorted(view.dropped):
            place.delete(prefix + METADATA_NAME)
        place.delete_many(sorted(key for key in view.deleted if not view.is_dropped(key)))
        _put_documents(place, documents)
        run_parallel(lambda key: place.write(key, [view.read(key) or b""]), list(view.chunks), _COPIERS)

    def abort(self) -> bool:
        return not self._counts

    def release(self) -> None:
        if self._folder:
            self._folder.cleanup()


class Fork(SessionPlace):
    """A stage in the repository. It takes chunks before their array's document is known, under a stand-in for that."""

    def __init__(self, parent: SessionPlace) -> None:
        with parent.reported("fork", ""):
            session = parent.session.fork()
        super().__init__(session.store, session, parent.location)
        self.has_references = False
        #: The chunk grid of each stand-in, by the prefix of its array.
        self._grids: dict[str, Shape] = {}
        self._lock = threading.RLock()

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        if chunk := chunk_of(key):
            self.make_room(*chunk)
        elif not is_document(key):
            raise _unholdable_error(self.location, _KEY_FORM, key)
        super().write(key, parts)

    def delete(self, key: str) -> None:
        if (chunk := chunk_of(key)) is None:
            prefix = key.removesuffix(METADATA_NAME)
            self._grids = {other: grid for other, grid in self._grids.items() if not other.startswith(prefix)}
        elif len(self._grids.get(chunk[0], chunk[1])) != len(chunk[1]):
            return
        elif chunk[0] in self._grids:
            self.make_room(*chunk)
        super().delete(key)

    def make_room(self, prefix: str, coords: Shape) -> None:
        with self._lock:
            grid = self._grids.get(prefix)
            if grid is None or len(grid) != len(coords):
                grid = (0,) * len(coords)
            elif all(at < count for at, count in zip(coords, grid, strict=True)):
                return
            grid = tuple(
                min(max(count, 2 * at + 1), _MAX_CHUNKS_ON_AXIS) for at, count in zip(coords, grid, strict=True)
            )
            _put_documents(self, {prefix + METADATA_NAME: _stand_in(grid)})
            self._grids[prefix] = grid

    def settle(self, documents: dict[str, bytes], view: Place) -> None:
        """Put the real documents in, also of the arrays that have kept theirs."""
        for key in {prefix + METADATA_NAME for prefix in self._grids} - documents.keys():
            kept = view.read(key)
            self.delete(key) if kept is None else _put_documents(self, {key: bytes(kept)})
        _put_documents(self, documents)


class _Changed(Place):
    """A session as it will be with the changes."""

    def __init__(self, base: Place, stage: Place) -> None:
        self._base, self._stage, self.location, self.traits = base, stage, base.location, base.traits
        #: What is new: the documents themselves, and the size of each chunk on the stage.
        self.documents: dict[str, bytes] = {}
        self.chunks: dict[str, int] = {}
        #: The documents of those chunks' arrays. They are listed before they are written, so that they can be removed.
        self.filled: set[str] = set()
        #: What goes first: nodes with all below them, by their prefixes, and single chunks.
        self.dropped: set[str] = set()
        self.deleted: set[str] = set()

    def address(self) -> PlaceAddress:
        raise TypeError(f"the unsaved changes to {self.location} cannot be sent to another process")

    def ignores_case(self) -> bool:
        return self._stage.ignores_case()

    def is_dropped(self, key: str) -> bool:
        return "" in self.dropped or any(key[: at + 1] in self.dropped for at, sign in enumerate(key) if sign == "/")

    def hides(self, key: str) -> bool:
        return key in self.deleted or self.is_dropped(key)

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        if key in self.documents:
            return self.documents[key][start:][:size]
        if key in self.chunks:
            return self._stage.read(key, start, size)
        return None if self.hides(key) else self._base.read(key, start, size)

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        old = () if self.is_dropped(prefix) else self._base.list(prefix)
        new = dict.fromkeys(self.filled, 0) | {key: len(data) for key, data in self.documents.items()} | self.chunks
        yield from ((key, size) for key, size in old if key not in new and not self.hides(key))
        yield from ((key, size) for key, size in new.items() if key.startswith(prefix))


def _stand_in(grid: Shape) -> bytes:
    return encode_document(
        {
            "zarr_format": 3,
            "node_type": "array",
            "shape": grid,
            "data_type": "uint8",
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [1] * len(grid)}},
            "chunk_key_encoding": {"name": "default"},
            "fill_value": 0,
            "codecs": [{"name": "bytes"}],
        }
    )


def _put_documents(place: Place, documents: dict[str, bytes]) -> None:
    """Groups before their members. A node keeps its kind and its number of axes, or else is made anew."""

    def rank(data: Buffer) -> int | None:
        return None if (shape := json.loads(bytes(data)).get("shape")) is None else len(shape)

    for key in sorted(documents, key=lambda key: key.count("/")):
        if (old := place.read(key)) is not None and rank(old) != rank(documents[key]):
            place.delete(key)
        place.write(key, [documents[key]])


def _check_holdable(key: str, data: bytes, location: str) -> None:
    """Icechunk takes such an array, whose chunks could then not be read."""
    document: dict[str, Any] = json.loads(data)
    if document["node_type"] != "array":
        return
    encoding, steps = document["chunk_key_encoding"], document["chunk_grid"].get("configuration", {}).get("chunk_shape")
    if not isinstance(encoding, dict):
        encoding = {"name": encoding}
    if (encoding["name"], encoding.get("configuration", {}).get("separator", "/")) != ("default", "/"):
        raise _unholdable_error(location, _KEY_FORM, key)
    if any(n > _MAX_CHUNKS_ON_AXIS * step for n, step in zip(document["shape"], steps or (), strict=False)):
        raise _unholdable_error(location, "fewer than 2^32 chunks along an axis", key)


def _unholdable_error(location: str, need: str, key: str) -> UnsupportedDataError:
    return UnsupportedDataError(f"nothing was saved to {location}: Icechunk needs {need}, unlike {key}")
