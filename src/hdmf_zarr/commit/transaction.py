"""What every kind of transaction does, and what it has to offer for recovery."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from hdmf_zarr.formats.existing import Existing
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.paths import CONTROL_FOLDER, CONTROL_PREFIX
from hdmf_zarr.places.place import Place
from hdmf_zarr.plan.tasks import Receipt, write_object


class Transaction(ABC):
    """Until ``commit``, every reader finds what was there before. After it, all that was staged is there.

    A process may die at any point. The three static steps of recovery then leave one of those two states. Each says
    what it has done, if anything.
    """

    @staticmethod
    @abstractmethod
    def suits(place: Place, found: Existing, replaces: bool) -> bool:
        """Whether this kind can add to what is there or, with ``replaces``, take its place."""

    def __init__(self, place: Place, replaces: bool) -> None:
        #: ``replaces`` says that the commit does away with something that is at ``place`` now.
        self.place, self.replaces = place, replaces
        #: Where tasks put objects. It can be pickled, and any process may write there.
        self.stage: Place = place
        #: The store with the changes so far.
        self.view: Place = place

    def add(self, receipts: Iterable[Receipt]) -> None:
        """Take what tasks have staged, or found to be gone, into the changes."""
        for key, size in receipts:
            if size is None:
                self.stage.delete(key)

    def write(self, key: str, parts: Iterable[Buffer] | None) -> None:
        """Stage bytes that need no task. ``None`` deletes the key."""
        self.add([write_object(self.stage, key, parts)])

    @abstractmethod
    def commit(self, root: bytes | None) -> None:
        """Make the changes count, with this root document if it has changed."""

    @abstractmethod
    def abort(self) -> bool:
        """Remove what was staged. ``False`` if it is too late, because the changes count."""

    def release(self) -> None:  # noqa: B027
        """Let go of any lock."""

    @staticmethod
    def bring_back(place: Place) -> str | None:
        """Before anyone looks: put back a store that an interrupted commit has moved away."""
        return None

    @staticmethod
    def finish(place: Place) -> str | None:
        """Before the next write: complete a commit that counts."""
        return None

    @staticmethod
    def remove_remains(place: Place) -> str | None:
        """On request, since a conversion could resume from them: remove what was staged and never counted."""
        return None


def clear(place: Place) -> None:
    """Empty an unfinished store. Its marker goes last, so that what is left is always known as ours."""
    place.delete_all("", keeping=CONTROL_FOLDER)
    place.delete_all(CONTROL_PREFIX)
