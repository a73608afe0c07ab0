"""Changes to an existing store, made all at once.

New values wait under ``PENDING``. Writing the ``COMMIT`` list is the moment at which they count. Moving
them into place can then be repeated until it is done, and until then readers look through an ``JournalView``.
"""

import json
from collections.abc import Hashable, Iterable, Iterator

from hdmf_zarr.codecs.compression import Buffer
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.paths import CONTROL_FOLDER, CONTROL_PREFIX, METADATA_NAME, is_safe_key
from hdmf_zarr.places.place import Place, Prefixed
from hdmf_zarr.runtime.threads import run_parallel

PENDING = f"{CONTROL_FOLDER}/pending/"
COMMIT = f"{CONTROL_FOLDER}/commit"


class JournalView(Place):
    """A store as it will be once its pending changes are in place."""

    def __init__(self, base: Place, written: Iterable[str] = (), deleted: Iterable[str] = ()) -> None:
        self.base, self.pending = base, Prefixed(base, PENDING)
        self.written, self.deleted = set(written), set(deleted)
        self.location, self.can_list = base.location, base.can_list
        self.is_local, self.is_remote, self.concurrency = base.is_local, base.is_remote, base.concurrency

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

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        self.pending.write(key, parts)
        self.written.add(key)

    def delete(self, key: str) -> None:
        if key in self.written:
            self.written.remove(key)
            self.pending.delete(key)
        self.deleted.add(key)

    def seal(self) -> None:
        """Make the changes count."""
        self.base.make_durable(PENDING + key for key in self.written)
        changes = {"write": sorted(self.written), "delete": sorted(self.deleted - self.written)}
        self.base.publish(COMMIT, json.dumps(changes).encode())
        self.base.make_durable([COMMIT])

    def apply(self) -> None:
        """Move sealed changes into place: chunks, then metadata, the root last."""
        base, jobs = self.base, self.base.concurrency or 1
        run_parallel(base.delete, sorted(self.deleted - self.written), jobs)
        documents = {key for key in self.written if key.rpartition("/")[2] == METADATA_NAME}
        for keys in self.written - documents, documents - {METADATA_NAME}, documents & {METADATA_NAME}:
            run_parallel(lambda key: base.promote(PENDING + key, key), sorted(keys), jobs)
        base.make_durable(self.written | self.deleted)
        base.delete(COMMIT)
        base.delete_all(CONTROL_PREFIX)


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
