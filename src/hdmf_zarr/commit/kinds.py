"""The kinds of transaction. Adding one takes a module with a ``Transaction``, and an entry here."""

from hdmf_zarr.commit.first_write import FirstWrite
from hdmf_zarr.commit.folder_swap import FolderSwap
from hdmf_zarr.commit.icechunk import SessionChange
from hdmf_zarr.commit.journal import Journal
from hdmf_zarr.commit.transaction import Transaction
from hdmf_zarr.formats.existing import Existing
from hdmf_zarr.places.place import Place

#: The first that suits is taken.
KINDS: tuple[type[Transaction], ...] = (SessionChange, FirstWrite, FolderSwap, Journal)


def begin_transaction(place: Place, found: Existing, base: bytes | None, *, replaces: bool = False) -> Transaction:
    return next(kind for kind in KINDS if kind.suits(place, found, replaces))(place, base, replaces)


def bring_back(place: Place) -> list[str]:
    return [done for kind in KINDS if (done := kind.bring_back(place))]


def finish_commits(place: Place, *, insists: bool = False) -> list[str]:
    return [done for kind in KINDS if (done := kind.finish(place, insists=insists))]


def remove_remains(place: Place, *, insists: bool = False) -> list[str]:
    return [done for kind in KINDS if (done := kind.remove_remains(place, insists=insists))]
