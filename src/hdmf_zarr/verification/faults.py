"""What a check has found wrong."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    #: The node's path in the store.
    path: str
    problem: str

    def __str__(self) -> str:
        return f"{self.path}: {self.problem}"
