"""What a reader keeps open: bounded in number, and never shared between processes."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Handle = TypeVar("Handle")


class HandleCache(Generic[Handle]):
    """Least recently used out first."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._handles: OrderedDict[Hashable, Handle] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Handle | None:
        with self._lock:
            if key in self._handles:
                self._handles.move_to_end(key)
            return self._handles.get(key)

    def put(self, key: Hashable, handle: Handle) -> Handle:
        with self._lock:
            self._handles[key] = handle
            self._handles.move_to_end(key)
            while len(self._handles) > self._limit:
                self._handles.popitem(last=False)
        return handle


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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_in_child)
