"""What a check has found wrong."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    #: The node's path in the store.
    path: str
    problem: str
    #: Where the store is, if a folder of them was checked.
    store: str | None = None

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.store, self.path, self.problem)))
