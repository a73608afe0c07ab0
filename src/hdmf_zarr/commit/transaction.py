"""What every kind of transaction does, and what it has to offer for recovery."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from hdmf_zarr.commit.claim import WRITER, Claim
from hdmf_zarr.commit.lock import FolderLock
from hdmf_zarr.errors import SourceError, StoreChangedError
from hdmf_zarr.formats.existing import Existing, foreign_keys
from hdmf_zarr.formats.zarr3.journal import UNFINISHED
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.paths import CONTROL_PREFIX
from hdmf_zarr.places.place import Place
from hdmf_zarr.plan.tasks import Receipt, write_object


class Transaction(ABC):
    """Until ``commit``, every reader finds what was there before. After it, all that was staged is there.

    Of two transactions that begin on one revision, at most one commits. That rests on ``Place.swap``, and on no lock.
    A process may die at any point. The three static steps of recovery then leave one of those two states. Each says
    what it has done, if anything.
    """

    @staticmethod
    @abstractmethod
    def suits(place: Place, found: Existing, replaces: bool) -> bool:
        """Whether this kind can add to what is there or, with ``replaces``, take its place."""

    def __init__(self, place: Place, base: bytes | None, replaces: bool) -> None:
        #: ``base`` is the root that the changes build on. ``replaces`` says that the commit does away with that store.
        self.place, self.base, self.replaces = place, base, replaces
        #: Where tasks put objects. It can be pickled, and any process may write there.
        self.stage: Place = place
        #: The store with the changes so far.
        self.view: Place = place
        #: Held where the stage is one that other writers would use too.
        self.claim: Claim | None = None
        #: A lock on the store that the commit has made, for the editor to keep.
        self.lock: FolderLock | None = None

    def start(self, token: bytes, *, resume: bool) -> None:
        """Prepare the stage for a whole new store. With ``resume``, what the job of this ``token`` staged is kept."""
        earlier = self.stage.read(UNFINISHED) if resume else None
        if earlier and bytes(earlier) != token:
            raise SourceError(
                f"cannot resume {self.place.location}: the source or the options have changed since it was begun; "
                "convert it again with --overwrite"
            )
        if not earlier:
            try:
                if self.stage.read(UNFINISHED, 0, 1) is not None or self.replaces:
                    clear(self.stage)
                self.stage.write(UNFINISHED, [token])
            except BaseException:
                self.abort()
                raise

    def keep_alive(self) -> None:
        """Call this before staging more. It raises if another writer has taken over the stage."""
        if self.claim:
            self.claim.renew()

    def add(self, receipts: Iterable[Receipt]) -> None:
        """Take what tasks have staged, or found to be gone, into the changes."""
        self.stage.delete_many([receipt.key for receipt in receipts if receipt.size is None])

    def holds(self, key: str) -> bool:
        """Whether what ``view`` has under a key is the transaction's own, which no other writer can change."""
        return True

    def write(self, key: str, parts: Iterable[Buffer] | None) -> None:
        """Stage bytes that need no task. ``None`` deletes the key."""
        self.add([write_object(self.stage, key, parts)])

    @abstractmethod
    def commit(self, root: bytes) -> None:
        """Make the changes count, with this root document. If the root is no longer ``base``, raise instead."""

    @abstractmethod
    def abort(self) -> bool:
        """Remove what was staged. ``False`` if it is too late, because the changes count."""

    def release(self) -> None:
        """Let other writers see that this one has ended."""
        if self.claim:
            self.claim.close()

    @staticmethod
    def bring_back(place: Place) -> str | None:
        """Before anyone looks: put back a store that an interrupted commit has moved away."""
        return None

    @staticmethod
    def finish(place: Place, *, insists: bool) -> str | None:
        """Before the next write: complete a commit that counts.

        With ``insists``, a writer of which this machine cannot tell is taken for dead.
        """
        return None

    @staticmethod
    def remove_remains(place: Place, *, insists: bool) -> str | None:
        """Remove what dead writers have staged and never made count."""
        return None


def overtaken_error(place: Place) -> StoreChangedError:
    return StoreChangedError(
        f"nothing was saved to {place.location}: another writer has changed, moved or deleted it since it was opened. "
        "Open it again and repeat the change"
    )


def clear(place: Place) -> None:
    """Empty an unfinished store, but for other people's files. Its marker goes last, so that it stays known as ours."""
    keys = {key for key, _ in place.list("") if not key.startswith(CONTROL_PREFIX)}
    place.delete_many(sorted(keys.difference(foreign_keys(place, keys))))
    remove_markers(place)


def remove_markers(place: Place) -> None:
    """What a first write leaves in the control folder, but for the name of its writer."""
    place.delete_many(sorted({CONTROL_PREFIX + name for name in place.children(CONTROL_PREFIX)[1]} - {WRITER}))
