"""One writer for a stage that has a fixed place, such as the folder of a new store. It needs no lock on the disk."""

import json
import math
import threading
import time
from contextlib import suppress

from hdmf_zarr.errors import StoreChangedError, StoreLockedError
from hdmf_zarr.formats.zarr3.journal import Writer
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.paths import CONTROL_FOLDER
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime import presence
from hdmf_zarr.runtime.presence import Presence

#: Holds the name of the writer of a new store.
WRITER = f"{CONTROL_FOLDER}/writer"


class Claim:
    """Whoever's name is under the key has the stage.

    The claim of a dead writer on this machine passes on at once. That of one elsewhere passes on when it has not been
    renewed for a lease, and its holder then learns so before it stages more.
    """

    def __init__(self, place: Place, key: str, store: str) -> None:
        self._place, self._key, self._store = place, key, store
        self._presence, self._lock = Presence(), threading.Lock()
        self._held: bytes | None = None
        found = self._read()
        if found is not None:
            wait_until_gone(writer_in(found), store)
        if not self._swap(found):
            raise busy_error(store)

    def _read(self) -> bytes | None:
        return None if (data := self._place.read(self._key)) is None else bytes(data)

    def _swap(self, expected: bytes | None) -> bool:
        self._renewed = time.time()
        data = json.dumps(Writer(self._presence.name, self._renewed)).encode()
        self._held = data if self._place.swap(self._key, data, expected) else None
        return self._held is not None

    def renew(self, *, at_once: bool = False) -> None:
        with self._lock:
            is_due = at_once or abs(time.time() - self._renewed) > presence.LEASE_SECONDS / 6
            if self._held is None or (is_due and not self._swap(self._held)):
                raise StoreChangedError(
                    f"nothing was saved to {self._store}: it was moved or deleted, or another writer has taken it over"
                )

    def is_held(self) -> bool:
        return (
            self._held is not None
            and (found := self._read()) is not None
            and writer_in(found).name == self._presence.name
        )

    def close(self) -> None:
        with suppress(OSError):  # it ends with the presence, or with its lease
            if self.is_held():
                self._place.delete(self._key)
        self._held = None
        self._presence.end()


def writer_in(data: Buffer) -> Writer:
    with suppress(*MALFORMED):
        name, when = json.loads(bytes(data))
        return Writer(str(name), float(when))
    return Writer("", 0)


def wait_until_gone(writer: Writer, store: str) -> None:
    """Raise if it is known to be alive. For one on another machine, wait for the rest of its lease."""
    if (seconds := writer.seconds_left()) == math.inf:
        raise busy_error(store)
    time.sleep(seconds)


def busy_error(store: str) -> StoreLockedError:
    return StoreLockedError(f"{store} is open for writing elsewhere; close it there first")
