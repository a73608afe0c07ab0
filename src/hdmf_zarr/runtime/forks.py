"""State that a forked child must not share with its parent."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Handle = TypeVar("Handle")


def on_fork(in_child: Callable[[], object], before: Callable[[], object] = lambda: None) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before, after_in_child=in_child)


class ProcessLock:
    """A module's lock. A forked child gets a free one, whichever thread of its parent held it."""

    def __init__(self) -> None:
        self._renew()
        on_fork(self._renew)

    def _renew(self) -> None:
        self.lock = threading.Lock()


class PerProcess(Generic[Handle]):
    """A value that is made on first use, and made anew after a fork or pickling."""

    def __init__(self) -> None:
        self._value: Handle | None = None
        self._lock = threading.Lock()
        _holders.add(self)

    def __reduce__(self) -> Any:
        return PerProcess, ()

    def get(self, make: Callable[[], Handle]) -> Handle:
        with self._lock:
            if self._value is None:
                self._value = make()
            return self._value

    def forget(self) -> None:
        self._value = None

    def _disown(self) -> None:
        _inherited.append(self._value)
        self._value, self._lock = None, threading.Lock()


_holders: "weakref.WeakSet[PerProcess[Any]]" = weakref.WeakSet()
# A child never frees what it inherited: destructors may wait for threads that the fork left behind.
_inherited: list[object] = []


def _disown_in_child() -> None:
    for holder in list(_holders):
        holder._disown()


on_fork(_disown_in_child)
