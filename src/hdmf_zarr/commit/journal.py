"""Changing a store in place, and replacing one that is not on a disk. ``formats.zarr3.journal`` reads the result."""

import json
from collections.abc import Iterable

from hdmf_zarr.commit.transaction import Transaction
from hdmf_zarr.errors import IncompleteStoreError
from hdmf_zarr.formats.existing import Existing
from hdmf_zarr.formats.zarr3.journal import COMMIT, PENDING, JournalView, sealed_changes
from hdmf_zarr.model.paths import CONTROL_PREFIX, METADATA_NAME
from hdmf_zarr.places.place import Place
from hdmf_zarr.plan.tasks import Receipt
from hdmf_zarr.runtime.threads import run_parallel


class Journal(Transaction):
    """New objects wait in the store's control folder. They count when the list of them is written, and then move."""

    view: JournalView

    @staticmethod
    def suits(place: Place, found: Existing, replaces: bool) -> bool:
        return True

    def __init__(self, place: Place, replaces: bool) -> None:
        super().__init__(place, replaces)
        self._is_sealed = False
        old = (key for key, _ in place.list("") if not key.startswith(CONTROL_PREFIX)) if replaces else ()
        self.view = JournalView(place, deleted=old)
        self.stage = self.view.pending

    def add(self, receipts: Iterable[Receipt]) -> None:
        written = self.view.written
        for key, size in receipts:
            if size is not None:
                written.add(key)
                continue
            if key in written:
                written.remove(key)
                self.stage.delete(key)
            self.view.deleted.add(key)

    def commit(self, root: bytes | None) -> None:
        place, view = self.place, self.view
        if root is not None:
            self.write(METADATA_NAME, [root])
        place.make_durable(PENDING + key for key in view.written)
        changes = {"write": sorted(view.written), "delete": sorted(view.deleted - view.written)}
        place.publish(COMMIT, [json.dumps(changes).encode()])
        place.make_durable([COMMIT])
        self._is_sealed = True
        try:
            if self.replaces:
                # Other readers know nothing of the journal, and must not see the old root over new chunks.
                place.delete(METADATA_NAME)
            _put_in_place(view)
        except Exception as error:
            raise IncompleteStoreError(
                f"{place.location}: the changes are saved, but putting them in place failed ({error}); "
                f"run `hdmf-zarr recover {place.location}`"
            ) from error

    def abort(self) -> bool:
        if self.place.read(COMMIT) is not None:
            return False
        self.place.delete_all(CONTROL_PREFIX)
        return not self._is_sealed

    @staticmethod
    def finish(place: Place) -> str | None:
        if (commit := place.read(COMMIT)) is None:
            return None
        _put_in_place(sealed_changes(place, commit))
        return "put in place a write that was saved but interrupted"

    @staticmethod
    def remove_remains(place: Place) -> str | None:
        has_remains = any(place.list(CONTROL_PREFIX))
        place.delete_all(CONTROL_PREFIX)
        return "removed the remains of a write that was never saved" if has_remains else None


def _put_in_place(view: JournalView) -> None:
    """Chunks, then metadata, the root last. This can be repeated until it is done."""
    place, jobs = view.base, view.traits.jobs
    run_parallel(place.delete, sorted(view.deleted - view.written), jobs)
    documents = {key for key in view.written if key.rpartition("/")[2] == METADATA_NAME}
    for keys in view.written - documents, documents - {METADATA_NAME}, documents & {METADATA_NAME}:
        run_parallel(lambda key: place.promote(PENDING + key, key), sorted(keys), jobs)
    place.make_durable(view.written | view.deleted)
    place.delete(COMMIT)
    place.delete_all(CONTROL_PREFIX)
